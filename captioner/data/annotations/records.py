"""Records, from JSON or Parquet: objects that each hold a picture's name and its captions."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from captioner.data.annotations.entries import FormatError, Row
from captioner.data.annotations.fields import (
    Fields,
    find_fields,
    joined,
    picture_of,
    picture_position,
    position_of,
    take,
)
from captioner.data.annotations.reading import ReadOptions
from captioner.data.annotations.texts import listed_captions

_ANSWERERS = ("gpt", "assistant", "model")


class Records:
    """Reads the records of one file. `sample` shows which of the user's keys it has."""

    def __init__(self, reading: ReadOptions, sample: Sequence[Any] = ()) -> None:
        self._reading = reading
        self._fields: dict[tuple[object, ...], Fields] = {}
        objects = [x for x in sample if isinstance(x, dict)] if reading.has_keys else []
        self._keys: tuple[str | None, str | None] = None, None
        if objects:
            self._keys = reading.keys_in(
                lambda key: any(dig(record, key) for record in objects), key_paths(objects[0])
            )

    def rows(self, records: Iterable[tuple[int, Any]], unit: str) -> Iterator[Row]:
        first_is_named = None
        for number, record in records:
            try:
                row = self.row(record)
                is_named = row[0] is not None or row[1] is not None
                if first_is_named is None:
                    first_is_named = is_named
                elif is_named != first_is_named:
                    raise FormatError("some captions name their picture and some do not")
            except FormatError as error:
                raise FormatError(f"{unit} {number}: {error}") from None
            yield row

    def row(self, record: Any, picture: object = None) -> Row:
        """`picture` is what messages call it, if the record need not name it."""
        if not isinstance(record, dict):
            return self._bare_row(record, picture)
        if self._keys != (None, None):
            record = self._with_keys(record)
        if "data" in record and _is_task(record) and not self._keys[0]:
            record = self._flat_task(record)
        values = list(record.values())
        fields = self._fields.get(tuple(record)) or self._fields_of(record, values, picture)
        id_ = None if fields.id is None else as_id(values[fields.id])
        name: Any = None if fields.file_name is None else values[fields.file_name]
        split = None if fields.split is None else values[fields.split]
        folder = None if fields.folder is None else values[fields.folder]
        if type(name) is not str:
            if isinstance(name, list) and len(name) == 1:
                [name] = name
            if isinstance(name, dict):  # such as Hugging Face's, with the bytes and the path
                inner = list(name.values())
                name = name if (at := picture_position(inner)) is None else inner[at]
            if name is None and isinstance(id_, str):
                id_, name = picture_of(id_)
            elif type(name) is int and id_ is None:
                id_, name = name, None
        for value in (name, split, folder):
            if value is not None and not isinstance(value, str):
                raise FormatError(
                    f"a file name or a split is {shown(value)}, not text. See --image-key"
                )
        captions = [values[at] for at in fields.captions]
        for at in fields.flags:
            if values[at] and captions:
                self._reading.left_out[list(record)[at]] += 1
                captions = []
        texts = self.texts(captions, picture or (name if id_ is None else id_))
        return id_, joined(folder, name) or None, texts, split

    def texts(self, values: list[Any], picture: object) -> list[str]:
        """The captions in `values`: each is text, an object with a caption, or a list of those."""
        texts = []
        for value in values:
            if isinstance(value, str):
                if not value.isascii() and value.encode(errors="replace").decode() != value:
                    raise FormatError(
                        f"{_caption_of(picture)} holds half a character (a surrogate)"
                    )
                if value.endswith("]"):
                    texts += listed_captions(value)
                else:
                    texts.append(value)
            elif isinstance(value, list):
                texts += self.texts(_first_answer(value) if _is_chat(value) else value, picture)
            elif isinstance(value, dict) and (inner := self._inner_captions(value)) is not None:
                texts += self.texts(inner, picture)
            else:
                raise FormatError(f"{_caption_of(picture)} is {shown(value)}, not text")
        return texts

    def _fields_of(self, record: dict[str, Any], values: list[Any], picture: object) -> Fields:
        keys = tuple(record)
        reading = self._reading
        fields = find_fields(keys, None, reading.role, *self._keys)
        if fields.file_name is None:
            fields = find_fields(keys, picture_position(values), reading.role, *self._keys)
        if not fields.captions:
            raise FormatError(
                f"there is no 'caption' or 'text' among the keys {', '.join(key_paths(record))}. "
                "Name the caption's with --caption-key"
            )
        is_named = fields.names_pictures or picture is not None
        if not is_named and (nested := _nested_pictures(record)):
            raise FormatError(f"name the picture's key with --image-key, such as {nested[0]}")
        take(fields, keys, values, reading)
        self._fields[keys] = fields
        return fields

    def _inner_captions(self, value: dict[str, Any]) -> list[Any] | None:
        keys, inner = tuple(value), list(value.values())
        fields = find_fields(keys, None, self._reading.role)
        if fields.rivals:
            take(fields, keys, inner, self._reading)
        if flag := next((keys[at] for at in fields.flags if inner[at]), None):
            self._reading.left_out[flag] += 1
            return []
        if fields.captions:
            return [inner[at] for at in fields.captions]
        return _joined_tokens(value["tokens"]) if "tokens" in value else None

    def _bare_row(self, record: Any, picture: object) -> Row:
        """A caption, a list of captions, or such a list that starts with its picture."""
        if picture is not None:
            items = record if isinstance(record, list) else [record]
            if key := self._keys[0]:
                items = [dig(x, key) if isinstance(x, dict) else x for x in items]
            return None, None, self.texts([items], picture), None
        if not isinstance(record, str | list):
            raise FormatError(f"expected an object with a caption, not {shown(record)}")
        first = record[0] if isinstance(record, list) and len(record) > 1 else None
        if type(first) is int or picture_position([first]) is not None:
            return *picture_of(str(first)), self.texts([record[1:]], first), None
        return None, None, self.texts([record], None), None

    def _with_keys(self, record: dict[str, Any]) -> dict[str, Any]:
        """The record with the values of the user's keys, however deep, at its top."""
        caption_key, image_key = self._keys
        record = dict(record)
        if caption_key:
            found = dig(record, caption_key)
            is_tokens = caption_key.endswith("tokens")
            record[caption_key] = _joined_tokens(found) if is_tokens else found
        if image_key:
            found = dig(record, image_key)
            found = found[0] if len(found) == 1 and isinstance(found[0], list) else found
            if len(found) != 1:
                raise FormatError(f"{image_key!r} has {len(found)} values, not one")
            record[image_key] = found[0]
        return record

    def _flat_task(self, task: dict[str, Any]) -> dict[str, Any]:
        """A task of Label Studio's: people's work is the truth, and a model's the prediction."""
        is_predicted = self._reading.role == "results" and task.get("predictions")
        works = task.get("predictions" if is_predicted else "annotations") or []
        done = [work for work in works if isinstance(work, dict) and not work.get("was_cancelled")]
        # A text with a place is a region's, not the picture's.
        parts = [x for x in dig(done, "result.value") if isinstance(x, dict) and "x" not in x]
        pictures = {key: dig(task, key)[0] for key in _nested_pictures({"data": task["data"]})}
        if image_key := self._keys[1]:
            pictures = {image_key: task[image_key]}
        name = "prediction" if is_predicted else "text"
        return (pictures or {"id": task.get("id")}) | {name: dig(parts, "text")}


