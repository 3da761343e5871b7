"""What a file's name says: that it is a picture, and which of COCO's."""

import re
from urllib.parse import unquote

from captioner.data.folders import PICTURE_SUFFIXES, RAW_SUFFIXES

# 2014: COCO_val2014_000000000139.jpg. 2017: 000000000139.jpg. The leading zeros keep a camera's
# time stamp, such as 202401311200.jpg, from passing as an id.
_COCO_NAME = re.compile(r"(?:\A|[/\\])(?:COCO_[a-z]+20\d\d_)?(0000\d{8})\.[a-z]+\Z", re.I | re.A)
_LABEL_STUDIO = re.compile(r"/data/(?:upload/\d+/[0-9a-f]{8}-|local-files/\?d=)(.+)")


def uploaded_name(file_name: str) -> str | None:
    """What a picture was called before Label Studio took it in, if it did."""
    match = _LABEL_STUDIO.fullmatch(file_name)
    return unquote(match[1]) if match else None


def coco_id(file_name: str) -> int | None:
    """The id in one of COCO's own file names, which may have folders before it."""
    match = _COCO_NAME.search(file_name)
    return int(match[1]) if match else None


def is_raw_name(name: str) -> bool:
    return name[name.rfind(".") :].lower() in RAW_SUFFIXES


def is_picture_name(text: str) -> bool:
    """Whether a cell or a key is a picture's file name, and so neither an id nor a caption."""
    return text[text.rfind(".") :].lower() in PICTURE_SUFFIXES
