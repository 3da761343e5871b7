import base64
import io
import os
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
