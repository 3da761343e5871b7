import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from PIL import Image

from captioner.data.xmp import Texts, open_sidecar
from captioner.labels.label_set import open_labels
from captioner.labels.request import Request
from captioner.labels.sidecars import open_sidecars
from captioner.review.edits import set_text
from tests.data.test_pictures import dng, saved
from tests.labels.people import read_sidecar, shown, with_texts
from tests.outputs import fake_captioner
from tests.outputs.fake_captioner import paint

caption = fake_captioner.caption
DOCS = Path(__file__).parents[2] / "docs" / "captioning.md"
STARS = b"""<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF
 xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><rdf:Description rdf:about=""
 xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:Rating="5" xmlns:darktable="http://darktable.sf.net/"
 darktable:history_end="3"/></rdf:RDF></x:xmpmeta>"""
MINE = with_texts(STARS, Texts("Mine"))


def needs(*programs):
    return pytest.mark.skipif(not all(map(shutil.which, programs)), reason=f"needs {programs}")


def exiftool(*arguments):
    return subprocess.run(["exiftool", *arguments], capture_output=True, check=True).stdout


def visible_files():
    return {path.name for path in Path().glob("[!.]*")}


@pytest.mark.parametrize("name", ["a.xmp", "a.XMP", "a.jpg.XMP"])
def test_the_sidecar_that_exists_is_the_one_that_counts(caption, name):
    paint("a.jpg")
    Path(name).write_bytes(MINE)
    assert caption(".", "--sidecar", "xmp").stderr == "0 done, 1 skipped, 0 failed.\n"
    assert Path(name).read_bytes() == MINE
    Path(name).write_bytes(STARS)
    caption(".", "--sidecar", "xmp")
    assert read_sidecar(name).description == "A red thing."
    assert open_sidecar(name).text("xmp:Rating") == "5"
    assert visible_files() == {"a.jpg", name}


def test_adobes_name_is_offered_but_never_shared(caption):
    paint("a.jpg"), paint("b.jpg"), paint("b.png")
    assert "share b.xmp" in caption(".", "--sidecar", "xmp-adobe", status=1).stderr
    assert visible_files() == {"a.jpg", "a.xmp", "b.jpg", "b.png"}


def test_a_raw_twins_description_is_the_photos(caption):
    paint("a.jpg"), Path("a.CR2").touch(), Path("a.CR2.xmp").write_bytes(MINE)
    assert not caption("a.jpg", "--sidecar", "xmp").seen


@pytest.mark.parametrize(
    ("picture", "name"),
    [
        ("IMG_1.JPG", "IMG_1.JPG.supplemental-metadata.json"),
        ("IMG_1.JPG", "IMG_1.JPG.json"),
        ("IMG_1-edited.JPG", "IMG_1.JPG.json"),
        ("IMG_1(2).JPG", "IMG_1.JPG.supplemental-metadata(2).json"),
        ("PXL_20240101_123456789.MP.jpg", "PXL_20240101_123456789.MP.jpg.supplemental-met.json"),
    ],
)
def test_a_description_in_google_takeout_is_a_persons(caption, picture, name):
    paint(picture), paint("other.jpg")
    Path(name).write_text(json.dumps({"title": picture, "description": "Mine"}))
    Path("other.jpg.json").write_text(json.dumps({"title": "other.jpg", "description": ""}))
    assert caption(".", "--sidecar", "xmp", "-o", "c.csv").seen == ["other.jpg"]
    assert shown("c.csv")[picture] == "Mine"
    assert not Path(f"{picture}.xmp").exists()


@pytest.mark.parametrize(
    ("text", "is_filler"),
    [
        *((x, True) for x in ("_cuva", "HELLOMOTO", "<Maker X1, Maker #1>", "binary comment")),
        *((x, False) for x in ("Dav", "Smart dog", "Jo with her digital camera in Rome")),
    ],
)
def test_filler_is_no_description_inside_or_beside_a_photo(caption, text, is_filler):
    exif = Image.Exif()
    exif[270] = text
    paint("inside.jpg", exif=exif), paint("beside.jpg")
    Path("beside.jpg.xmp").write_bytes(MINE.replace(b"Mine", text.replace("<", "&lt;").encode()))
    assert len(caption(".", "--sidecar", "xmp").seen) == 2 * is_filler


def test_machine_text_is_marked_so_that_it_is_known_without_the_journal(caption):
    paint("a.png")
    caption(".", "--sidecar", "xmp", "--keywords", "1")
    assert open_sidecar("a.png.xmp").marks[:2] == ("A red thing.", ("red",))
    Path(".captioner-xmp.journal").unlink(), paint("a.png", "blue")
    caption(".", "--sidecar", "xmp", "--keywords", "1")
    assert read_sidecar("a.png.xmp") == Texts("A blue thing.", "A blue thing.")
    assert open_sidecar("a.png.xmp").keywords == ("blue",)


def test_a_description_embedded_later_is_not_hidden_unless_that_is_asked(caption):
    paint("a.png")
    caption(".", "--sidecar", "xmp")
    exif = Image.Exif()
    exif[270] = "Mine"
    paint("a.png", exif=exif)
    caption(".", "--sidecar", "xmp")
    assert read_sidecar("a.png.xmp") == Texts("Mine", "Mine")
    caption(".", "--sidecar", "xmp", "--existing", "overwrite")
    paint("a.png", "blue", exif=exif)
    caption(".", "--sidecar", "xmp")
    assert shown("xmp") == {"a.png": "A blue thing."}


