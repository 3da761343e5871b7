"""Where a view keeps its labels: a hidden SQLite file, which survives a kill at any moment."""

import json
import os
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import msgspec

from captioner.errors import CaptionerError
from captioner.labels.following import stamp
from captioner.labels.label import Label

_TABLES = """
    CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value TEXT);
    CREATE TABLE IF NOT EXISTS labels (name BLOB PRIMARY KEY, label BLOB) WITHOUT ROWID;
"""
# The exclusive lock keeps a second run out, and lets the write-ahead log work on network drives.
_HELD = f"""
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    BEGIN EXCLUSIVE; {_TABLES}
    CREATE TABLE IF NOT EXISTS thumbnails (name TEXT PRIMARY KEY, jpeg BLOB);
    COMMIT;
"""
# Like a new sidecar, it waits for no disk.
_SHARED = f"PRAGMA synchronous = OFF; BEGIN IMMEDIATE; {_TABLES}"
_PATIENCE = 2  # seconds: a review holds the lock only while it makes a change
_decode = msgspec.json.Decoder(Label).decode


class Journal:
    """Changes are gathered, and reach the disk together at `commit`.

    One that `is_held` is locked until it is closed. Any other is open only for a moment at a time:
    there may be thousands, one a folder, and runs on other pictures of the folder may share it.
    """

    def __init__(self, path: Path, *, is_held: bool) -> None:
        self.path = path
        self._labels: dict[str, Label | None] = {}
        self._replaced: dict[str, Label | None] = {}
        self._facts: dict[str, Any] = {}
        self._thumbnails: dict[str, bytes] = {}
        self._held: sqlite3.Connection | None = None
        self._is_held = is_held
        self._stamp = stamp(str(path))  # as this run last read or left it
        self._is_outdated = False
        self._hold()
        self.facts: dict[str, Any] = {name: json.loads(x) for name, x in self._select("facts")}

    def resume(self) -> bool:
        """Go on after `close`. False if another run has written since this one read it."""
        # What a killed run wrote may be in the write-ahead log alone.
        self._is_outdated |= self._is_held and not self._held and bool(stamp(f"{self.path}-wal"))
        self._hold()
        self._is_outdated |= self._stamp != stamp(str(self.path))
        return not self._is_outdated

    def labels(self, lead: str = "") -> dict[str, Label]:
        """By name, with `lead` before each."""
        rows = self._select("labels")
        with self._naming_errors():
            return {lead + name.decode("utf-8", "surrogatepass"): _decode(x) for name, x in rows}

    def rows_of_0_3(self) -> Iterator[Any]:
        """Those of version 0.3's table, which goes at the next commit."""
        return self._select("rows", "name, record, stamp, confidence, own_text, in_file")

    def put(self, name: str, label: Label | None, *, replacing: Label | None = None) -> None:
        """A shared journal takes it only if it still has the label that this is `replacing`."""
        self._labels[name] = label
        if not self._is_held:
            self._replaced.setdefault(name, replacing)

    def note(self, **facts: object) -> None:
        changed = {name: value for name, value in facts.items() if self.facts.get(name) != value}
        self.facts |= changed
        self._facts |= changed

    def put_thumbnail(self, digest: str, jpeg: bytes) -> None:
        self._thumbnails[digest] = jpeg

    def thumbnail(self, digest: str) -> bytes | None:
        with self._connection() as db:
            found = db.execute("SELECT jpeg FROM thumbnails WHERE name = ?", [digest]).fetchone()
        return bytes(found[0]) if found else None

    def keep_thumbnails(self, digests: Collection[str]) -> None:
        with self._connection() as db:
            unused = [
                row for row in db.execute("SELECT name FROM thumbnails") if row[0] not in digests
            ]
            db.executemany("DELETE FROM thumbnails WHERE name = ?", unused)

    def commit(self) -> dict[str, Label]:
        """Returns the labels that another run has changed meanwhile, which stay as it left them."""
        if not (self._labels or self._facts or self._thumbnails):
            return {}
        if not self._is_held:
            self.resume()
        with self._connection() as db:
            if not self._held:
                db.executescript(_SHARED)
            theirs = {
                name: _decode(stored)
                for name, expected in self._replaced.items()
                for [stored] in db.execute("SELECT label FROM labels WHERE name = ?", [_key(name)])
                if _decode(stored) not in (expected, self._labels[name])
            }
            labels = [(_key(name), x) for name, x in self._labels.items() if name not in theirs]
            facts = [(name, json.dumps(value)) for name, value in self._facts.items()]
            db.executemany("REPLACE INTO facts VALUES (?, ?)", facts)
            kept = ((name, msgspec.json.encode(label)) for name, label in labels if label)
            db.executemany("REPLACE INTO labels VALUES (?, ?)", kept)
            db.executemany("DELETE FROM labels WHERE name = ?", ([n] for n, x in labels if not x))
            if self._held:
                db.executemany("REPLACE INTO thumbnails VALUES (?, ?)", self._thumbnails.items())
                db.execute("DROP TABLE IF EXISTS rows")
        self._labels, self._replaced, self._facts, self._thumbnails = {}, {}, {}, {}
        self._stamp = stamp(str(self.path))
        return theirs

    def close(self) -> None:
        """A journal to which nothing was committed is removed."""
        if self._held:
            is_blank = not list(self._select("facts", "1"))
            self._held.close()
            self._held = None
            if is_blank:
                self.path.unlink(missing_ok=True)
            self._stamp = stamp(str(self.path))

    def _hold(self) -> None:
        if self._is_held and not self._held:
            with self._naming_errors(), ExitStack() as unless_locked:
                db = sqlite3.connect(self.path, timeout=_PATIENCE, check_same_thread=False)
                unless_locked.callback(db.close)
                db.executescript(_HELD)
                unless_locked.pop_all()
            self._held = db

    def _select(self, table: str, columns: str = "*") -> Iterator[Any]:
        if self._held or os.path.exists(self.path):  # noqa: PTH110 - false for a closed folder too
            with self._connection() as db:
                if db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [table]).fetchone():
                    yield from db.execute(f"SELECT {columns} FROM {table}")

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        """With one transaction."""
        with self._naming_errors():
            db = self._held or sqlite3.connect(self.path, timeout=10)
            try:
                with db:
                    yield db
            finally:
                if db is not self._held:
                    db.close()

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, msgspec.DecodeError) as error:
            name = getattr(error, "sqlite_errorname", "SQLITE_CORRUPT")
            if name.startswith("SQLITE_BUSY"):
                raise JournalError(f"Another run is using {self.path}.") from error
            is_damaged = name.startswith(("SQLITE_NOTADB", "SQLITE_CORRUPT"))
            raise JournalError(f"{self.path}: {error}.{' Delete it.' * is_damaged}") from error


class JournalError(CaptionerError):
    """No fault of one picture's, so it ends the run."""


def _key(name: str) -> bytes:
    return name.encode("utf-8", "surrogatepass")


def journal_path(output: Path) -> Path:
    return output.with_name(f".{output.name}.journal")
