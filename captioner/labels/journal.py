"""The results of `caption -o`, on disk as they are made. SQLite survives a kill at any moment."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from captioner.errors import CaptionerError
from captioner.outputs.results import Record

# The exclusive lock keeps a second run out, and lets the write-ahead log work on network drives.
_SETUP = """
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    BEGIN EXCLUSIVE;
    CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value TEXT);
    CREATE TABLE IF NOT EXISTS rows (
        name TEXT PRIMARY KEY, record BLOB, stamp TEXT, confidence REAL, own_text TEXT,
        image_id TEXT, in_file INTEGER
    ) WITHOUT ROWID;
    CREATE INDEX IF NOT EXISTS image_ids ON rows (image_id) WHERE image_id IS NOT NULL;
    CREATE TABLE IF NOT EXISTS thumbnails (name TEXT PRIMARY KEY, jpeg BLOB);
    COMMIT;
"""


class Row(NamedTuple):
    name: str  # the picture's path from the output's folder
    encoded: bytes  # its record in the output, as JSON
    stamp: str | None = None  # of the picture, when it was captioned
    confidence: float = 1.0
    own_text: str | None = None  # what a person wrote, if one has touched the row
    image_id: str | None = None
    in_file: bool = False  # whether the output held the row when it was last written

    @property
    def record(self) -> Record:
        record: Record = msgspec.json.decode(self.encoded)
        return record

    @staticmethod
    def of(name: str, record: Record, **fields: Any) -> "Row":
        image_id = str(record["image_id"]) if "image_id" in record else None
        return Row(name, msgspec.json.encode(record), image_id=image_id, **fields)


class Journal:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._db = sqlite3.connect(path, timeout=0, isolation_level=None)
        self._db.executescript(_SETUP)

    def close(self) -> None:
        """A journal in which nothing was noted is removed."""
        is_blank = self._one("SELECT 1 FROM facts") is None
        self._db.close()
        if is_blank:
            self.path.unlink(missing_ok=True)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._db:
            self._db.execute("BEGIN")
            yield

    def fact(self, name: str) -> Any:
        found = self._one("SELECT value FROM facts WHERE name = ?", name)
        return found and json.loads(found[0])

    def note(self, **facts: object) -> None:
        values = [(name, json.dumps(value)) for name, value in facts.items()]
        self._db.executemany("REPLACE INTO facts VALUES (?, ?)", values)

    def get(self, name: str) -> Row | None:
        found = self._one("SELECT * FROM rows WHERE name = ?", name)
        return found and Row(*found)

    def rows(self) -> Iterator[Row]:
        """By name, a few at a time, so that rows may be changed along the way."""
        last = ""
        query = "SELECT * FROM rows WHERE name > ? ORDER BY name LIMIT 1000"
        while found := self._db.execute(query, [last]).fetchall():
            yield from map(Row._make, found)
            last = found[-1][0]

    def put(self, row: Row, thumbnail: bytes | None = None) -> None:
        self._db.execute("REPLACE INTO rows VALUES (?, ?, ?, ?, ?, ?, ?)", row)
        if thumbnail:
            self._db.execute("REPLACE INTO thumbnails VALUES (?, ?)", [row.name, thumbnail])

    def remove(self, name: str) -> None:
        self._db.execute("DELETE FROM rows WHERE name = ?", [name])
        self._db.execute("DELETE FROM thumbnails WHERE name = ?", [name])

    def clear(self) -> None:
        self._db.execute("DELETE FROM rows")
        self._db.execute("DELETE FROM thumbnails")

    def thumbnail(self, name: str) -> bytes | None:
        found = self._one("SELECT jpeg FROM thumbnails WHERE name = ?", name)
        return bytes(found[0]) if found else None

    def has_image_id(self, image_id: int) -> bool:
        return self._one("SELECT 1 FROM rows WHERE image_id = ?", str(image_id)) is not None

    def _one(self, query: str, *values: str) -> Any:
        return self._db.execute(query, values).fetchone()


@contextmanager
def open_journal(output: Path) -> Iterator[Journal]:
    """The journal of an output: a hidden file beside it."""
    path = output.with_name(f".{output.name}.journal")
    try:
        journal = Journal(path)
        try:
            yield journal
        finally:
            journal.close()
    except sqlite3.Error as error:
        name = getattr(error, "sqlite_errorname", "")
        if name.startswith("SQLITE_BUSY"):
            raise CaptionerError(f"Another run is writing {output}.") from error
        is_damaged = name.startswith(("SQLITE_NOTADB", "SQLITE_CORRUPT"))
        raise CaptionerError(f"{path}: {error}.{' Delete it.' * is_damaged}") from error
