"""A data set for training or evaluation: captions, each with the place of its picture."""

import hashlib
import logging
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from captioner.data.annotations import Entry, read_annotations
from captioner.data.picture_search import PictureSearch
from captioner.errors import CaptionerError, UsageError

logger = logging.getLogger(__name__)

_FEWEST_HELD_OUT = 5


@dataclass(frozen=True, slots=True)
class Example:
    """One picture with its captions. `name` stays the same when the data set is moved."""

    name: str
    id: int | str | None
    picture: Path | zipfile.Path | None  # None in a set of captions without pictures
    captions: tuple[str, ...]
    split: str | None


def load_dataset(
    data: str | Path, *, images: Path | None = None, limit: int | None = None
) -> list[Example]:
    """The examples of an annotation file, in its order, less those that lack caption or picture.

    `limit` keeps at most that many training pictures and a fifth as many of each other split:
    the same ones every time, and a larger limit only adds to them.
    """
    if limit is not None and limit < 1:
        raise UsageError(f"The limit must be at least 1, not {limit}.")
    if images is not None and not images.exists():
        raise CaptionerError(f"{images}: there is no such folder of pictures")
    source = Path(data)
    entries = _limited(_captioned(read_annotations(source), source), limit)
    if images is None and not any(entry.file_name for entry in entries):
        return [_example(entry, None) for entry in entries]
    return _with_pictures(entries, PictureSearch(source, images), source)


def _name(entry: Entry) -> str:
    return entry.file_name or (entry.captions[0] if entry.id is None else str(entry.id))


def _example(entry: Entry, picture: Path | zipfile.Path | None) -> Example:
    return Example(_name(entry), entry.id, picture, entry.captions, entry.split)


def _captioned(entries: Sequence[Entry], source: Path) -> list[Entry]:
    kept = [
        Entry(entry.id, entry.file_name, captions, entry.split)
        for entry in entries
        if (captions := tuple(filter(None, map(str.strip, entry.captions))))
    ]
    if not kept:
        raise CaptionerError(f"{source}: every caption is empty")
    return kept


def _limited(entries: list[Entry], limit: int | None) -> list[Entry]:
    if limit is None:
        return entries
    splits: dict[str, list[int]] = {}
    for index, entry in enumerate(entries):
        splits.setdefault(entry.split or "train", []).append(index)
    kept: list[int] = []
    for split, indices in splits.items():
        # By hash, since files are often sorted by subject and their first pictures are alike.
        indices.sort(
            key=lambda index: hashlib.sha256(ascii(_name(entries[index])).encode()).digest()
        )
        kept += indices[: limit if split == "train" else max(limit // 5, _FEWEST_HELD_OUT)]
    return [entries[index] for index in sorted(kept)]


def _with_pictures(entries: list[Entry], search: PictureSearch, source: Path) -> list[Example]:
    pairs = list(zip(entries, search.find(entries), strict=True))
    missing = [_name(entry) for entry, picture in pairs if picture is None]
    if 2 * len(missing) > len(entries):
        raise CaptionerError(
            f"{source}: {len(missing):,} of {len(entries):,} pictures are missing, such as "
            f"{missing[0]}. Looked in: {', '.join(map(str, search.folders))}. "
            "Name their folder with --images."
        )
    if missing:
        names = ", ".join(missing[:20]) + (", ..." if len(missing) > 20 else "")
        logger.warning(f"{source}: left out {len(missing):,} missing picture(s): {names}")
    return [_example(entry, picture) for entry, picture in pairs if picture is not None]
