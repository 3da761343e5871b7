"""Finds the picture files that an annotation file names."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from captioner.data.annotations import Entry
from captioner.data.picture_ids import coco_id

_USUAL_FOLDER = re.compile(
    r"images?|imgs?|photos|pictures|flicke?r\d+k[-_](dataset|images)|(train|val|test)20\d\d", re.I
)


class PictureSearch:
    """Looks under `images`, or else beside the annotation file and in the usual subfolders."""

    def __init__(self, annotations: Path, images: Path | None) -> None:
        self._listings: dict[Path, frozenset[str]] = {}
        home = (annotations if annotations.is_dir() else annotations.parent).absolute()
        roots = [images.absolute()] if images else [home]
        if not images and home.name.lower() == "annotations":
            roots.append(home.parent)
        self.folders = list(roots)
        for folder in self.folders:  # grows, so that images/train2014 is reached
            names = sorted(filter(_USUAL_FOLDER.fullmatch, self._listing(folder)))
            if len(self.folders) < 50:
                self.folders += [folder / name for name in names]

    def find(self, entries: Sequence[Entry]) -> list[Path | None]:
        """Each entry's picture, or None where it is missing."""
        found = [self._by_name(entry.file_name) if entry.file_name else None for entry in entries]
        if all(found):
            return found
        by_id = {
            str(id_): folder / name
            for folder in self.folders
            for name in self._listing(folder)
            if (id_ := coco_id(name)) is not None
        }
        return [
            picture or by_id.get(str(coco_id(entry.file_name) if entry.file_name else entry.id))
            for entry, picture in zip(entries, found, strict=True)
        ]

    def _by_name(self, file_name: str) -> Path | None:
        return next((path for f in self.folders if (path := f / file_name).is_file()), None)

    def _listing(self, folder: Path) -> frozenset[str]:
        if folder not in self._listings:
            self._listings[folder] = frozenset(os.listdir(folder) if folder.is_dir() else ())  # noqa: PTH208
        return self._listings[folder]
