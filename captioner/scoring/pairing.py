"""Finds the reference picture that each result belongs to, by file name, id or line."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from captioner.data.annotations import Entry
from captioner.data.picture_ids import coco_id
from captioner.errors import CaptionerError
from captioner.scoring.wording import counted, listed


def label(entry: Entry, position: int) -> str:
    """What messages call a picture."""
    return entry.file_name or (f"line {position + 1}" if entry.id is None else str(entry.id))


def is_plain(entries: Sequence[Entry]) -> bool:
    """Whether these are bare lines, which only their order ties to pictures."""
    return all(entry.id is None and entry.file_name is None for entry in entries)


class Pictures:
    """The pictures of a reference file, or of any other, ready to be looked up."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self._entries = entries
        self._by_id: dict[str, list[int]] = defaultdict(list)
        for position, entry in enumerate(entries):
            if (key := _id_key(entry)) is not None:
                self._by_id[key].append(position)

    def find(self, entry: Entry) -> list[int]:
        """The positions of the pictures that `entry` may mean: one, unless unknown or ambiguous."""
        by_id = self._by_id.get(_id_key(entry) or "", [])
        if entry.file_name is None:
            return by_id or ([] if entry.id is None else self._find_name(str(entry.id)))
        if by_name := self._find_name(entry.file_name):
            return [position for position in by_name if position in by_id] or by_name
        # Two files with different names are the same picture only if both names hold its id.
        number = _number_in(entry.file_name)
        return [
            position
            for position in by_id or self._by_id.get(number, [])
            if (name := self._entries[position].file_name) is None
            or _number_in(name) == number == _id_key(self._entries[position])
        ]

    def _find_name(self, name: str) -> list[int]:
        whole, endings, stems = self._by_name
        path = _path_key(name)
        for ending in _endings(path):
            if found := whole.get(ending) or endings.get(ending):
                return found
        # A sidecar, an id or a converted copy has the name without the extension.
        for ending in (*_endings(path), *_endings(_stem(path))):
            if found := stems.get(ending):
                return found
        return []

    @cached_property
    def _by_name(self) -> tuple[dict[str, list[int]], ...]:
        tables: tuple[dict[str, list[int]], ...] = tuple(defaultdict(list) for _ in range(3))
        whole, endings, stems = tables
        for position, entry in enumerate(self._entries):
            if name := entry.file_name or (isinstance(entry.id, str) and entry.id):
                path = _path_key(name)
                whole[path].append(position)
                for ending in _endings(path):
                    endings[ending].append(position)
                    stems[_stem(ending)].append(position)
        return tables


def captions_by_picture(
    name: str, results: Sequence[Entry], references: Sequence[Entry], pictures: Pictures
) -> dict[int, list[str]]:
    """The captions of the file `name`, under the positions of their pictures in `references`."""
    if is_plain(results) != is_plain(references):
        side = f"{name} has" if is_plain(results) else "The references have"
        raise CaptionerError(
            f"{side} no ids or file names, so the captions cannot be matched to their pictures. "
            "Plain lines are scored only against plain lines."
        )
    if is_plain(results):
        if len(results) != len(references):
            raise CaptionerError(
                f"{name} has {counted(len(results), 'line')}, "
                f"but the references have {len(references):,}."
            )
        return {line: list(entry.captions) for line, entry in enumerate(results)}

    captions: dict[int, list[str]] = {}
    unknown, ambiguous = [], []
    for position, entry in enumerate(results):
        match pictures.find(entry) if entry.captions else None:
            case [picture]:
                captions.setdefault(picture, []).extend(entry.captions)
            case []:
                unknown.append(label(entry, position))
            case [_, _, *_]:
                ambiguous.append(label(entry, position))
    if unknown:
        raise CaptionerError(
            f"{name} names {listed(unknown, 'picture')} that the references do not have. "
            f"Theirs are named like {label(references[0], 0)}."
        )
    if ambiguous:
        raise CaptionerError(
            f"{name} has {listed(ambiguous, 'name')} that several reference pictures share."
        )
    return captions


def _id_key(entry: Entry) -> str | None:
    """The same for 139, "139" and, where there is no id, COCO's file name for 139."""
    if entry.id is None:
        number = coco_id(entry.file_name or "")
        return None if number is None else str(number)
    return _without_zeros(str(entry.id))


def _number_in(file_name: str) -> str:
    number = coco_id(file_name)
    stem = _stem(_path_key(file_name)).rpartition("/")[2]
    return _without_zeros(stem) if number is None else str(number)


def _without_zeros(text: str) -> str:
    return (text.lstrip("0") or "0") if text.isdecimal() else text


def _path_key(name: str) -> str:
    return unicodedata.normalize("NFC", name.replace("\\", "/")).removeprefix("./")


def _stem(path: str) -> str:
    stem, _, extension = path.rpartition(".")
    return stem if stem and "/" not in extension else path


def _endings(path: str) -> Iterator[str]:
    """a/b/c.jpg, b/c.jpg, c.jpg."""
    while path:
        yield path
        path = path.partition("/")[2]
