import json
import shutil
import subprocess

import pytest
from PIL import Image

from captioner.data.photo_metadata import embedded_packet
from captioner.data.xmp import Packet, Texts, XmpError
from tests.labels.people import read_sidecar, with_texts

needs_exiftool = pytest.mark.skipif(not shutil.which("exiftool"), reason="needs exiftool")

EDITS = """<?xml version="1.0" encoding="UTF-8"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/" x:xmptk="XMP Core 4.4.0-Exiv2">
 <!-- keep me -->
 <rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
  <rdf:Description rdf:about="" xmlns:xmp="http://ns.adobe.com/xap/1.0/"
    xmlns:d="http://purl.org/dc/elements/1.1/" xmlns:darktable="http://darktable.sf.net/"
    xmp:Rating="4" xmp:Label="two&#xA;lines" {attribute}>
   <darktable:history><rdf:Seq>
    <rdf:li darktable:operation="exposure" darktable:params="0000803f"/>
    <rdf:li><rdf:Description d:description="of a part, not of the picture"/></rdf:li>
   </rdf:Seq></darktable:history>{element}
  </rdf:Description>
 </rdf:RDF>
</x:xmpmeta>"""
GERMAN = '<rdf:li xml:lang="de">Eine Katze</rdf:li>'
DEFAULT = '<rdf:li xml:lang="x-default">Mine</rdf:li>'
NEW = Texts('A <b>café</b> & "more"', "Alt text")


def edits(attribute="", items=None, element=""):
    if items is not None:
        element = f"<d:description><rdf:Alt>{items}</rdf:Alt></d:description>"
    return EDITS.format(attribute=attribute, element=element).encode()


def exiftool(path):
    run = subprocess.run(["exiftool", "-j", "-XMP:all", "-Warning", path], capture_output=True)
    return json.loads(run.stdout)[0]


@pytest.mark.parametrize(
    ("packet", "description"),
    [
        (b"", ""),
        (edits(), ""),
        (edits() + b"\0\0", ""),
        (edits(items='<rdf:li xml:lang="x-default"> </rdf:li>'), ""),
        (edits(items=GERMAN + DEFAULT), "Mine"),
        (edits(items=GERMAN), "Eine Katze"),
        (edits(attribute='d:description="Mine"'), "Mine"),
        (edits(element="<d:description>Mine</d:description>"), "Mine"),
        (edits(items=DEFAULT).decode().replace("UTF-8", "UTF-16").encode("utf-16"), "Mine"),
    ],
    ids=range(9),
)
def test_every_form_of_description_is_read_and_replaced(packet, description):
    assert Packet(packet).texts == Texts(description)
    written = with_texts(packet, NEW)
    assert Packet(written).texts == NEW
    assert b"Mine" not in written
    for kept in (b"Eine Katze", b"<!-- keep me -->", b"of a part", b"0000803f"):
        assert kept in written or kept not in packet


@needs_exiftool
@pytest.mark.parametrize("packet", [b"", edits(items=DEFAULT + GERMAN)], ids=["new", "edited"])
def test_exiftool_sees_the_texts_and_no_other_change(tmp_path, packet):
    path = tmp_path / "a.jpg.xmp"
    path.write_bytes(packet)
    before = exiftool(path) if packet else {"SourceFile": path.as_posix()}
    path.write_bytes(with_texts(packet, NEW))
    texts = {"Description": NEW.description, "AltTextAccessibility": NEW.alt_text}
    assert exiftool(path) == before | texts


@pytest.mark.parametrize(
    "packet", [edits()[:300], b"<html/>", edits().replace(b"?>", b"?><!DOCTYPE x>")], ids=range(3)
)
def test_a_sidecar_that_is_not_xmp_is_named(tmp_path, packet):
    (tmp_path / "a.xmp").write_bytes(packet)
    with pytest.raises(XmpError, match=r"a\.xmp: "):
        read_sidecar(tmp_path / "a.xmp")


@needs_exiftool
@pytest.mark.parametrize(
    ("name", "tag"),
    [
        *((f"a.{kind}", "XMP:Description") for kind in ("jpg", "png", "webp", "tif", "avif")),
        ("a.jpg", "IPTC:Caption-Abstract"),
        ("a.jpg", "EXIF:ImageDescription"),
    ],
)
def test_a_description_inside_a_picture_is_found(tmp_path, name, tag):
    Image.new("RGB", (16, 16)).save(tmp_path / name)
    assert embedded_packet(tmp_path / name).texts == Texts()
    subprocess.run(["exiftool", "-q", f"-{tag}=Zoë at home", tmp_path / name], check=True)
    assert embedded_packet(tmp_path / name).texts == Texts("Zoë at home")


@pytest.mark.parametrize("filler", ["OLYMPUS DIGITAL CAMERA   ", "SONY DSC", "     "])
def test_a_cameras_filler_is_no_description(tmp_path, filler):
    exif = Image.Exif()
    exif[270] = filler
    Image.new("RGB", (16, 16)).save(tmp_path / "a.jpg", exif=exif)
    assert embedded_packet(tmp_path / "a.jpg").texts == Texts()
