"""COCO annotations and results, Karpathy's split files, and JSON Lines."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from captioner.data.annotations.entries import FormatError, Row
from captioner.data.annotations.fields import find_fields


# Typed, so that the bulk of a large file (tokens, URLs, sizes) is passed over without being built.
class _Sentence(msgspec.Struct, gc=False):
    raw: Any = None


class _Image(msgspec.Struct, gc=False):
    id: int | str | None = None
    cocoid: int | str | None = None
    imgid: int | str | None = None
    file_name: str | None = None
    filename: str | None = None
    filepath: str | None = None
    split: str | None = None
    sentences: list[_Sentence] = []


class _Annotation(msgspec.Struct, gc=False):
    image_id: int | str
    caption: Any = None


class _Document(msgspec.Struct):
    images: list[_Image] = []
    annotations: list[_Annotation] = []


def json_rows(text: str) -> Iterable[Row]:
    try:
        document = msgspec.json.decode(text, type=_Document | list[Any])
    except msgspec.DecodeError as error:
        raise FormatError(str(error)) from error
    if isinstance(document, list):
        return _record_rows(enumerate(document, 1), "item")
    return _document_rows(document)


def json_lines_rows(text: str) -> Iterable[Row]:
    return _record_rows(_lines(text), "line")


def _lines(text: str) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            try:
                yield number, msgspec.json.decode(line)
            except msgspec.DecodeError as error:
                raise FormatError(f"line {number}: {error}") from error


def _document_rows(document: _Document) -> Iterator[Row]:
    captions: dict[str, list[Any]] = {}
    for annotation in document.annotations:
        captions.setdefault(str(annotation.image_id), []).append(annotation.caption)
    for image in document.images:
        id_ = next((i for i in (image.cocoid, image.id, image.imgid) if i is not None), None)
        name = image.file_name or image.filename
        if name and image.filepath:
            name = f"{image.filepath}/{name}"
        texts = [sentence.raw for sentence in image.sentences] + captions.pop(str(id_), [])
        yield id_, name, _texts(texts, name if id_ is None else id_), image.split
    for annotation in document.annotations:  # those whose picture is not listed
        if unlisted := captions.pop(str(annotation.image_id), None):
            yield annotation.image_id, None, _texts(unlisted, annotation.image_id), None


def _record_rows(records: Iterable[tuple[int, Any]], unit: str) -> Iterator[Row]:
    for number, record in records:
        try:
            yield _record_row(record)
        except FormatError as error:
            raise FormatError(f"{unit} {number}: {error}") from None


def _record_row(record: Any) -> Row:
    if not isinstance(record, dict):
        raise FormatError(f"expected an object with a caption, not {_shown(record)}")
    fields = find_fields(tuple(record))
    id_, name, split = record.get(fields.id), record.get(fields.file_name), record.get(fields.split)
    if id_ is not None and type(id_) not in (int, str):
        raise FormatError(f"the id is {_shown(id_)}, not a whole number or text")
    if not isinstance(name, str | None) or not isinstance(split, str | None):
        raise FormatError("the file name and the split must be text")
    value = record[fields.captions[0]]
    texts = value if isinstance(value, list) else [value]
    return id_, name, _texts(texts, name if id_ is None else id_), split


def _texts(values: list[Any], picture: object) -> list[str]:
    for value in values:
        if not isinstance(value, str):
            raise FormatError(f"a caption of picture {picture} is {_shown(value)}, not text")
    return values


def _shown(value: object) -> str:
    return msgspec.json.encode(value).decode()[:60]
