"""The Flickr30k Entities layout: captions whose phrases are tied to boxes.

A folder holds Sentences/ID.txt, Annotations/ID.xml and, perhaps, train.txt, val.txt and test.txt.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from captioner.data.annotations.entries import Entry
from captioner.data.annotations.single_file import naming, read_text
from captioner.errors import CaptionerError

# Left, top, right and bottom, as shares of the picture's sides, so that any copy of it will do.
Box = tuple[float, float, float, float]

_MENTION = re.compile(r"\[/EN#(\d+)/\S*\s+([^\[\]]*)\]")


@dataclass(frozen=True, slots=True)
class Phrase:
    text: str
    sentence: str
    start: int  # the character of the sentence at which it begins
    box: Box  # the union of its boxes


def is_entities(folder: str | Path) -> bool:
    return all(Path(folder, name).is_dir() for name in ("Sentences", "Annotations"))


def read_entities(folder: Path) -> list[Entry]:
    """The captions without their marks. With split lists, only the pictures that those name."""
    splits: dict[str, str | None] = {}
    for path in filter(Path.is_file, (folder / f"{x}.txt" for x in ("train", "val", "test"))):
        for name in _text(path).split():
            if splits.setdefault(name.removesuffix(".jpg"), path.stem) != path.stem:
                raise CaptionerError(f"{path}: {name} is in another split too.")
    splits = splits or {path.stem: None for path in sorted(folder.glob("Sentences/[!.]*.txt"))}
    if not splits:
        raise CaptionerError(f"{folder / 'Sentences'} holds no .txt files.")
    return [
        Entry(None, f"{name}.jpg", tuple(plain for _, plain in _sentences(folder, name)), split)
        for name, split in splits.items()
    ]


def read_phrases(folder: Path, file_name: str) -> tuple[Phrase, ...]:
    """A picture's phrases that have a box."""
    name = file_name.removesuffix(".jpg")
    boxes = _boxes(folder / "Annotations" / f"{name}.xml")
    return tuple(
        Phrase(text, plain, start, boxes[chain])
        for marked, plain in _sentences(folder, name)
        for chain, text, start in _mentions(marked)
        if chain in boxes and any(map(str.isalnum, text))
    )


def _sentences(folder: Path, name: str) -> Iterator[tuple[str, str]]:
    """Each with its marks, and without."""
    path = folder / "Sentences" / f"{name}.txt"
    for number, line in enumerate(map(str.strip, _text(path).splitlines()), 1):
        plain = _MENTION.sub(r"\2", line)
        if "/en#" in plain.lower():
            raise CaptionerError(f"{path}, line {number}: a phrase is not [/EN#1/type its words].")
        if line:
            yield line, plain


def _mentions(line: str) -> Iterator[tuple[str, str, int]]:
    """Each phrase's chain, its text, and where that starts once the marks are gone."""
    marks = 0
    for mention in _MENTION.finditer(line):
        yield mention[1], mention[2], mention.start() - marks
        marks += len(mention[0]) - len(mention[2])


def _boxes(path: Path) -> dict[str, Box]:
    """The union of each chain's boxes. The file counts pixels from 1, both ends included."""
    chains = defaultdict(list)
    try:
        root = ElementTree.parse(path).getroot()
        width, height = (_number(root, f"size/{side}") for side in ("width", "height"))
        if not (width > 0 and height > 0):
            raise ValueError("the picture's size is not positive")
        for thing in root.iterfind("{*}object[{*}bndbox]"):
            left, top, right, bottom = (
                _number(thing, f"bndbox/{edge}") for edge in ("xmin", "ymin", "xmax", "ymax")
            )
            if not (left <= right and top <= bottom):
                raise ValueError("a box ends before it starts")
            shares = ((left - 1) / width, (top - 1) / height, right / width, bottom / height)
            for name in thing.iterfind("{*}name"):
                chains[(name.text or "").strip()].append([min(max(x, 0.0), 1.0) for x in shares])
    except (OSError, ElementTree.ParseError, LookupError, ValueError) as error:
        raise CaptionerError(f"{path}: {getattr(error, 'strerror', error)}") from error
    sides = {chain: list(zip(*boxes, strict=True)) for chain, boxes in chains.items()}
    return {chain: (min(s[0]), min(s[1]), max(s[2]), max(s[3])) for chain, s in sides.items()}


def _number(element: ElementTree.Element, place: str) -> float:
    text = element.findtext("/".join(f"{{*}}{tag}" for tag in place.split("/")))
    if text is None:
        raise ValueError(f"{place} is missing")
    return float(text)


def _text(path: Path) -> str:
    with naming(path):
        return read_text(path)
