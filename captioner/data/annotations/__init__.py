"""The one reader of caption files, for training, scoring and evaluation."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from captioner.data.annotations.entries import Entry, gather, has_captions, select_split
from captioner.data.annotations.json_formats import value_rows
from captioner.data.annotations.reading import ReadOptions, Role
from captioner.data.annotations.single_file import naming, read_file
from captioner.data.archives import Member, is_archive
from captioner.data.folders import path_excluder, path_list
from captioner.data.garbage import no_garbage_collection
from captioner.errors import CaptionerError
from captioner.files import AnyPath

__all__ = [
    "NO_PICTURES",
    "Entry",
    "ReadOptions",
    "read_annotations",
    "read_entries",
    "read_value",
    "say_what_was_read",
    "select_split",
]

logger = logging.getLogger(__name__)

NO_PICTURES = "none"  # as the image key: a data set's captions are wanted alone


def read_annotations(
    path: AnyPath,
    *,
    role: Role = "references",
    caption_key: str | None = None,
    image_key: str | None = None,
    exclude: str | Iterable[str] = (),
) -> list[Entry]:
    """One entry for each picture, in file order. A picture named twice has several captions.

    `path` is an annotation file, an archive or a folder. Where it holds both the truth and a
    model's captions, `role` chooses. The keys name the fields outright, nested ones as `a.b`.
    """
    image_key = None if image_key == NO_PICTURES else image_key
    reading = ReadOptions(role, caption_key, image_key, path_list(exclude))
    entries = read_entries(Path(path), reading)
    say_what_was_read(Path(path), entries, reading)
    return entries


def read_entries(path: Path | Member, reading: ReadOptions) -> list[Entry]:
    """As `read_annotations`, without a word of what it took."""
    with no_garbage_collection():
        if isinstance(path, Path) and (path.is_dir() or is_archive(path)):
            from captioner.data.annotations.entities import is_entities, read_entities
            from captioner.data.annotations.folder import read_archive, read_folder

            if is_entities(path):
                entries = read_entities(path)
            else:
                entries = (read_folder if path.is_dir() else read_archive)(path, reading)
        else:
            entries = read_file(path, reading)
    if reading.exclude:
        is_excluded = path_excluder(reading.exclude)
        entries = [entry for entry in entries if not is_excluded(entry.file_name or "")]
    return _checked(entries, path)


def read_value(value: Any, name: str, reading: ReadOptions) -> list[Entry]:
    """Dicts and lists, in any shape that a JSON file may have. `name` is for messages."""
    with naming(name):
        return _checked(gather(value_rows(value, reading)), name)


def say_what_was_read(source: object, entries: list[Entry], reading: ReadOptions) -> None:
    counts = [len(entry.captions) for entry in entries if entry.captions]
    fewest, most = min(counts), max(counts)
    is_named = entries[0].id is not None or entries[0].file_name is not None
    line = f"{len(counts):,} {'picture' if is_named else 'line'}{'s' * (len(counts) > 1)}"
    if reading.picture_fields:
        line += f" ({', '.join(reading.picture_fields)})"
    line += f", {most if fewest == most else f'{fewest} to {most}'} caption{'s' * (most > 1)} each"
    if reading.caption_fields:
        line += f" ({', '.join(reading.caption_fields)})"
    if flagged := [f"{count:,} marked {flag}" for flag, count in reading.left_out.items()]:
        line += f"; left out {' and '.join(flagged)}"
    logger.info("%s: %s.", source, line)


def _checked(entries: list[Entry], source: object) -> list[Entry]:
    if not has_captions(entries):
        raise CaptionerError(f"{source}: there are no captions in it")
    return entries
