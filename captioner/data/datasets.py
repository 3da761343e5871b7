"""A data set for training or evaluation: captions, each with the place of its picture."""

import hashlib
import logging
import zipfile
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from captioner.data.annotations import Entry, read_annotations, select_split
from captioner.data.annotations.entries import SPLITS
from captioner.data.picture_search import PictureSearch
from captioner.errors import CaptionerError, UsageError

logger = logging.getLogger(__name__)

_FEWEST_HELD_OUT = 5
_MOST_NAMED = 20


@dataclass(frozen=True, slots=True)
class Example:
    """One picture with its captions. `name` stays the same when the data set is moved."""

    name: str
    id: int | str | None
    picture: Path | zipfile.Path | None  # None in a set of captions without pictures
    captions: tuple[str, ...]
    split: str | None


@dataclass(frozen=True)
class Download:
    folder: Path
    pictures: dict[str, int]  # how many each split has


def load_dataset(
    data: str | Path,
    *,
    images: Path | None = None,
    limit: int | None = None,
    split: str | None = None,
    data_folder: Path | None = None,
    mirror: str | None = None,
    caption_key: str | None = None,
    image_key: str | None = None,
    exclude: str | Iterable[str] = (),
) -> list[Example]:
    """The examples of a data set, less those that lack a caption or their picture.

    `data` is an annotation file, a folder, or the string "coco", which is downloaded to
    `data_folder` unless `images` is a copy of it. `limit` keeps at most that many training
    pictures and a fifth as many of each other split: the same ones every time, and a larger limit
    only adds to them. With `split`, only that split's pictures are needed.
    """
    if limit is not None and limit < 1:
        raise UsageError(f"The limit must be at least 1, not {limit}.")
    if images is not None and not images.exists():
        raise CaptionerError(f"{images}: there is no such folder of pictures")
    source = Path(data)
    if data == "coco":
        from captioner.data import coco  # the transfer's libraries take a while to import

        store = coco.Store(data_folder, mirror)
        entries = coco.karpathy_entries(store, images)
    else:
        entries = read_annotations(
            source, caption_key=caption_key, image_key=image_key, exclude=exclude
        )
    chosen = _limited(_captioned(select_split(entries, split) if split else entries, source), limit)

    if data == "coco" and images is None:
        return list(map(_example, chosen, coco.fetch_pictures(store, chosen, singly=bool(limit))))
    if not any(entry.file_name or (images and entry.id is not None) for entry in entries):
        return [_example(entry, None) for entry in chosen]
    return _with_pictures(chosen, entries, PictureSearch(source, images), source)


def download_coco(
    *,
    images: Path | None = None,
    limit: int | None = None,
    data_folder: Path | None = None,
    mirror: str | None = None,
) -> Download:
    """Fetch all that `load_dataset("coco")` needs with the same options, and check what is here."""
    from captioner.data import coco

    store = coco.Store(data_folder, mirror)
    coco.check_archives(store)
    examples = load_dataset(
        "coco", images=images, limit=limit, data_folder=data_folder, mirror=mirror
    )
    counts = Counter(example.split for example in examples)
    return Download(store.folder, {split: counts[split] for split in SPLITS})


def _name(entry: Entry) -> str:
    return entry.file_name or (entry.captions[0] if entry.id is None else str(entry.id))


def _example(entry: Entry, picture: Path | zipfile.Path | None) -> Example:
    return Example(_name(entry), entry.id, picture, entry.captions, entry.split)


def _captioned(entries: Sequence[Entry], source: Path) -> list[Entry]:
    kept, bare = [], []
    for entry in entries:
        if captions := tuple(filter(None, map(str.strip, entry.captions))):
            same = captions == entry.captions
            kept.append(entry if same else Entry(entry.id, entry.file_name, captions, entry.split))
        elif entry.file_name:
            bare.append(entry.file_name)
    if not kept:
        raise CaptionerError(f"{source}: every caption is empty")
    _say_left_out(source, bare, "without a caption")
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


def _with_pictures(
    chosen: list[Entry], entries: list[Entry], search: PictureSearch, source: Path
) -> list[Example]:
    # All are looked up, so that none of the chosen can take the picture of another entry.
    files = {(e.id, e.file_name): f for e, f in zip(entries, search.find(entries), strict=True)}
    pairs = [(entry, files[entry.id, entry.file_name]) for entry in chosen]
    missing = [_name(entry) for entry, picture in pairs if picture is None]
    if 2 * len(missing) > len(chosen):
        raise CaptionerError(
            f"{source}: {len(missing):,} of {len(chosen):,} pictures are missing, such as "
            f"{missing[0]}. Looked in: {', '.join(search.places)}. "
            "Name their folder with --images."
        )
    _say_left_out(source, missing, "that cannot be found")
    return [_example(entry, picture) for entry, picture in pairs if picture is not None]


def _say_left_out(source: Path, names: list[str], why: str) -> None:
    if names:
        count = "1 picture" if len(names) == 1 else f"{len(names):,} pictures"
        listed = ", ".join(names[:_MOST_NAMED]) + (", ..." if len(names) > _MOST_NAMED else "")
        logger.warning("%s: left out %s %s: %s", source, count, why, listed)