def test_a_photos_own_edits_are_not_made_again_by_its_sidecar(caption):
    paint("a.jpg", xmp=STARS)
    caption(".", "--sidecar", "xmp")
    assert open_sidecar("a.jpg.xmp").text("xmp:Rating") == "5"
    assert b"history_end" not in Path("a.jpg.xmp").read_bytes()


TAGS = {315: "Jo", 33432: "R", 700: STARS}


def tiff_tags(magic):
    exif = Image.Exif()
    exif.endian = "<"
    exif.update(TAGS)
    return magic + exif.tobytes()[10:]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.nef", saved(Image.new("RGB", (8, 8)), "TIFF", tiffinfo=TAGS)),
        ("a.dng", tiff_tags(b"II*\0")),
        ("a.rw2", tiff_tags(b"IIU\0")),
        ("a.orf", tiff_tags(b"IIRO")),
        ("a.cr3", b"\0\0\0\x10ftypcrx \0\0\0\1\0\0\2\0CMT1" + tiff_tags(b"II*\0")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_lone_raw_files_stars_and_credits_seed_its_sidecar(tmp_path, name, content):
    (picture := tmp_path / name).write_bytes(content)
    with open_labels([str(picture)], sidecar="xmp") as labels:
        set_text(labels, str(picture), "Mine")
    sidecar = open_sidecar(f"{picture}.xmp")
    names = ("dc:description", "xmp:Rating", "dc:creator", "dc:rights")
    assert list(map(sidecar.text, names)) == ["Mine", "5", "Jo", "R"]


def test_a_lone_raw_file_is_captioned_into_a_seeded_sidecar(caption):
    pytest.importorskip("rawpy")
    Path("a.dng").write_bytes(dng(b"") + STARS)
    assert caption(".", "--sidecar", "xmp-adobe").seen == ["a.dng"]
    assert read_sidecar("a.xmp").description.endswith(" thing.")
    assert open_sidecar("a.xmp").text("xmp:Rating") == "5"


EMBEDDED = {
    "xmp": "XMP:Rating=5 XMP:Title=T XMP:Creator=Zoë XMP:Rights=R XMP:Subject=k",
    "older": "EXIF:Rating=5 IPTC:ObjectName=T EXIF:Artist=Zoë EXIF:Copyright=R IPTC:Keywords=k",
    "windows": "EXIF:Rating=5 EXIF:XPTitle=T EXIF:XPAuthor=Zoë EXIF:Copyright=R EXIF:XPKeywords=k",
}


@needs("exiftool")
@pytest.mark.parametrize(
    ("tags", "through_darktable"),
    [*((x, False) for x in EMBEDDED), pytest.param("xmp", True, marks=needs("darktable-cli"))],
)
def test_a_new_sidecar_carries_the_photos_own_metadata(caption, tags, through_darktable):
    Image.new("RGB", (64, 64), "red").save("a.jpg")
    exiftool("-overwrite_original", *(f"-{tag}" for tag in EMBEDDED[tags].split()), "a.jpg")
    caption("a.jpg", "--sidecar", "xmp", "--keywords", "1")
    result = "a.jpg.xmp"
    if through_darktable:
        core = ["--core", "--configdir", "dt", "--cachedir", "dt", "--disable-opencl"]
        export = ["--conf", "plugins/lighttable/export/metadata_flags=2f"]
        command = ["darktable-cli", "a.jpg", "a.jpg.xmp", result := "export.jpg", *core, *export]
        subprocess.run(command, check=True, capture_output=True)
    [found] = json.loads(exiftool("-j", "-XMP:all", "-Warning", result))
    expected = {"Rating": 5, "Title": "T", "Creator": "Zoë", "Rights": "R", "Subject": ["k", "red"]}
    assert found.items() >= (expected | {"Description": "A red thing."}).items()
    assert "Warning" not in found


@needs("exiftool")
def test_the_manuals_exiftool_line_spares_a_description_embedded_later(caption):
    for name in "abc":
        paint(f"photos/{name}.jpg")
    caption("photos", "--sidecar", "xmp")
    exiftool("-XMP:Description=Mine", "photos/b.jpg")
    exiftool("-IPTC:Caption-Abstract=Mine", "photos/c.jpg")
    [line] = re.findall(r"^exiftool (.*)", DOCS.read_text("utf-8").replace("\\\n", ""), re.M)
    exiftool(*shlex.split(line))
    found = json.loads(exiftool("-j", "-XMP:Description", *(f"photos/{x}.jpg" for x in "abc")))
    assert [x.get("Description") for x in found] == ["A red thing.", "Mine", None]
    caption("photos", "--sidecar", "xmp", "--existing", "renew", "--model", "other")
    texts = [read_sidecar(f"photos/{name}.jpg.xmp").description for name in "abc"]
    assert texts == ["A red object.", "Mine", "Mine"]


def test_an_edit_to_a_raw_twins_sidecar_shows_in_an_open_view(tmp_path):
    paint(picture := str(tmp_path / "a.jpg")), (tmp_path / "a.CR2").touch()
    (twins := tmp_path / "a.CR2.xmp").write_bytes(MINE)
    view = open_sidecars("xmp", [picture], Request())
    assert view.read(picture).text == "Mine"
    twins.write_bytes(with_texts(STARS, Texts("Mine, corrected")))
    assert view.read(picture).text == "Mine, corrected"
