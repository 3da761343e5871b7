import base64
import io
import os
import shutil
import subprocess
from pathlib import Path
from urllib.parse import unquote

import pytest
from lxml import html
from PIL import Image

from captioner.errors import CaptionerError
from captioner.outputs import gallery
from captioner.outputs.gallery import Tile, check_gallery, write_gallery
from tests.outputs import fake_captioner
from tests.outputs.fake_captioner import paint, read

caption = fake_captioner.caption


def page(name):
    return html.fromstring(read(name))


def test_names_and_text_stay_text_and_the_picture_is_inside(caption):
    name = "é #1 50%.png" if os.name == "nt" else 'javascript:<b>"é" #1 50%.png'
    paint(name, "green")
    caption(".", "-o", "out.html", "--prefix", '"><script>x</script>')
    [figure] = page("out.html").iter("figure")
    assert not figure.xpath(".//b | .//script")
    for shown in (name, '"><script>x</script> A green thing.', "0.60"):
        assert shown in figure.text_content()
    link = figure.find("a").get("href")
    assert (unquote(link), ":" in link) == (name, False)
    jpeg = base64.b64decode(figure.find("a/img").get("src").partition(",")[2])
    assert Image.open(io.BytesIO(jpeg)).getpixel((0, 0)) == pytest.approx((0, 128, 0), abs=4)


def test_a_large_sheet_is_paged_in_the_order_given(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(gallery, "TILES_A_PAGE", 2)
    tiles = [Tile(f"{name}.png", name, 0.5) for name in "edcba"]
    for tile in tiles:
        paint(tile.picture)
    write_gallery(Path("my #1.html"), tiles, 5, title="a query", score_name="similarity")
    at, pictures = Path("my #1.html"), []
    while at:
        links = page(at).xpath("//figure/a/@href")
        pictures += [(at.parent / link).resolve() for link in links]
        following = page(at).xpath("//a[@rel='next']/@href")
        at = following and at.parent / unquote(following[0])
    assert pictures == [Path(tile.picture).resolve() for tile in tiles]

    check_gallery(Path("my #1.html"))
    write_gallery(Path("my #1.html"), tiles[:1], 1, title="a query")
    assert not Path("my #1.pages").exists()


@pytest.mark.parametrize("name", ["out.html", "out.pages/2.html"])
def test_someone_elses_page_is_refused(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("<p>mine</p>")
    with pytest.raises(CaptionerError, match="is not a gallery"):
        check_gallery(tmp_path / "out.html")


def test_tiles_show_kind_keywords_and_state_and_a_low_confidence_is_not_green(caption):
    paint("a.png", "black"), paint("b.png", "blue"), paint("c.png")
    Path("c.txt").write_text("Mine")
    flags = "--sidecar txt --keywords 1 --min-confidence 0.3 --list-unsure"
    caption(".", "-o", "out.html", *flags.split())
    figures = list(page("out.html").iter("figure"))
    tags = [figure.xpath(".//p[@class='tags']/span/text()") for figure in figures]
    assert tags == [["drawing", "black"], ["unsure"], ["by a person", "red"]]
    meter = figures[0].find(".//meter")
    assert 0.05 < float(meter.get("low")) < float(meter.get("high")) < float(meter.get("optimum"))


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_in_a_browser_the_count_follows_the_filters(caption):
    paint("a.png"), paint("b.png", "blue"), paint("c.png", "black")
    caption(".", "-o", "out.html", "--keywords", "2")
    steps = """<script>
      for (const [which, value] of [["#filter", "a bl"], ["[data-filter=keyword]", "blue"]]) {
        const control = document.querySelector(which);
        control.value = value;
        control.dispatchEvent(new Event("input"));
        document.title += "|" + document.getElementById("count").textContent;
      }</script>"""
    Path("used.html").write_text(read("out.html") + steps, encoding="utf-8")
    flags = "--headless --no-sandbox --disable-background-networking --user-data-dir=profile"
    command = ["chromium", *flags.split(), "--dump-dom", Path("used.html").resolve().as_uri()]
    used = html.fromstring(subprocess.run(command, capture_output=True, check=True).stdout)
    assert used.findtext(".//title") == "Captions|2 of 3 pictures|1 of 3 pictures"
    assert used.xpath("//figure[not(@hidden)]/a/@href") == ["b.png"]
