"""COCO's instances files: the objects in each picture, with their boxes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from captioner.data.annotations import Entry
from captioner.errors import CaptionerError
from captioner.scoring.coco_objects import class_named
from captioner.scoring.pairing import Pictures, label
from captioner.scoring.wording import listed


@dataclass(frozen=True, slots=True)
class Instance:
    name: str  # as `coco_objects.mentions` gives it
    bbox: tuple[float, float, float, float]  # left, top, width and height, in pixels
    is_crowd: bool


@dataclass(frozen=True, slots=True)
class PictureObjects:
    id: int | str
    file_name: str | None
    width: float
    height: float
    objects: tuple[Instance, ...]


class _Image(msgspec.Struct):
    id: int | str
    width: float
    height: float
    file_name: str | None = None


class _Category(msgspec.Struct):
    id: int | str
    name: str


class _Annotation(msgspec.Struct):
    image_id: int | str
    category_id: int | str
    bbox: tuple[float, float, float, float]
    iscrowd: int | bool = 0


class _File(msgspec.Struct):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation]


def read_instances(path: Path) -> list[PictureObjects]:
    """Every picture in the file. Objects of other than COCO's 80 classes are left out."""
    try:
        file = msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=_File, strict=False)
    except OSError as error:
        raise CaptionerError(f"{path}: {error.strerror}") from error
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise CaptionerError(f"{path} is not a COCO instances file: {error}") from error
    names = {str(category.id): class_named(category.name) for category in file.categories}
    if not any(names.values()):
        raise CaptionerError(f"{path} has none of COCO's classes.")
    objects = defaultdict(list)
    for each in file.annotations:
        if str(each.category_id) not in names:
            raise CaptionerError(f"{path} does not list the category {each.category_id}.")
        if name := names[str(each.category_id)]:
            objects[str(each.image_id)].append(Instance(name, each.bbox, bool(each.iscrowd)))
    return [
        PictureObjects(x.id, x.file_name, x.width, x.height, tuple(objects[str(x.id)]))
        for x in file.images
    ]


def objects_of(
    pictures: Sequence[Entry], instances: Sequence[PictureObjects]
) -> list[PictureObjects]:
    """The objects of each picture, found by id or file name."""
    known = Pictures([Entry(each.id, each.file_name, (), None) for each in instances])
    found = [known.find(picture) for picture in pictures]
    if missing := [label(pictures[at], at) for at, places in enumerate(found) if len(places) != 1]:
        raise CaptionerError(f"The instances file does not have {listed(missing, 'picture')}.")
    return [instances[place] for [place] in found]
