"""The one reader of caption files, for training, scoring and evaluation."""

import zipfile
from collections.abc import Iterable
from pathlib import Path

from captioner.data.annotations.entries import Entry, select_split
from captioner.data.annotations.single_file import read_file
from captioner.errors import CaptionerError
from captioner.files import AnyPath

__all__ = ["Entry", "read_annotations", "select_split"]


def read_annotations(
    path: AnyPath | zipfile.Path,
    *,
    caption_key: str | None = None,
    image_key: str | None = None,
    exclude: str | Iterable[str] = (),
) -> list[Entry]:
    """One entry for each picture, in file order. A picture named twice has several captions.

    `path` is an annotation file, or a folder with metadata files or with sidecars.
    """
    path = path if isinstance(path, zipfile.Path) else Path(path)
    if isinstance(path, Path) and path.is_dir():
        from captioner.data.annotations.entities import is_entities, read_entities
        from captioner.data.annotations.folder import read_folder

        entries = read_entities(path) if is_entities(path) else read_folder(path)
    else:
        entries = read_file(path)
    if not any(entry.captions for entry in entries):
        raise CaptionerError(f"{path}: there are no captions in it")
    return entries
