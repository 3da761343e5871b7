"""What the keys of a JSON record, or the columns of a table, stand for."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from captioner.data.annotations.entries import FormatError
from captioner.data.annotations.reading import ReadOptions, Role
from captioner.data.picture_ids import is_picture_name

# Names are compared without case, spaces or punctuation. These are best first.
_FILE = (
    *("filename", "imagename", "imagefilename", "imagefile", "imagepath", "imgpath", "filepath"),
    *("image", "img", "file", "path", "picture", "photo", "images"),
)
_ID = ("imageid", "cocoid", "imgid", "photoid", "imagekey")
_FLAGS = ("isrejected", "isprecanned")  # VizWiz's spam, and its stock sentence for a bad photo

_WORDS = "(captions?|texts?|sentences?)"
_TRUTH = f"(references?|refs?|groundtruths?|gts?|truth|gold){_WORDS}?|(true|human){_WORDS}"
_PREDICTION = (
    f"(preds?|predicted|generated|generations?|hyps?|hypothes[ie]s|candidates?){_WORDS}?"
    "|.*prediction.*|model(output|caption)"
)
_PLAIN = f"{_WORDS}|raw|captionstr|txt|answer|response|output|completion|conversations?|messages"
_QUALIFIED = ".+captions?|caption.+"  # such as blip_caption
_DESCRIPTION = "comment|description|alttext|alt|en"
# The first pattern that fits any name decides. Two names that fit it could both be meant.
_CAPTIONS = {
    "references": (_TRUTH, _PLAIN, _DESCRIPTION, "target", _QUALIFIED, _PREDICTION),
    "results": (_PREDICTION, f"{_PLAIN}|{_QUALIFIED}", _DESCRIPTION, _TRUTH, "target"),
}
_LAST_RESORTS = ("prompt", "title")
_ABOUT_A_CAPTION = re.compile(
    r".*(ids?|index|number|num|no|count|len|length|scores?|confidence|probs?|time|date|model|source"
    r"|type|lang|language|author|writer|tokens|tokenized.*|embeddings?)|(num|n|has)captions?"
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
    flags: tuple[int, ...] = ()  # a caption with any of these set is left out
    rivals: tuple[int, ...] = ()  # fields of which only the user can say which is meant

    @property
    def picture(self) -> int | None:
        return self.id if self.file_name is None else self.file_name

    @property
    def names_pictures(self) -> bool:
        return self.id is not None or self.file_name is not None


def plain_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def position_of(key: str | None, names: Sequence[str]) -> int | None:
    if key is None or key in names:
        return None if key is None else names.index(key)
    return next((at for at, x in enumerate(names) if plain_name(x) == plain_name(key)), None)


@lru_cache(maxsize=256)
def find_fields(
    names: tuple[str, ...],
    picture_at: int | None = None,
    role: Role = "references",
    caption_key: str | None = None,
    image_key: str | None = None,
) -> Fields:
    """`picture_at` is where a picture's name was seen, in case its heading is not a known one."""
    plain = list(map(plain_name, names))

    def first(known: Iterable[str]) -> int | None:
        return next((plain.index(name) for name in known if name in plain), None)

    captions, rivals = _caption_positions(plain, role)
    if (at := position_of(caption_key, names)) is not None:
        captions, rivals = (at,), ()
    elif caption_key and (numbered := _fitting(plain, re.escape(plain_name(caption_key)))):
        captions, rivals = numbered, ()
    flags = tuple(at for at, name in enumerate(plain) if name in _FLAGS)
    if (at := position_of(image_key, names)) is not None:  # an id or a name, as its value shows
        return Fields(at, None, captions, first(["split"]), None, flags, rivals)
    file_name = first(_FILE)
    if file_name is None and picture_at not in captions:
        file_name = picture_at
    # Beside a file name, a bare "id" is as likely to number the captions as the pictures.
    id_ = first((*_ID, "id", "key", "name", "imageurl", "url") if file_name is None else _ID)
    id_ = None if id_ == file_name else id_
    folder = first(["filepath"]) if "filename" in plain else None
    return Fields(id_, file_name, captions, first(["split"]), folder, flags, rivals)


def take(
    fields: Fields, names: Sequence[str], values: Sequence[object], reading: ReadOptions
) -> None:
    """Note the fields as read, unless others could be meant. `values` are one row's."""
    if fields.rivals:
        raise _could_be("caption", [names[at] for at in fields.rivals], "--caption-key")
    if fields.file_name is not None and plain_name(names[fields.file_name]) not in _FILE:
        files = [x for x, value in zip(names, values, strict=False) if _is_local_picture(value)]
        if len(files) > 1:
            raise _could_be("picture", files, "--image-key")
    reading.caption_fields |= dict.fromkeys(names[at] for at in fields.captions)
    if fields.picture is not None:
        reading.picture_fields[names[fields.picture]] = None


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


def _is_local_picture(value: object) -> bool:
    return isinstance(value, str) and is_picture_name(value) and "://" not in value


def _could_be(what: str, names: list[str], option: str) -> FormatError:
    return FormatError(f"the {what} could be {' or '.join(map(repr, names))}. Choose with {option}")


def _fitting(plain: list[str], pattern: str) -> tuple[int, ...]:
    return tuple(at for at, x in enumerate(plain) if re.fullmatch(rf"(?:{pattern})\d*", x))


def _caption_positions(plain: list[str], role: Role) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The captions' fields, and the rivals if they are of more than one name."""
    stems = [name.rstrip("0123456789") for name in plain]
    stems = ["" if _ABOUT_A_CAPTION.fullmatch(stem) else stem for stem in stems]
    if sum(map(bool, plain)) == 1 and not re.fullmatch(
        f"{_PLAIN}|{_TRUTH}|{_PREDICTION}", max(stems)
    ):
        stems = ["" if "caption" in stem else stem for stem in stems]  # a title: "My captions"
    own, other = (_PREDICTION, _TRUTH) if role == "results" else (_TRUTH, _PREDICTION)
    for pattern in (*_CAPTIONS[role], *_LAST_RESORTS):
        found = _fitting(stems, pattern)
        if pattern not in (own, other):  # gt_caption is the truth before it is a caption
            found = tuple(at for at in found if at not in _fitting(stems, other))
        if found:
            kinds = {stems[at]: at for at in reversed(found)}
            rivals = tuple(sorted(kinds.values())) if len(kinds) > 1 else ()
            # Beside a confidence, numbered captions are a model's runners-up, not references.
            return (found[:1] if "confidence" in plain else found), rivals
    return (), ()
