"""Finds the picture files that an annotation file names, in folders and in archives."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from captioner.data.annotations import Entry
from captioner.data.annotations.entries import split_in
from captioner.data.archives import is_archive
from captioner.data.listing import Listing, PictureFile, loose_key
from captioner.data.picture_ids import coco_id, is_picture_name, uploaded_name

_USUAL = re.compile(
    r"(images?|imgs?|photos|pictures|data|zips|flicke?r\d+k[-_](dataset|images))(\.zip|\.tar)?",
    re.I,
)
_SPLIT_FOLDER = re.compile(r"[a-z]+[-_]?(20\d\d|images)?(\.zip|\.tar)?", re.I)
_USUAL_DEPTH = 3


class PictureSearch:
    """Looks under `images`, or else beside the annotations and in the usual subfolders."""

    def __init__(self, annotations: Path, images: Path | None) -> None:
        images = images or (annotations if is_archive(annotations) else None)
        home = (annotations if annotations.is_dir() else annotations.parent).absolute()
        beside = [home, home.parent] if home.name.lower() == "annotations" else [home]
        self.roots = [images.absolute()] if images else beside
        self._anywhere = bool(images)
        self._split_of_file = split_in(annotations.stem)
        # Folders for any picture, and those such as val2017 that hold one split's.
        self._general: list[Listing] = []
        self._of_split: dict[str, list[Listing]] = defaultdict(list)
        for root in self.roots:
            self._add(Listing.open(root), None, _USUAL_DEPTH)

    @property
    def places(self) -> list[str]:
        return [str(folder.path) for folder in self._usual] or list(map(str, self.roots))

    def find(self, entries: Sequence[Entry]) -> list[PictureFile | None]:
        """Each entry's picture, or None where it is missing."""
        found = self._find(entries)
        # Label Studio renames what is uploaded, and the pictures at hand may be the originals.
        originals = {
            index: name
            for index, entry in enumerate(entries)
            if found[index] is None and (name := uploaded_name(entry.file_name or ""))
        }
        counts = Counter(originals.values())
        originals = {index: name for index, name in originals.items() if counts[name] == 1}
        renamed = [replace(entries[index], file_name=name) for index, name in originals.items()]
        for index, file in zip(originals, self._find(renamed), strict=True):
            found[index] = file
        return found

    def _find(self, entries: Sequence[Entry]) -> list[PictureFile | None]:
        groups: dict[tuple[str, str | None], list[tuple[int, str]]] = defaultdict(list)
        for index, entry in enumerate(entries):
            path = (entry.file_name or str(entry.id)).replace("\\", "/")
            name = path.rpartition("/")[2]
            groups[path.removesuffix(name), entry.split].append((index, name))

        found: list[PictureFile | None] = [None] * len(entries)
        guessed = []
        for (folder, split), members in groups.items():
            for is_guess, folders in self._candidates(folder, split or self._split_of_file):
                if hits := _look_in(folders, members, must_be_unique=is_guess):
                    for index, file in hits:
                        found[index] = file
                    guessed += [index for index, _ in hits if is_guess]
                    break
        if guessed:  # a/1.jpg and b/1.jpg cannot both be the one 1.jpg that there is
            claims = Counter(map(str, found))
            for index in guessed:
                found[index] = found[index] if claims[str(found[index])] == 1 else None
        return [file or self._last_resort(e) for file, e in zip(found, entries, strict=True)]

    def _add(self, folder: Listing | None, split: str | None, depth: int) -> None:
        if folder is None:
            return
        (self._of_split[split] if split else self._general).append(folder)
        for name in folder.subfolders() if depth else ():
            inner = split_in(name) if _SPLIT_FOLDER.fullmatch(name) else None
            if inner or _USUAL.fullmatch(name):
                self._add(folder.child(name), inner or split, depth - 1)

    def _candidates(self, folder: str, split: str | None) -> Iterator[tuple[bool, list[Listing]]]:
        """Where the pictures of one named folder may be, best first, and if that is a guess."""
        if Path(folder).is_absolute() and (exact := Listing.open(Path(folder))):
            yield False, [exact]
        parts = [part for part in folder.split("/") if part not in ("", ".")]
        expected = self._general + self._of_split.get(split or "", [])
        yield False, _descend(expected, parts)
        # Paths from another machine, or a copy that was flattened: drop folders from the front.
        for start in range(1, len(parts) + 1):
            yield True, _descend(expected, parts[start:])
        yield True, _descend(self._everywhere, parts)

    @cached_property
    def _usual(self) -> list[Listing]:
        return self._general + [folder for some in self._of_split.values() for folder in some]

    @cached_property
    def _everywhere(self) -> list[Listing]:
        if not self._anywhere:
            return self._usual
        level = [folder for root in self.roots if (folder := Listing.open(root))]
        folders: dict[str, Listing] = {}
        while level:  # by real path, since a link may lead back to its own folder
            level = [f for f in level if folders.setdefault(os.path.realpath(str(f.path)), f) is f]
            inner = (f.child(n) for f in level for n in f.subfolders())
            level = [folder for folder in inner if folder]
        return list(folders.values())

    @cached_property
    def _by_coco_id(self) -> dict[str, tuple[Listing, str]]:
        return {
            str(id_): (folder, name)
            for folder in reversed(self._everywhere)
            for name in folder.names
            if is_picture_name(name) and (id_ := coco_id(name)) is not None
        }

    def _last_resort(self, entry: Entry) -> PictureFile | None:
        name = entry.file_name
        if name and "\\" in name and os.path.isfile(self.roots[0] / name):  # noqa: PTH113
            return self.roots[0] / name
        # COCO's 2014 and 2017 editions hold the same pictures under other names.
        id_ = coco_id(name) if name else entry.id
        place = None if id_ is None else self._by_coco_id.get(str(id_))
        return place[0].path / place[1] if place else None


def _descend(folders: Sequence[Listing], parts: Sequence[str]) -> list[Listing]:
    return [inner for folder in folders if (inner := folder.descend(parts))]


def _look_in(
    folders: Sequence[Listing], members: Sequence[tuple[int, str]], must_be_unique: bool
) -> list[tuple[int, PictureFile]]:
    wanted = {name for _, name in members}
    by_key = {loose_key(name): name for name in wanted}
    files: dict[str, list[PictureFile]] = defaultdict(list)
    for folder in folders:
        exact = wanted & folder.names.keys()
        for name in exact:
            files[name].append(folder.path / name)
        for key in by_key.keys() & folder.loose.keys() if len(exact) < len(wanted) else ():
            if by_key[key] not in exact and folder.loose[key] not in exact:
                files[by_key[key]].append(folder.path / folder.loose[key])
    return [
        (index, files[name][0])
        for index, name in members
        if name in files and not (must_be_unique and len(files[name]) > 1)
    ]