def list_rows(records: list[Any], unit: str, reading: ReadOptions) -> Iterator[Row]:
    return Records(reading, records).rows(enumerate(records, 1), unit)


def dig(value: Any, key: str) -> list[Any]:
    """The values under a key such as `en.caption`: in a list every item's, or one by number."""
    if not key or value is None:
        return [] if value is None else [value]
    head, _, rest = key.partition(".")
    if isinstance(value, list):
        if head.removeprefix("-").isdecimal():
            return dig(value[int(head)], rest) if -len(value) <= int(head) < len(value) else []
        return [found for item in value for found in dig(item, key)]
    if not isinstance(value, dict):
        return []
    if key in value:
        return dig(value[key], "")
    if head in value:
        return dig(value[head], rest)
    at = position_of(head, list(value))
    return [] if at is None else dig(list(value.values())[at], rest)


def key_paths(record: dict[str, Any], depth: int = 4) -> list[str]:
    """A record's keys, the nested ones as `dig` takes them."""
    paths = []
    for key, value in list(record.items())[:40]:
        value = value[0] if isinstance(value, list) and value else value
        inner = key_paths(value, depth - 1) if isinstance(value, dict) and depth else []
        paths += [f"{key}.{path}" for path in inner] or [key]
    return paths[:40]


def as_id(value: object) -> int | str | None:
    if type(value) is int or value is None:
        return value
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if not isinstance(value, str):
        raise FormatError(f"an id is {shown(value)}, not a whole number or text")
    id_, file_name = picture_of(value)
    return file_name or id_


def shown(value: object) -> str:
    return json.dumps(value, default=lambda other: type(other).__name__)[:60]


def _nested_pictures(record: dict[str, Any]) -> list[str]:
    paths = (path for path in key_paths(record) if "." in path)
    return [path for path in paths if picture_position(dig(record, path)[:1]) is not None]


def _is_task(record: dict[str, Any]) -> bool:
    has_work = any(isinstance(record.get(key), list) for key in ("annotations", "predictions"))
    return has_work and isinstance(record["data"], dict)


def _is_chat(turns: list[Any]) -> bool:
    first = turns[0] if turns and isinstance(turns[0], dict) else {}
    return first.keys() >= {"from", "value"} or first.keys() >= {"role", "content"}


def _first_answer(turns: list[Any]) -> list[Any]:
    """Later answers are to questions about details."""
    for turn in turns:
        if isinstance(turn, dict) and turn.get("from", turn.get("role")) in _ANSWERERS:
            return [turn.get("value", turn.get("content"))]
    return []


def _joined_tokens(tokens: Any) -> list[Any]:
    if not isinstance(tokens, list):
        return [tokens]
    if all(isinstance(token, str) for token in tokens):
        return [" ".join(tokens)] if tokens else []
    return [text for inner in tokens for text in _joined_tokens(inner)]


def _caption_of(picture: object) -> str:
    return "the caption" if picture is None else f"a caption of picture {picture}"
