"""What every annotation format is read into."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from captioner.data.archives import Member
from captioner.errors import CaptionerError, UsageError

SPLITS = ("train", "val", "test")
_SPLIT_NAMES = {
    "restval": "train",
    "training": "train",
    "validation": "val",
    "valid": "val",
    "dev": "val",
    "testing": "test",
}


@dataclass(frozen=True, slots=True)
class Entry:
    """One picture and its captions, as the file has them but with their accents composed."""

    id: int | str | None
    file_name: str | None
    captions: tuple[str, ...]
    split: str | None
    picture: Member | None = field(default=None, repr=False)  # if it is in the same archive


# An Entry's fields, for one line of a file. Several rows may speak of the same picture.
Row = tuple[int | str | None, str | None, Sequence[str], str | None]


class FormatError(CaptionerError):
    """A fault in an annotation file. `read_annotations` puts the file's name before it."""


def has_captions(entries: Iterable[Entry]) -> bool:
    return any(entry.captions for entry in entries)


def split_name(name: str | None) -> str | None:
    """The usual name of a split: `Validation` is `val`, and Karpathy's `restval` is `train`."""
    name = unicodedata.normalize("NFKC", name or "").strip().lower()
    return _SPLIT_NAMES.get(name, name) or None


def split_in(name: str) -> str | None:
    """The split that a name such as captions_val2017 speaks of."""
    splits = {split_name(word) for word in re.findall(r"[A-Za-z]+", name)}.intersection(SPLITS)
    return splits.pop() if len(splits) == 1 else None


def composed(texts: Sequence[str]) -> tuple[str, ...]:
    """An accent may be stored apart from its letter, as macOS likes to. It is the same text."""
    if all(map(str.isascii, texts)):
        return tuple(texts)
    return tuple(unicodedata.normalize("NFC", text) for text in texts)


def gather(rows: Iterable[Row]) -> list[Entry]:
    """One entry for each picture, in the order in which the pictures first appear."""
    pictures: dict[object, tuple[int | str | None, str | None, list[str], str | None]] = {}
    file_of_id: dict[str, str] = {}
    for number, (id_, file_name, captions, split) in enumerate(rows):
        split = split and split_name(split)
        if file_name and id_ is not None:
            other = file_of_id.setdefault(str(id_), file_name)
            if other != file_name and composed([other]) != composed([file_name]):
                raise FormatError(f"the id {id_} is given to both {other} and {file_name}")
        key = file_name or (number if id_ is None else str(id_))
        if isinstance(key, str) and not key.isascii():
            key = unicodedata.normalize("NFC", key)
        known = pictures.get(key)
        if known is None:
            pictures[key] = (id_, file_name, list(captions), split)
        elif split and split != known[3]:
            raise FormatError(f"picture {key} is in two splits, {known[3] or 'none'} and {split}")
        else:
            known[2].extend(captions)
    return [Entry(i, name, composed(texts), split) for i, name, texts, split in pictures.values()]


def select_split(entries: Sequence[Entry], name: str) -> list[Entry]:
    """The entries of one split."""
    wanted = split_name(name)
    selected = [entry for entry in entries if entry.split == wanted]
    if not selected:
        splits = ", ".join(sorted({entry.split for entry in entries if entry.split}))
        there_are = f"The splits are: {splits}." if splits else "The annotations have no splits."
        raise UsageError(f"There is no split {name!r}. {there_are}")
    return selected


def with_folder_splits(entries: list[Entry]) -> list[Entry]:
    """Subfolders are splits only if one is `train`: a lone folder named "test" means nothing."""
    folders = [(entry.file_name or "").rpartition("/")[0] for entry in entries]
    split_of = {
        folder: next((s for s in map(split_name, folder.split("/")[:2]) if s in SPLITS), None)
        for folder in set(folders)
    }
    if "train" not in split_of.values():
        return entries
    return [
        replace(entry, split=entry.split or split_of[folder])
        for entry, folder in zip(entries, folders, strict=True)
    ]
