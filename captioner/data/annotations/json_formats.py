"""COCO annotations and results, Karpathy's split files, captions by id, and JSON Lines."""

import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import msgspec

from captioner.data.annotations.entries import SPLITS, FormatError, Row, split_name
from captioner.data.annotations.fields import find_fields, joined, picture_of, picture_position
from captioner.data.annotations.reading import ReadOptions
from captioner.data.annotations.records import Records, as_id, dig, list_rows, shown

_Id = int | float | str
_LISTS_OF_RECORDS = ("images", "annotations", "captions", "results", "predictions", "data")
_FIRST_ANNOTATION = re.compile(r'"annotations"\s*:\s*\[\s*(?=\{)')


# Typed, so that the bulk of a large file (tokens, URLs, sizes) is passed over without being built.
class _KarpathySentence(msgspec.Struct, gc=False):
    raw: Any


class _CocoImage(msgspec.Struct, gc=False):
    id: _Id | None = None
    cocoid: _Id | None = None
    imgid: _Id | None = None
    file_name: str | None = None
    filename: str | None = None
    filepath: str | None = None
    split: str | None = None
    sentences: tuple[_KarpathySentence | str, ...] = ()


class _CocoAnnotation(msgspec.Struct, gc=False):
    image_id: _Id
    caption: Any
    is_rejected: bool = False
    is_precanned: bool = False


class _CocoDocument(msgspec.Struct):
    images: list[_CocoImage] = []
    annotations: list[_CocoAnnotation] = []

    @property
    def has_captions(self) -> bool:
        return bool(self.annotations) or any(image.sentences for image in self.images)


def json_rows(text: str, reading: ReadOptions) -> Iterable[Row]:
    is_usual = reading.role == "references" and not (reading.caption_key or reading.image_key)
    try:
        document = msgspec.json.decode(
            text, type=_CocoDocument | list[Any] if is_usual else list[Any]
        )
    except msgspec.DecodeError:
        pass  # one of the rarer shapes, or a fault, for which `json` can name the line
    else:
        if isinstance(document, list):
            return list_rows(document, "item", reading)
        if document.has_captions and not (document.annotations and _says_more(text, document)):
            reading.caption_fields["caption" if document.annotations else "sentences"] = None
            reading.picture_fields["images" if document.images else "image_id"] = None
            return _document_rows(document, reading)
    try:
        value = json.loads(text, object_pairs_hook=_without_doubles)
    except json.JSONDecodeError as error:
        if error.msg == "Extra data" and "\n" not in text[: error.pos].strip():
            return json_lines_rows(text, reading)
        raise _not_json(error, error.lineno) from error
    return _parsed_rows(value, reading)


def json_records(text: str) -> list[Any]:
    """The items of one list, or of JSON Lines, as they are."""
    if not text.lstrip().startswith("["):
        return [record for _, record in _lines(text)]
    records: list[Any] = _parsed(text)
    return records


def json_lines_rows(text: str, reading: ReadOptions) -> Iterable[Row]:
    sample = [record for _, record in _lines(text)] if reading.has_keys else []
    return Records(reading, sample).rows(_lines(text), "line")


def value_rows(value: Any, reading: ReadOptions) -> Iterable[Row]:
    """What a program holds in memory: also tuples, numpy's arrays, and keys that are not text."""

    def parsed(item: Any) -> Any:
        item = item.tolist() if hasattr(item, "tolist") else item
        if isinstance(item, Mapping):
            return {str(key): parsed(inner) for key, inner in item.items()}
        if isinstance(item, list | tuple | Iterator):
            return list(map(parsed, item))
        return os.fspath(item) if isinstance(item, os.PathLike) else item

    return _parsed_rows(parsed(value), reading)


def sidecar_captions(text: str, reading: ReadOptions) -> list[str]:
    """The captions in one picture's own JSON file."""
    value = json.loads(text)
    row = Records(replace(reading, image_key=None), [value]).row(value, "in it")
    reading.picture_fields.clear()  # its name says which picture it is for
    return list(row[2])


def _says_more(text: str, document: _CocoDocument) -> bool:
    """Whether the annotations have fields that matter beside those of COCO's own."""
    with suppress(ValueError):
        if start := _FIRST_ANNOTATION.search(text):
            keys = tuple(json.JSONDecoder().raw_decode(text, start.end())[0])
            fields = find_fields(keys)
            is_usual = bool(document.images) or set(keys) <= {"id", "image_id", "caption"}
            return not is_usual or [keys[at] for at in fields.captions] != ["caption"]
    return False


def _parsed_rows(value: Any, reading: ReadOptions) -> Iterable[Row]:
    if isinstance(value, dict):
        return _object_rows(value, reading)
    if isinstance(value, list):
        return list_rows(value, "item", reading)
    raise FormatError(f"expected a list or an object, not {shown(value)}")


def _lines(text: str) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(text.split("\n"), 1):
        # A byte-order mark starts a line where two files were joined.
        if line := line.lstrip("\ufeff").rstrip():
            yield number, _parsed(line, number)


def _parsed(text: str, first_line: int = 1) -> Any:
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:
        try:  # Python writes NaN and half characters, which JSON itself does not allow
            return json.loads(text)
        except json.JSONDecodeError as error:
            raise _not_json(error, first_line + error.lineno - 1) from error


def _not_json(error: json.JSONDecodeError, line: int) -> FormatError:
    return FormatError(f"line {line}, column {error.colno}: not valid JSON ({error.msg})")


