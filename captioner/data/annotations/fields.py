"""What the keys of a JSON record, or the columns of a table, stand for."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from captioner.data.annotations.entries import FormatError

# Best first, compared without case, spaces or punctuation.
_FILE = ("filename", "imagename", "imagefilename", "imagefile", "imagepath", "image", "file")
_ID = ("imageid", "cocoid", "imgid")
_CAPTION = ("caption", "captions", "text", "sentences", "sentence", "comment", "raw")


@dataclass(frozen=True, slots=True)
class Fields:
    """The names, as the file spells them, under which each part of a row stands."""

    id: str | None
    file_name: str | None
    captions: tuple[str, ...]
    split: str | None


@lru_cache(maxsize=256)
def find_fields(names: tuple[str, ...]) -> Fields:
    spelt = {re.sub(r"[\W_]", "", name).lower(): name for name in names}

    def first(known: Iterable[str]) -> str | None:
        return next((spelt[name] for name in known if name in spelt), None)

    file_name, caption = first(_FILE), first(_CAPTION)
    if caption is None:
        raise FormatError(f"there is no 'caption' or 'text' among {', '.join(names)}")
    # Beside a file name, a bare "id" is as likely to number the captions as the pictures.
    id_ = first(_ID if file_name else (*_ID, "id"))
    return Fields(id_, file_name, (caption,), first(["split"]))
