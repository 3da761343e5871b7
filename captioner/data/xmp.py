"""An XMP packet's description, alt text and keywords, edited so that all the rest survives."""

import copy
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from lxml import etree

from captioner.errors import CaptionerError

_NAMESPACES = {
    "dc": "http://purl.org/dc/elements/1.1/",
    "xmp": "http://ns.adobe.com/xap/1.0/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "Iptc4xmpCore": "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/",
    "captioner": "urn:captioner:xmp:1/",
}
_RDF = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}"
_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
_TEXTS = ("dc:description", "Iptc4xmpCore:AltTextAccessibility")  # in the order of Texts' fields
# How a file was developed or is laid out. In another file's sidecar, edits would be made twice.
_NOT_INHERITED = re.compile(
    r"\{http://(darktable\.sf\.net/\}(?!colorlabels)|ns\.adobe\.com/(camera-raw|xmp/note|hdr-gain)"
    r"|ns\.google\.com/photos/|ns\.adobe\.com/tiff/1\.0/\}Orientation)|\{urn:captioner:"
)
_EMPTY_PACKET = f"""<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/">
 <rdf:RDF xmlns:rdf="{_RDF[1:-1]}">
 </rdf:RDF>
</x:xmpmeta>
<?xpacket end="w"?>""".encode()
_PARSER = etree.XMLParser(resolve_entities=False, strip_cdata=False, huge_tree=True)
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# What cameras, phones and programs put in every photo's description.
_FILLER = re.compile(
    r"""
      [\w ,.-]{0,30}digital\ (still\ )?camera | sony\ dsc | samsung(\ csc|\ camera\ pictures)?
    | dcim[\\/].* | exif_jpeg\w* | default | [\W_]* | created\ with\ gimp | binary\ comment
    | <[^<>]*> | hellomoto | lead\ technologies\ inc.* | minolta\ dsc | my\ beautiful\ picture
    | processed\ with\ vsco.* | (?-i:_?(cof|cuva|dav|dig|edf|fbt|hdr|hdrpl|mde|nfd|nor|oznor|ptr
    | qrf|rbt|rhdr|rpt|sdr|smart)(_\w+)?)
    """,
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)


class XmpError(CaptionerError):
    """A sidecar that cannot be understood, and so must not be written to."""


class Texts(NamedTuple):
    """Each is empty where there is none."""

    description: str = ""
    alt_text: str = ""


class Marks(NamedTuple):
    """What in a packet is the machine's. A text that differs from its mark has been edited."""

    caption: str = ""
    keywords: tuple[str, ...] = ()
    replaces: str = ""  # the photo's own description, where the caption was asked for instead


def is_filler(description: str) -> bool:
    return bool(_FILLER.fullmatch(description.strip()))


