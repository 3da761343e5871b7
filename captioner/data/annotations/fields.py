"""What the keys of a JSON record, or the columns of a table, stand for."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from captioner.data.picture_ids import is_picture_name

# Best first, compared without case, spaces or punctuation.
_FILE = (
    *("filename", "imagename", "imagefilename", "imagefile", "imagepath", "imgpath", "filepath"),
    *("image", "img", "file", "path", "picture", "photo"),
)
_ID = ("imageid", "cocoid", "imgid", "photoid")
_CAPTION = (
    *("caption", "captions", "text", "sentences", "sentence", "raw", "comment", "prediction"),
    *("references", "reference", "description", "alttext", "alt", "prompt", "title"),
)
# LAVIS writes coco_139, and pandas 139.0.
_WHOLE_NUMBER = re.compile(r"(?:coco_)?(0|[1-9][0-9]{0,17})(?:\.0)?")


@dataclass(frozen=True, slots=True)
class Fields:
    """The positions at which the parts of a row stand."""

    id: int | None
    file_name: int | None
    captions: tuple[int, ...]
    split: int | None = None
    folder: int | None = None  # Karpathy's filepath

    @property
    def names_pictures(self) -> bool:
        return self.id is not None or self.file_name is not None


@lru_cache(maxsize=256)
def find_fields(names: tuple[str, ...], picture_at: int | None = None) -> Fields:
    """`picture_at` is where a picture's name was seen, in case its heading is not a known one."""
    plain = [re.sub(r"[\W_]", "", name).lower() for name in names]

    def first(known: Iterable[str]) -> int | None:
        return next((plain.index(name) for name in known if name in plain), None)

    file_name = first(_FILE)
    captions = _caption_positions(plain)
    if file_name is None and picture_at not in captions:
        file_name = picture_at
    # Beside a file name, a bare "id" is as likely to number the captions as the pictures.
    id_ = first((*_ID, "id", "key", "name") if file_name is None else _ID)
    folder = first(["filepath"]) if "filename" in plain else None
    return Fields(None if id_ == file_name else id_, file_name, captions, first(["split"]), folder)


def picture_position(values: Sequence[object]) -> int | None:
    return next(
        (at for at, v in enumerate(values) if isinstance(v, str) and is_picture_name(v.strip())),
        None,
    )


def joined(folder: str | None, name: str | None) -> str | None:
    """A `filepath` is the folder of the `filename` beside it, unless it is the whole path."""
    if not (folder and name):
        return name
    return folder if is_picture_name(folder) else f"{folder.rstrip('/')}/{name}"


def picture_of(key: str) -> tuple[int | str | None, str | None]:
    """The id and the file name that a piece of text stands for: it is one or the other."""
    if number := _WHOLE_NUMBER.fullmatch(key):
        return int(number[1]), None
    return (None, key) if is_picture_name(key) else (key or None, None)


def _caption_positions(plain: list[str]) -> tuple[int, ...]:
    for known in _CAPTION:
        found = tuple(at for at, name in enumerate(plain) if name.rstrip("0123456789") == known)
        if found:
            # Beside a confidence, numbered captions are a model's runners-up, not references.
            return found[:1] if "confidence" in plain else found
    return ()
