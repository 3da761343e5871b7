"""Finds the reference picture that a result belongs to, by file name or id."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from captioner.data.annotations import Entry
from captioner.data.picture_ids import coco_id, uploaded_name

# A hash, a Flickr id or a time: a name that no two pictures share, whatever their folders.
_UNIQUE_NAME = re.compile(r"[1-9][0-9a-f]{7}")
_ABSOLUTE = re.compile(r"/|\w+:/")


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
            or (
                _number_in(name) == number == _id_key(self._entries[position])
                and (coco_id(name) is not None or self._folders_agree(entry.file_name, position))
            )
        ]

    def _find_name(self, name: str) -> list[int]:
        whole, endings, stems = self._by_name
        path = _path_key(name)
        if len(found := whole.get(path, [])) == 1:
            return found
        places = [(table, ending) for ending in _endings(path) for table in (whole, endings)]
        # A sidecar, an id or a converted copy has the name without the extension.
        places += [(stems, ending) for ending in (*_endings(path), *_endings(_stem(path)))]
        for table, ending in places:
            if found := [at for at in table.get(ending, ()) if self._folders_agree(name, at)]:
                return found
        return []

    def _folders_agree(self, name: str, position: int) -> bool:
        """One path may say more than the other, but rockets/1.jpg is not cats/1.jpg."""
        paths = _path_key(name), _path_key(_name_of(self._entries[position]))
        same = [ours == theirs for ours, theirs in zip(*map(_folders, paths), strict=False)]
        if all(same) or _UNIQUE_NAME.search(paths[0].rpartition("/")[2]):
            return True
        return same[0] and any(map(_ABSOLUTE.match, paths))  # as on another machine

    @cached_property
    def _by_name(self) -> tuple[dict[str, list[int]], ...]:
        tables: tuple[dict[str, list[int]], ...] = tuple(defaultdict(list) for _ in range(3))
        whole, endings, stems = tables
        for position, entry in enumerate(self._entries):
            if name := _name_of(entry):
                path = _path_key(name)
                whole[path].append(position)
                for ending in _endings(path):
                    endings[ending].append(position)
                    stems[_stem(ending)].append(position)
        return tables


def _name_of(entry: Entry) -> str:
    return entry.file_name or (entry.id if isinstance(entry.id, str) else "")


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
    name = uploaded_name(name) or name
    return unicodedata.normalize("NFC", name.replace("\\", "/")).removeprefix("./")


def _folders(path: str) -> list[str]:
    """Innermost first. A shard is no folder: it may have been unpacked anywhere."""
    parts = path.casefold().split("/")[-2::-1]
    return [x for x in parts if x not in ("", ".", "..") and not x.endswith((".tar", ".parquet"))]


def _stem(path: str) -> str:
    stem, _, extension = path.rpartition(".")
    return stem if stem and "/" not in extension else path


def _endings(path: str) -> Iterator[str]:
    """a/b/c.jpg, b/c.jpg, c.jpg."""
    while path:
        yield path
        path = path.partition("/")[2]
