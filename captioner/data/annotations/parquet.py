"""Parquet tables, with their pictures inside them as Hugging Face publishes them, or without."""

import hashlib
import threading
from collections import Counter, OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from captioner.data.annotations.entries import Entry, FormatError, gather
from captioner.data.annotations.fields import find_fields, position_of
from captioner.data.annotations.reading import ReadOptions
from captioner.data.annotations.records import list_rows
from captioner.data.archives import Member
from captioner.data.extras import PARQUET

_BATCH_ROWS = 32
_KEPT_BYTES = 200_000_000


def read_parquet(path: Path, reading: ReadOptions) -> list[Entry]:
    with _arrow_errors(), _open(path) as file:
        leaves = [file.schema.column(at) for at in range(len(file.schema))]
        binary = [
            leaf.path
            for leaf in leaves
            if leaf.physical_type == "BYTE_ARRAY" and leaf.logical_type.type == "NONE"
        ]
        wanted = [leaf.path for leaf in leaves if leaf.path not in binary and not _is_vector(leaf)]
        records = file.read(wanted, use_threads=False).to_pylist()
    column = _picture_column(binary, reading)
    if column is None:
        return gather(list_rows(records, "row", reading))

    top = column.partition(".")[0]
    paths = [_path_in(record.pop(top, None)) for record in records]
    of_records = reading
    if reading.image_key and position_of(reading.image_key, [top]) is not None:
        reading.keys_found.add(reading.image_key)
        of_records = replace(reading, image_key=None)  # it chose the pictures, and is no other key
    rows = list(list_rows(records, "row", of_records))
    reading.picture_fields = {top: None}
    pictures = _PictureColumn(path, column)
    names = [
        name or own or (f"{path.stem}/{at}" if id_ is None else str(id_))
        for at, ((id_, name, _, _), own) in enumerate(zip(rows, paths, strict=True))
    ]
    names = list(_told_apart(names, pictures))
    members = {name: Member(pictures, str(at)) for at, name in enumerate(names)}
    # Rows with one id but two pictures are numbered by something else.
    ids = [row[0] for row in rows]
    is_id = len(set(zip(ids, names, strict=True))) == len(set(ids))
    entries = gather(
        (id_ if is_id else None, name, texts, split)
        for (id_, _, texts, split), name in zip(rows, names, strict=True)
    )
    return [replace(entry, picture=members[str(entry.file_name)]) for entry in entries]


def _is_vector(leaf: Any) -> bool:
    """Such as an embedding, which would take far longer to read than the captions."""
    return bool(leaf.max_repetition_level) and leaf.physical_type != "BYTE_ARRAY"


def _path_in(picture: Any) -> str | None:
    picture = picture[0] if isinstance(picture, list) and picture else picture
    return picture.get("path") if isinstance(picture, dict) else None


def _picture_column(binary: list[str], reading: ReadOptions) -> str | None:
    tops = tuple(path.partition(".")[0] for path in binary)
    at = position_of(reading.image_key, tops)
    at = find_fields(tops).file_name if at is None else at
    if at is None and len(binary) > 1:
        raise FormatError(f"the picture could be {' or '.join(tops)}. Choose with --image-key")
    return binary[at or 0] if binary else None


def _told_apart(names: list[str], pictures: "_PictureColumn") -> Iterator[str]:
    """Rows with one name are one picture only if their bytes agree: some sets reuse image.jpg."""
    counts = Counter(names)
    known: dict[str, dict[bytes, str]] = {}
    for at, name in enumerate(names):
        if counts[name] > 1:
            versions = known.setdefault(name, {})
            digest = hashlib.sha256(pictures.read(str(at))).digest()
            name = versions.setdefault(digest, f"{at}/{name}" if versions else name)
        yield name


class _PictureColumn:
    """One column's pictures, by row number. A row group can be read only from its start."""

    # Shared by all files, so that memory and open files do not grow with the number of shards.
    _lock = threading.Lock()
    _kept: OrderedDict[tuple["_PictureColumn", int], bytes] = OrderedDict()  # noqa: RUF012
    _kept_bytes = 0
    _cursor: tuple["_PictureColumn", range, Iterator[bytes]] | None = None  # with the rows to come

    def __init__(self, path: Path, column: str) -> None:
        self.path, self._column = path, column

    def read(self, name: str) -> bytes:
        row, shared = int(name), _PictureColumn
        with self._lock, _arrow_errors():
            if (self, row) in self._kept:
                return self._kept[self, row]
            cursor, shared._cursor = shared._cursor, None
            is_ahead = cursor is not None and cursor[0] is self and row in cursor[1]
            rows, contents = cursor[1:] if cursor and is_ahead else self._group_of(row)
            for at, content in zip(range(rows.start, row + 1), contents, strict=False):
                shared._kept_bytes += len(content) - len(self._kept.pop((self, at), b""))
                self._kept[self, at] = content
                while shared._kept_bytes > _KEPT_BYTES:
                    shared._kept_bytes -= len(self._kept.popitem(last=False)[1])
            shared._cursor = self, range(row + 1, rows.stop), contents
            return content

    def _group_of(self, row: int) -> tuple[range, Iterator[bytes]]:
        file, rows = _open(self.path), range(0)
        for group in range(file.num_row_groups):
            rows = range(rows.stop, rows.stop + file.metadata.row_group(group).num_rows)
            if row in rows:
                batches = file.iter_batches(_BATCH_ROWS, [group], [self._column], use_threads=False)
                return rows, (_content(x) for batch in batches for x in batch[0].to_pylist())
        raise OSError("the file has changed")


def _content(value: Any) -> bytes:
    while isinstance(value, dict | list):
        value = next(iter(value.values() if isinstance(value, dict) else value), None)
    return value or b""


def _open(path: Path) -> Any:
    import pyarrow.parquet

    # As a file, since pyarrow takes some names for addresses on a network.
    return pyarrow.parquet.ParquetFile(pyarrow.OSFile(str(path)), buffer_size=1 << 20)


@contextmanager
def _arrow_errors() -> Iterator[None]:
    pyarrow = PARQUET.load()
    try:
        yield
    except pyarrow.ArrowException as error:
        raise OSError(f"not a whole Parquet file: {error}") from error
