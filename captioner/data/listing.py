"""Folders and archives, listed once, so that 100,000 names need no 100,000 system calls."""

import logging
import os
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from captioner.data.archives import (
    ARCHIVE_SUFFIXES,
    Member,
    TarArchive,
    ZipArchive,
    folder_tree,
    is_archive,
    open_archive,
)
from captioner.data.archives import PictureFile as PictureFile
from captioner.data.picture_ids import is_picture_name, is_raw_name

logger = logging.getLogger(__name__)


class Listing:
    """A folder on disk or inside an archive, listed once."""

    def __init__(self, path: PictureFile, names: list[str], tree: dict[str, list[str]]) -> None:
        self.path = path
        self.names = dict.fromkeys(sorted(name for name in names if not name.startswith("._")))
        self._tree = tree  # in an archive: the names in each of its folders
        self._children: dict[str, Listing | None] = {}

    @classmethod
    def open(cls, path: Path) -> "Listing | None":
        try:
            if is_archive(path):
                return cls.of_archive(open_archive(path))
            return cls(path, os.listdir(path), {})  # noqa: PTH208 (names, not 100,000 paths)
        except (OSError, ValueError) as error:
            if is_archive(path):
                logger.warning("%s: %s.", path, error)
            return None

    @classmethod
    def of_archive(cls, archive: ZipArchive | TarArchive) -> "Listing":
        tree = folder_tree(archive.members)
        return cls(Member(archive), tree[""], tree)

    def child(self, name: str) -> "Listing | None":
        if name not in self._children:
            path = self.path / (
                name if name in self.names else self.loose.get(loose_key(name), name)
            )
            if isinstance(path, Path):
                self._children[name] = Listing.open(path)
            else:
                names = self._tree.get(path.at)
                self._children[name] = Listing(path, names, self._tree) if names else None
        return self._children[name]

    def subfolders(self) -> list[str]:
        """Names that may be folders, or archives that have not been unpacked."""
        names = (name for name in self.names if not is_picture_name(name))
        return [n for n in names if not (n.endswith(ARCHIVE_SUFFIXES) and n[:-4] in self.names)]

    def descend(self, parts: Sequence[str]) -> "Listing | None":
        folder: Listing | None = self
        for part in parts:
            folder = folder and folder.child(part)
        return folder

    @cached_property
    def loose(self) -> dict[str, str]:
        """The names in any letter case, and pictures without their extension, where unambiguous."""
        pairs = [(loose_key(name), name) for name in self.names]
        stems = [(key.rpartition(".")[0], name) for key, name in pairs if is_picture_name(name)]
        developed = {key for key, name in stems if not is_raw_name(name)}  # these stand for a RAW
        pairs += [
            (key, name) for key, name in stems if not (is_raw_name(name) and key in developed)
        ]
        counts = Counter(key for key, _ in pairs)
        return {key: name for key, name in pairs if counts[key] == 1}


def loose_key(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold().strip()
