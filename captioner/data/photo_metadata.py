"""What people have said of a photo outside its sidecar: in its XMP, IPTC and EXIF, or to Google."""

import json
import os
import re
from collections.abc import Container
from contextlib import suppress
from pathlib import Path
from typing import cast

from PIL import Image, ImageFile, IptcImagePlugin

from captioner.data.picture_formats import open_picture
from captioner.data.picture_sources import open_source
from captioner.data.xmp import Packet, XmpError, is_filler

# Each XMP property with its container, its dataset in IPTC's record 2, and its EXIF tags.
_PROPERTIES = (
    ("dc:description", "Alt", 120, (270,)),
    ("dc:title", "Alt", 5, (40091,)),
    ("dc:rights", "Alt", 116, (33432,)),
    ("dc:creator", "Seq", 80, (315, 40093)),
    ("dc:subject", "Bag", 25, (40094,)),
    ("xmp:Rating", None, None, (18246,)),
    ("photoshop:Headline", None, 105, ()),
    ("photoshop:Instructions", None, 40, ()),
    ("photoshop:City", None, 90, ()),
    ("photoshop:State", None, 95, ()),
    ("photoshop:Country", None, 101, ()),
    ("photoshop:Credit", None, 110, ()),
    ("photoshop:Source", None, 115, ()),
    ("Iptc4xmpCore:Location", None, 92, ()),
)
_Iptc = dict[tuple[int, int], bytes | list[bytes]]
_IPTC_CHARSET = (1, 90)
_XMP = re.compile(rb"<x:xmpmeta[^\0]*?</x:xmpmeta>")
_EXIF_STARTS = (
    re.compile(rb"(?<=Exif\0\0)(II\*\0|MM\0\*)"),  # its preview's
    re.compile(rb"\A(IIR[OS]|MMOR|IIU\0)|II\*\0|MM\0\*"),  # Olympus and Panasonic have their own
)
_MOST_SEARCHED, _HEAD = 200_000_000, 1_000_000  # bytes
_FIRST_WINDOWS_TAG = 40091  # these are UTF-16, with semicolons between several values
_TAKEOUT_NAME = 46  # characters before the copy's number and ".json"
_TAKEOUT_COPY = re.compile(r"(.*?)(?:-edited)?(\(\d+\))?(\.[^.]*)")


def embedded_packet(picture: str | os.PathLike[str]) -> Packet:
    """The picture's XMP, with what only its IPTC or EXIF says. No pixel is decoded."""
    packet, exif = Packet(), Image.Exif()
    iptc: _Iptc = {}
    comment = ""
    # A picture that cannot be opened says nothing; whoever wants its pixels names it.
    with suppress(Exception), open_source(picture) as file:
        try:
            image = open_picture(file)
        except (OSError, ValueError):
            file.seek(0)
            _search(file.read(_MOST_SEARCHED), packet, exif)
        else:
            comment = str(image.info.get("Description", "")).strip()
            with suppress(XmpError):
                packet = Packet(image.info.get("xmp") or b"")
            with suppress(Exception):
                iptc = IptcImagePlugin.getiptcinfo(cast(ImageFile.ImageFile, image)) or {}
            with suppress(Exception):
                # PNG's own getexif would decode the picture, to see what is after the pixels.
                exif = Image.Image.getexif(image)
        _add_older(packet, iptc, exif, comment)
    return packet


def _search(content: bytes, packet: Packet, exif: Image.Exif) -> None:
    """Each RAW format has a container of its own, but XMP and EXIF lie in it as they are."""
    for found in _XMP.findall(content):
        with suppress(XmpError):
            packet.fill_from(Packet(found))
    for header in filter(None, (x.search(content, 0, _HEAD) for x in _EXIF_STARTS)):
        usual, tags = b"II*\0" if header[0].startswith(b"II") else b"MM\0*", Image.Exif()
        with suppress(Exception):
            tags.load(usual + content[header.end() :])
            exif.update(tags)


def _add_older(packet: Packet, iptc: _Iptc, exif: Image.Exif, comment: str) -> None:
    encoding = "utf-8" if iptc.get(_IPTC_CHARSET) == b"\x1b%G" else "cp1252"
    for name, container, dataset, tags in _PROPERTIES:
        found = iptc.get((2, dataset or -1)) or []
        values = [_text(x, encoding) for x in (found if isinstance(found, list) else [found])]
        values += (value for tag in tags if tag in exif for value in _exif_values(tag, exif[tag]))
        had = packet.values(name)
        if name == "dc:description":
            values.append(comment)
            values = [value for value in values if not is_filler(value)]
            had = (packet.texts.description,)
        if not (values := list(filter(None, values))) or (any(had) and container != "Bag"):
            continue
        if container == "Alt":
            packet.set_text(name, values[0])
        else:
            packet.set_values(name, list(dict.fromkeys([*had, *values])), container)


def _exif_values(tag: int, value: object) -> list[str]:
    if tag >= _FIRST_WINDOWS_TAG and isinstance(value, bytes | tuple):
        text = _text(bytes(value), "utf-16-le")
        return [text] if tag == _FIRST_WINDOWS_TAG else [x.strip() for x in text.split(";")]
    # Pillow reads EXIF text as Latin-1, where programs write UTF-8.
    return [_text(value if isinstance(value, bytes) else str(value).encode("latin-1"), "utf-8")]


def _text(raw: bytes, encoding: str) -> str:
    return raw.decode(encoding, "replace").partition("\0")[0].strip()


def takeout_description(lead: str, picture: str, names: Container[str]) -> str:
    """From the JSON file that Google Takeout puts beside a photo. `names` are its folder's."""
    originals = [(picture, "")]
    if copy := _TAKEOUT_COPY.fullmatch(picture):  # IMG(1).jpg has IMG.jpg.supplemental…(1).json
        originals.append((copy[1] + copy[3], copy[2] or ""))
    for original, number in originals:
        for base in (f"{original}.supplemental-metadata", original, original.rpartition(".")[0]):
            for name in {f"{base}{number}.json", f"{base[:_TAKEOUT_NAME]}{number}.json"}:
                if name in names:
                    with suppress(OSError, ValueError, AttributeError, RecursionError):
                        record = json.loads(Path(lead + name).read_bytes())
                        text = record.get("description")
                        if "title" in record and isinstance(text, str) and not is_filler(text):
                            return text
    return ""