class Packet:
    """Properties are named as in "dc:title"."""

    def __init__(self, content: bytes = b"") -> None:
        # Programs pad a packet with zeros. In UTF-16, zeros are halves of characters.
        content = content if b"\0" in content[:4] else content.rstrip(b"\0").strip()
        self.is_blank = not content
        self._has_declaration = content.removeprefix(b"\xef\xbb\xbf").startswith(b"<?xml ")
        try:
            root = etree.fromstring(content or _EMPTY_PACKET, _PARSER)
        except etree.XMLSyntaxError as error:
            raise XmpError(f"not well-formed XML: {error.msg}") from error
        rdf = next(root.iter(f"{_RDF}RDF"), None)
        if rdf is None or root.getroottree().docinfo.doctype:
            raise XmpError("XML, but not XMP")
        self._rdf = rdf

    def encoded(self) -> bytes:
        tree = self._rdf.getroottree()
        return etree.tostring(tree, encoding="UTF-8", xml_declaration=self._has_declaration) + b"\n"

    @property
    def texts(self) -> Texts:
        description, alt_text = map(self.text, _TEXTS)
        is_meant = description == self.text("captioner:MachineCaption") or not is_filler(
            description
        )
        return Texts(description if is_meant else "", alt_text)

    @property
    def keywords(self) -> tuple[str, ...]:
        return self.values("dc:subject")

    @property
    def marks(self) -> Marks:
        keywords = self.values("captioner:MachineKeywords")
        return Marks(
            self.text("captioner:MachineCaption"), keywords, self.text("captioner:Replaces")
        )

    def set_texts(self, texts: Texts) -> None:
        for name, text, old in zip(_TEXTS, texts, self.texts, strict=True):
            if text != old:
                self.set_text(name, text)

    def set_keywords(self, keywords: Sequence[str]) -> None:
        if tuple(keywords) != self.keywords:
            self.set_values("dc:subject", keywords, "Bag")

    def set_marks(self, marks: Marks) -> None:
        self.set_values("captioner:MachineCaption", [marks.caption])
        self.set_values("captioner:MachineKeywords", marks.keywords, "Bag")
        self.set_values("captioner:Replaces", [marks.replaces])

    def text(self, name: str) -> str:
        """The default language's text, else the first there is."""
        return next(iter(self.values(name)), "")

    def values(self, name: str) -> tuple[str, ...]:
        tag = _tag(name)
        found: list[str] = []
        for block in self._rdf.iterchildren(etree.Element):
            found.append(block.get(tag) or "")
            for element in block.iterchildren(tag):
                items = sorted(element.iter(f"{_RDF}li"), key=lambda item: not _is_default(item))
                found += ("".join(item.itertext()) for item in items or [element])
        return tuple(dict.fromkeys(filter(None, map(str.strip, found))))

    def set_text(self, name: str, text: str) -> None:
        """The default language's. Other languages stay."""
        element = self._element(name)
        items = next(element.iterchildren(f"{_RDF}Alt", f"{_RDF}Bag", f"{_RDF}Seq"), None)
        if items is None:
            element.clear(keep_tail=True)
            items = etree.SubElement(element, f"{_RDF}Alt")
        for item in filter(_is_default, items.findall(f"{_RDF}li")):
            items.remove(item)
        if text:
            item = etree.SubElement(items, f"{_RDF}li", {_LANGUAGE: "x-default"})
            item.text = _NOT_IN_XML.sub(" ", text)
            items.insert(0, item)
        elif not len(items):
            self._remove(name)

    def set_values(self, name: str, values: Sequence[str], container: str | None = None) -> None:
        """A "Bag" or a "Seq" of them, or without a container the only one."""
        self._remove(name)
        if values := [_NOT_IN_XML.sub(" ", value) for value in values if value]:
            element = self._element(name)
            if container is None:
                element.text = values[0]
                return
            items = etree.SubElement(element, f"{_RDF}{container}")
            for value in values:
                etree.SubElement(items, f"{_RDF}li").text = value

    def fill_from(self, other: "Packet") -> None:
        """Take the properties that describe the photo, where this packet lacks them."""
        keywords = [word for word in other.keywords if word not in other.marks.keywords]
        keywords = list(dict.fromkeys([*self.keywords, *keywords]))
        have = {x for block in self._blocks() for x in (*block.attrib, *(y.tag for y in block))}
        for block in other._blocks():
            kept = copy.deepcopy(block)
            kept.set(f"{_RDF}about", "")
            for tag in map(str, list(kept.attrib)):
                if not tag.startswith(_RDF) and (tag in have or _NOT_INHERITED.match(tag)):
                    del kept.attrib[tag]
            for child in list(kept.iterchildren(etree.Element)):
                if child.tag in have or _NOT_INHERITED.match(str(child.tag)):
                    kept.remove(child)
            etree.cleanup_namespaces(kept)
            self._rdf.append(kept)
        self.set_keywords(keywords)

    def _blocks(self) -> list[etree._Element]:
        return self._rdf.findall(f"{_RDF}Description")

    def _remove(self, name: str) -> None:
        for block in self._blocks():
            block.attrib.pop(_tag(name), "")
            for element in block.findall(_tag(name)):
                block.remove(element)

    def _element(self, name: str) -> etree._Element:
        """The property's element, which is made if there is none."""
        blocks = self._blocks()
        for block in blocks:
            block.attrib.pop(_tag(name), "")  # the short form, which cannot hold a language
        element = self._rdf.find(f"{_RDF}Description/{_tag(name)}")
        if element is None:
            if not blocks:
                blocks = [etree.SubElement(self._rdf, f"{_RDF}Description", {f"{_RDF}about": ""})]
            prefix = name.partition(":")[0]
            element = etree.SubElement(blocks[0], _tag(name), nsmap={prefix: _NAMESPACES[prefix]})
            element.tail = "\n  "
        return element


def open_sidecar(path: str | os.PathLike[str]) -> Packet:
    """A file that is absent or empty gives a blank packet."""
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 - a Path is slow to make
            return Packet(file.read())
    except FileNotFoundError:
        return Packet()
    except XmpError as error:
        raise XmpError(f"{path}: {error}") from error


def _tag(name: str) -> str:
    prefix, _, local = name.partition(":")
    return f"{{{_NAMESPACES[prefix]}}}{local}"


def _is_default(item: etree._Element) -> bool:
    return item.get(_LANGUAGE, "x-default").lower() == "x-default"
