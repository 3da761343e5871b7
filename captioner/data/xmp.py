"""A picture's description and alt text, in an XMP sidecar or inside the picture."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, cast

from lxml import etree

from captioner.errors import CaptionerError

if TYPE_CHECKING:
    from PIL import Image, ImageFile

_NAMESPACES = {
    "dc": "http://purl.org/dc/elements/1.1/",
    "Iptc4xmpCore": "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/",
}
_RDF = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}"
_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
# In the order of Texts' fields.
_PROPERTIES = (
    f"{{{_NAMESPACES['dc']}}}description",
    f"{{{_NAMESPACES['Iptc4xmpCore']}}}AltTextAccessibility",
)
_EMPTY_PACKET = f"""<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/">
 <rdf:RDF xmlns:rdf="{_RDF[1:-1]}">
 </rdf:RDF>
</x:xmpmeta>
<?xpacket end="w"?>""".encode()
_PARSER = etree.XMLParser(resolve_entities=False, strip_cdata=False, huge_tree=True)
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")

_EXIF_DESCRIPTION, _IPTC_CAPTION, _IPTC_CHARSET = 270, (2, 120), (1, 90)
# What cameras put in every photo's EXIF description.
_CAMERA_FILLER = re.compile(
    r"""
      .*digital\ (still\ )?camera.* | sony\ dsc | samsung(\ csc|\ camera\ pictures)? | dcim[\\/].*
    | exif_jpeg\w* | default | dav | hdr | [\W_]* | created\ with\ gimp
    """,
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)


class XmpError(CaptionerError):
    """A sidecar that cannot be understood, and so must not be written to."""


class Texts(NamedTuple):
    """Each is empty where there is none."""

    description: str = ""
    alt_text: str = ""


def read_sidecar(path: str | os.PathLike[str]) -> Texts:
    """The texts of an .xmp file. A file that is absent or empty has none."""
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 - a Path is slow to make
            return read_packet(file.read())
    except FileNotFoundError:
        return Texts()
    except XmpError as error:
        raise XmpError(f"{path}: {error}") from error


def read_packet(packet: bytes) -> Texts:
    rdf = _parse(packet)
    return Texts(*(_read_property(rdf, name) for name in _PROPERTIES))


def read_embedded(picture: str | os.PathLike[str]) -> Texts:
    """The texts in a picture's XMP, else its IPTC or EXIF description. No pixel is decoded."""
    from captioner.data.pictures import open_picture

    # A picture that cannot be opened has no description; whoever wants its pixels names it.
    with suppress(Exception), Path(picture).open("rb") as file:
        image, texts = open_picture(file), Texts()
        with suppress(XmpError):
            texts = read_packet(image.info.get("xmp") or b"")
        with suppress(Exception):
            return texts._replace(description=texts.description or _older_description(image))
        return texts
    return Texts()


def with_texts(packet: bytes, texts: Texts) -> bytes:
    """The packet, which may be empty, with these texts as its default language's.

    Everything else survives, other languages included. An empty text changes nothing.
    """
    rdf = _parse(packet)
    for name, text in zip(_PROPERTIES, texts, strict=True):
        if text and text != _read_property(rdf, name):
            _default_item(rdf, name).text = _NOT_IN_XML.sub(" ", text)
    has_declaration = packet.removeprefix(b"\xef\xbb\xbf").startswith(b"<?xml ")
    tree = rdf.getroottree()
    return etree.tostring(tree, encoding="UTF-8", xml_declaration=has_declaration) + b"\n"


def _parse(packet: bytes) -> etree._Element:
    """The packet's rdf:RDF element."""
    # Programs pad a packet with zeros. In UTF-16, zeros are halves of characters.
    packet = packet if b"\0" in packet[:4] else packet.rstrip(b"\0").strip()
    try:
        root = etree.fromstring(packet or _EMPTY_PACKET, _PARSER)
    except etree.XMLSyntaxError as error:
        raise XmpError(f"not well-formed XML: {error.msg}") from error
    rdf = next(root.iter(f"{_RDF}RDF"), None)
    if rdf is None or root.getroottree().docinfo.doctype:
        raise XmpError("XML, but not XMP")
    return rdf


def _read_property(rdf: etree._Element, name: str) -> str:
    """The default language's text, else the first there is."""
    for block in rdf:
        if text := (block.get(name) or "").strip():
            return text
        for element in block.iterchildren(name):
            items = sorted(element.iter(f"{_RDF}li"), key=lambda item: not _is_default(item))
            for item in items or [element]:
                if text := "".join(item.itertext()).strip():
                    return text
    return ""


def _is_default(item: etree._Element) -> bool:
    return item.get(_LANGUAGE, "x-default").lower() == "x-default"


def _default_item(rdf: etree._Element, name: str) -> etree._Element:
    """A new, empty x-default item of the property, in place of any that it had."""
    blocks = rdf.findall(f"{_RDF}Description")
    for block in blocks:
        block.attrib.pop(name, "")  # the short form, which cannot hold a language
    element = rdf.find(f"{_RDF}Description/{name}")
    if element is None:
        if not blocks:
            blocks = [etree.SubElement(rdf, f"{_RDF}Description", {f"{_RDF}about": ""})]
        used = {prefix: uri for prefix, uri in _NAMESPACES.items() if uri in name}
        element = etree.SubElement(blocks[0], name, nsmap=used)
        element.tail = "\n  "
    items = next(element.iterchildren(f"{_RDF}Alt", f"{_RDF}Bag", f"{_RDF}Seq"), None)
    if items is None:
        element.clear(keep_tail=True)
        items = etree.SubElement(element, f"{_RDF}Alt")
    for item in filter(_is_default, items.findall(f"{_RDF}li")):
        items.remove(item)
    item = etree.SubElement(items, f"{_RDF}li", {_LANGUAGE: "x-default"})
    items.insert(0, item)
    return item


def _older_description(image: "Image.Image") -> str:
    from PIL import Image, IptcImagePlugin

    iptc = IptcImagePlugin.getiptcinfo(cast("ImageFile.ImageFile", image)) or {}
    caption = iptc.get(_IPTC_CAPTION)
    encoding = "utf-8" if iptc.get(_IPTC_CHARSET) == b"\x1b%G" else "cp1252"
    if isinstance(caption, bytes) and (text := _meant(caption, encoding)):
        return text
    # PNG's own getexif would decode the picture, in case there is more after the pixels.
    exif = Image.Image.getexif(image).get(_EXIF_DESCRIPTION, "")
    # Pillow reads EXIF text as Latin-1, where programs write UTF-8.
    raw = exif.encode("latin-1") if isinstance(exif, str) else exif
    return _meant(raw, "utf-8") or str(image.info.get("Description", "")).strip()


def _meant(raw: bytes, encoding: str) -> str:
    text = raw.partition(b"\0")[0].decode(encoding, "replace").strip()
    return "" if _CAMERA_FILLER.fullmatch(text) else text
