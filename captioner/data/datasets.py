"""A data set for training or evaluation: captions, each with the place of its picture."""

import hashlib
import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from captioner.data.annotations import NO_PICTURES, Entry, read_annotations, select_split
from captioner.data.annotations.entities import Phrase
from captioner.data.annotations.entries import SPLITS
from captioner.data.annotations.texts import has_markers, without_markers
from captioner.data.archives import PictureFile
from captioner.data.picture_search import PictureSearch
from captioner.errors import CaptionerError, UsageError
from captioner.files import AnyPath

logger = logging.getLogger(__name__)

_FEWEST_HELD_OUT = 5
_MOST_NAMED = 20


@dataclass(frozen=True, slots=True)
class Item:
    """One picture with its captions. `name` stays the same when the data set is moved."""

    name: str
    id: int | str | None
    picture: PictureFile | None  # None in a set of captions without pictures
    captions: tuple[str, ...]
    split: str | None
    key: bytes = b""  # of its cached features, once `usable_items` has read the picture
    is_extra: bool = False
    phrases: tuple[Phrase, ...] = ()

    @property
    def entry(self) -> Entry:
        """As scoring takes it."""
        return Entry(self.id, self.name, self.captions, self.split)


@dataclass(frozen=True)
class Download:
    folder: Path
    pictures: dict[str, int]  # how many each split has


def load_dataset(
    data: AnyPath,
    *,
    images: AnyPath | None = None,
    limit: int | None = None,
    split: str | None = None,
    data_folder: AnyPath | None = None,
    mirror: str | None = None,
    caption_key: str | None = None,
    image_key: str | None = None,
    exclude: str | Iterable[str] = (),
    entries: list[Entry] | None = None,
) -> list[Item]:
    """The examples of a data set, less those that lack a caption or their picture.

    `data` is an annotation file, a folder, or the string "coco", which is downloaded to
    `data_folder` unless `images` is a copy of it. `limit` keeps at most that many training
    pictures and a fifth as many of each other split: the same ones every time, and a larger limit
    only adds to them. With `split`, only that split's pictures are needed. The keys are
    those of `read_annotations`; `image_key="none"` takes the captions without their pictures.
    `entries` spare reading `data` again, for a caller that has done so.
    """
    if limit is not None and limit < 1:
        raise UsageError(f"The limit must be at least 1, not {limit}.")
    images = None if images is None else Path(images)
    if images is not None and not images.exists():
        raise CaptionerError(f"{images}: there is no such folder of pictures")
    source = Path(data)
    if data == "coco":
        from captioner.data import coco  # the transfer's libraries take a while to import

        store = coco.Store(data_folder, mirror)
        entries = entries or coco.karpathy_entries(store, images)
    elif entries is None:
        entries = read_annotations(
            source, caption_key=caption_key, image_key=image_key, exclude=exclude
        )
    chosen = _limited(_captioned(select_split(entries, split) if split else entries, source), limit)

    if image_key == NO_PICTURES:
        return [_item(entry, None) for entry in chosen]
    if data == "coco" and images is None:
        return list(map(_item, chosen, coco.fetch_pictures(store, chosen, singly=bool(limit))))
    return _with_pictures(chosen, entries, source, images)


def download_coco(
    *,
    images: AnyPath | None = None,
    limit: int | None = None,
    data_folder: AnyPath | None = None,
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


def _item(entry: Entry, picture: PictureFile | None) -> Item:
    return Item(_name(entry), entry.id, picture, entry.captions, entry.split)


def _captioned(entries: Sequence[Entry], source: Path) -> list[Entry]:
    kept, bare = [], []
    for entry in entries:
        clean = without_markers if has_markers(" ".join(entry.captions)) else str
        if captions := tuple(filter(None, map(str.strip, map(clean, entry.captions)))):
            kept.append(entry if captions == entry.captions else replace(entry, captions=captions))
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
    chosen: list[Entry], entries: list[Entry], source: Path, images: Path | None
) -> list[Item]:
    loose = [x for x in entries if not x.picture and (x.file_name or x.id is not None)]
    if not loose:
        if images:
            why = "holds its own pictures" if entries[0].picture else "names no pictures"
            raise CaptionerError(
                f"{source} {why}, so nothing in --images {images} can be matched to it. "
                "If a field names them, say which with --image-key."
            )
        return [_item(entry, entry.picture) for entry in chosen]
    # All are looked up, so that none of the chosen can take the picture of another entry.
    search = PictureSearch(source, images)
    files = {(e.id, e.file_name): f for e, f in zip(loose, search.find(loose), strict=True)}
    are_numbers = all(entry.file_name is None and isinstance(entry.id, int) for entry in loose)
    if are_numbers and not images and not any(files.values()):
        logger.warning("%s has numbers but no pictures, so it is text alone. See --images.", source)
        return [_item(entry, None) for entry in chosen]
    pairs = [(x, x.picture or files.get((x.id, x.file_name))) for x in chosen]
    missing = [_name(entry) for entry, picture in pairs if picture is None]
    if 2 * len(missing) > len(chosen):
        raise CaptionerError(
            f"{source}: {len(missing):,} of {len(chosen):,} pictures are missing, such as "
            f"{missing[0]}. Looked in: {', '.join(search.places)}. "
            f"Name their folder with --images, or take the text alone: --image-key {NO_PICTURES}."
        )
    _say_left_out(source, missing, "that cannot be found")
    return [_item(entry, picture) for entry, picture in pairs if picture is not None]


def _say_left_out(source: Path, names: list[str], why: str) -> None:
    if names:
        count = "1 picture" if len(names) == 1 else f"{len(names):,} pictures"
        listed = ", ".join(names[:_MOST_NAMED]) + (", ..." if len(names) > _MOST_NAMED else "")
        logger.warning("%s: left out %s %s: %s", source, count, why, listed)
