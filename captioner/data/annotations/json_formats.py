"""COCO annotations and results, Karpathy's split files, captions by id, and JSON Lines."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from captioner.data.annotations.entries import SPLITS, FormatError, Row, split_name
from captioner.data.annotations.fields import find_fields, joined, picture_of, picture_position

_Id = int | float | str
_LISTS_OF_RECORDS = ("images", "annotations", "captions", "results", "predictions", "data")


# Typed, so that the bulk of a large file (tokens, URLs, sizes) is passed over without being built.
class _Sentence(msgspec.Struct, gc=False):
    raw: Any


class _Image(msgspec.Struct, gc=False):
    id: _Id | None = None
    cocoid: _Id | None = None
    imgid: _Id | None = None
    file_name: str | None = None
    filename: str | None = None
    filepath: str | None = None
    split: str | None = None
    sentences: tuple[_Sentence | str, ...] = ()


class _Annotation(msgspec.Struct, gc=False):
    image_id: _Id
    caption: Any


class _Document(msgspec.Struct):
    images: list[_Image]
    annotations: list[_Annotation] = []

    @property
    def has_captions(self) -> bool:
        return bool(self.annotations) or any(image.sentences for image in self.images)


def json_rows(text: str) -> Iterable[Row]:
    try:
        document = msgspec.json.decode(text, type=_Document | list[Any])
    except msgspec.DecodeError:
        pass  # one of the rarer shapes, or a fault, for which `json` can name the line
    else:
        if isinstance(document, list):
            return _record_rows(enumerate(document, 1), "item")
        if document.has_captions:
            return _document_rows(document)
    try:
        value = json.loads(text, object_pairs_hook=_without_doubles)
    except json.JSONDecodeError as error:
        if error.msg == "Extra data" and "\n" not in text[: error.pos].strip():
            return json_lines_rows(text)
        raise _not_json(error, error.lineno) from error
    if isinstance(value, dict):
        return _object_rows(value)
    if isinstance(value, list):
        return _record_rows(enumerate(value, 1), "item")
    raise FormatError(f"expected a list or an object, not {_shown(value)}")


def json_lines_rows(text: str) -> Iterable[Row]:
    return _record_rows(_lines(text), "line")


def _lines(text: str) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(text.split("\n"), 1):
        # A byte-order mark starts a line where two files were joined.
        if line := line.lstrip("\ufeff").rstrip():
            try:
                yield number, msgspec.json.decode(line)
            except msgspec.DecodeError:
                try:  # Python writes NaN and half characters, which JSON itself does not allow
                    yield number, json.loads(line)
                except json.JSONDecodeError as error:
                    raise _not_json(error, number) from error


def _not_json(error: json.JSONDecodeError, line: int) -> FormatError:
    return FormatError(f"line {line}, column {error.colno}: not valid JSON ({error.msg})")


def _without_doubles(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise FormatError(f"the key {key!r} is given more than once")
    return value


def _document_rows(document: _Document) -> Iterator[Row]:
    captions: dict[int | str | None, list[Any]] = defaultdict(list)
    for annotation in document.annotations:
        captions[_id(annotation.image_id)].append(annotation.caption)
    for image in document.images:
        id_ = _id(next((i for i in (image.cocoid, image.id, image.imgid) if i is not None), None))
        name = joined(image.filepath, image.file_name or image.filename)
        texts = [s if isinstance(s, str) else s.raw for s in image.sentences]
        texts += captions.pop(id_, ())
        yield id_, name, _texts(texts, name if id_ is None else id_), image.split
    for id_, texts in captions.items():  # their pictures are not listed
        yield id_, None, _texts(texts, id_), None


def _object_rows(value: dict[str, Any]) -> Iterator[Row]:
    fields = find_fields(tuple(value))
    if fields.captions and fields.names_pictures:
        yield _record_row(value)  # JSON Lines of one line
    elif value.get("images") and value.get("annotations"):
        try:
            yield from _document_rows(msgspec.convert(value, _Document))
        except msgspec.ValidationError as error:
            raise FormatError(f"not COCO's caption format: {error}") from error
    elif splits := [key for key in value if split_name(key) in SPLITS and _is_records(value[key])]:
        for split in splits:
            rows = _record_rows(enumerate(value[split], 1), f"{split}, item")
            yield from ((id_, name, texts, split) for id_, name, texts, _ in rows)
    elif lists := [key for key in value if key.lower() in _LISTS_OF_RECORDS]:
        filled = [key for key in lists if value[key]]
        if len(filled) > 1 or not all(_is_records(value[key]) for key in filled):
            raise FormatError(f"expected one list of objects under {' or '.join(filled)}")
        for key in filled:
            yield from _record_rows(enumerate(value[key], 1), f"{key}, item")
    else:
        for key, captions in value.items():
            yield *picture_of(key), _texts([captions], key), None


def _is_records(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _record_rows(records: Iterable[tuple[int, Any]], unit: str) -> Iterator[Row]:
    first_is_named = None
    for number, record in records:
        try:
            row = _record_row(record)
            is_named = row[0] is not None or row[1] is not None
            if first_is_named is None:
                first_is_named = is_named
            elif is_named != first_is_named:
                raise FormatError("some captions name their picture and some do not")
        except FormatError as error:
            raise FormatError(f"{unit} {number}: {error}") from None
        yield row


def _record_row(record: Any) -> Row:
    if isinstance(record, str):
        return None, None, _texts([record], None), None
    if not isinstance(record, dict):
        raise FormatError(f"expected an object with a caption, not {_shown(record)}")
    keys, values = tuple(record), list(record.values())
    fields = find_fields(keys)
    if fields.file_name is None and len(keys) > 1 + (fields.id is not None):
        fields = find_fields(keys, picture_position(values))
    if not fields.captions:
        raise FormatError(f"there is no 'caption' or 'text' among the keys {', '.join(keys)}")
    id_ = None if fields.id is None else _id(values[fields.id])
    name = None if fields.file_name is None else values[fields.file_name]
    split = None if fields.split is None else values[fields.split]
    folder = None if fields.folder is None else values[fields.folder]
    if name is None and isinstance(id_, str):
        id_, name = picture_of(id_)
    elif type(name) is int and id_ is None:
        id_, name = name, None
    for value in (name, split, folder):
        if value is not None and not isinstance(value, str):
            raise FormatError(f"a file name or a split is {_shown(value)}, not text")
    captions = [values[at] for at in fields.captions]
    return id_, joined(folder, name) or None, _texts(captions, name if id_ is None else id_), split


def _id(value: object) -> int | str | None:
    if type(value) is int or value is None:
        return value
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if not isinstance(value, str):
        raise FormatError(f"an id is {_shown(value)}, not a whole number or text")
    id_, file_name = picture_of(value)
    return file_name or id_


def _texts(values: list[Any], picture: object) -> list[str]:
    """The captions in `values`: each is text, an object with a caption, or a list of those."""
    texts = []
    for value in values:
        if isinstance(value, str):
            if not value.isascii() and value.encode(errors="replace").decode() != value:
                raise FormatError(f"{_caption_of(picture)} holds half a character (a surrogate)")
            texts.append(value)
        elif isinstance(value, list):
            texts += _texts(value, picture)
        elif isinstance(value, dict) and (positions := find_fields(tuple(value)).captions):
            inner = list(value.values())
            texts += _texts([inner[at] for at in positions], picture)
        else:
            raise FormatError(f"{_caption_of(picture)} is {_shown(value)}, not text")
    return texts


def _caption_of(picture: object) -> str:
    return "the caption" if picture is None else f"a caption of picture {picture}"


def _shown(value: object) -> str:
    return json.dumps(value)[:60]