def _without_doubles(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise FormatError(f"the key {key!r} is given more than once")
    return value


def _document_rows(document: _CocoDocument, reading: ReadOptions) -> Iterator[Row]:
    checked = Records(reading).texts
    captions: dict[int | str | None, list[Any]] = defaultdict(list)
    for annotation in document.annotations:
        if annotation.is_rejected or annotation.is_precanned:
            reading.left_out["is_rejected" if annotation.is_rejected else "is_precanned"] += 1
        else:
            captions[as_id(annotation.image_id)].append(annotation.caption)
    for image in document.images:
        id_ = as_id(next((i for i in (image.cocoid, image.id, image.imgid) if i is not None), None))
        name = joined(image.filepath, image.file_name or image.filename)
        texts = [s if isinstance(s, str) else s.raw for s in image.sentences]
        texts += captions.pop(id_, ())
        yield id_, name, checked(texts, name if id_ is None else id_), image.split
    for id_, texts in captions.items():  # their pictures are not listed
        yield id_, None, checked(texts, id_), None


def _object_rows(value: dict[str, Any], reading: ReadOptions) -> Iterator[Row]:
    if _is_one_record(value, reading):
        yield Records(reading, [value]).row(value)  # JSON Lines of one line
    elif all(value.get(key) and _is_records(value[key]) for key in ("images", "annotations")):
        yield from _coco_rows(value["images"], value["annotations"], reading)
    elif splits := [key for key in value if split_name(key) in SPLITS and _is_records(value[key])]:
        for split in splits:
            rows = list_rows(value[split], f"{split}, item", reading)
            yield from ((id_, name, texts, split) for id_, name, texts, _ in rows)
    elif lists := _lists_of_records(value, reading):
        filled = [key for key in lists if value[key]]
        if len(filled) > 1 or not all(isinstance(value[key], list | dict) for key in filled):
            raise FormatError(
                f"expected one list of objects under {' or '.join(filled)}. "
                "Say where the captions are with --caption-key, as LIST.KEY"
            )
        for key in filled:
            inner = value[key]
            if key == "images" and _is_records(inner):  # here, a bare id is the picture's
                inner = [x | {"cocoid": x["id"]} if _has_bare_id(x) else x for x in inner]
            with reading.inside(key):
                if isinstance(inner, dict):
                    yield from _object_rows(inner, reading)
                else:
                    yield from list_rows(inner, f"{key}, item", reading)
    else:
        yield from _keyed_rows(value, reading)


def _is_one_record(value: dict[str, Any], reading: ReadOptions) -> bool:
    if len(value) > 100:  # captions by picture
        return False
    if reading.image_key and len(found := dig(value, reading.image_key)) == 1:
        return not isinstance(found[0], list | dict)
    fields = find_fields(tuple(value), None, reading.role, reading.caption_key)
    if fields.picture is None:
        return False
    if isinstance(list(value.values())[fields.picture], list | dict):
        return "messages" in value or "conversations" in value
    if any(_names_pictures(items, reading) for items in value.values()):
        return False  # its own name and description are those of the whole set
    return bool(fields.captions or dig(value, reading.caption_key or "."))


def _lists_of_records(value: dict[str, Any], reading: ReadOptions) -> list[str]:
    """The keys under which the records may be, in an object that is not captions by picture."""
    head, dot, _ = (reading.caption_key or "").partition(".")
    if dot and isinstance(value.get(head), list | dict):
        return [head]
    if known := [key for key in value if key.lower() in _LISTS_OF_RECORDS]:
        return known
    if len(value) > 100:
        return []
    return [x for x in value if picture_of(x) == (x, None) and _names_pictures(value[x], reading)]


def _names_pictures(items: Any, reading: ReadOptions) -> bool:
    if not (items and _is_records(items)):
        return False
    has_key = bool(dig(items[0], reading.image_key or "."))
    return has_key or picture_position(list(items[0].values())) is not None


def _keyed_rows(value: dict[str, Any], reading: ReadOptions) -> Iterator[Row]:
    """Captions by picture. Under a number, a record may name its file too."""
    sample = [x[0] if isinstance(x, list) and x else x for x in value.values()]
    records = Records(reading, sample)
    for key, captions in value.items():
        id_, name, texts, split = records.row(captions, key)
        if not (reading.image_key and (name or id_ is not None)):
            own, (id_, name) = name, picture_of(key)
            name = own if isinstance(id_, int) else name
        yield id_, name, texts, split


def _coco_rows(images: list[Any], annotations: list[Any], reading: ReadOptions) -> Iterator[Row]:
    """COCO's layout, with captions or names under other keys than its own."""
    with reading.inside("annotations"), reading.inside("images"):
        image_key = reading.image_key
        of_captions = replace(reading, image_key="image_id", keys_may_be_absent=True)
        reading.keys_in(lambda key: dig(annotations, key) or dig(images, key), annotations[0])
        rows = list(list_rows(annotations, "annotations, item", of_captions))
    if image_key and dig(images, image_key):
        images = [x | {"file_name": next(iter(dig(x, image_key)), None)} for x in images]
    captions = [{"image_id": name or id_, "caption": texts} for id_, name, texts, _ in rows]
    try:
        document = msgspec.convert({"images": images, "annotations": captions}, _CocoDocument)
    except msgspec.ValidationError as error:
        raise FormatError(f"not COCO's caption format: {error}") from error
    return _document_rows(document, reading)


def _has_bare_id(image: dict[str, Any]) -> bool:
    return "id" in image and "cocoid" not in image


def _is_records(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)
