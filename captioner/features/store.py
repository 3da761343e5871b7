"""Vectors on disk by key, shared between runs and processes, and whole after a kill."""

import logging
import shutil
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_digest

from captioner.cache import CacheError, note_use, prune
from captioner.errors import CaptionerError

log = logging.getLogger(__name__)

_CHECKSUM = 8  # bytes after each value
_SAVE_EVERY = 256


class VectorStore:
    """A damaged value reads as absent, and a damaged file is begun anew."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.RLock()
        note_use(path)
        prune(path.parent)
        self._open()

    def get(self, key: bytes) -> bytes | None:
        rows = self._execute("SELECT value FROM items WHERE key = ?", (key,))
        stored = rows[0][0] if rows else None
        if not isinstance(stored, bytes):
            return None
        value = stored[:-_CHECKSUM]
        return value if xxh3_64_digest(value) == stored[-_CHECKSUM:] else None

    def vectors(self, keys: Sequence[bytes]) -> NDArray[np.float16]:
        """[keys, width], for keys that have been put."""
        values = list(filter(None, map(self.get, keys)))
        if len(values) < len(keys):
            raise CaptionerError(f"{self.path} was damaged during this run. Run the command again.")
        return np.frombuffer(bytearray().join(values), np.float16).reshape(len(keys), -1)

    def require_room(self, size: int) -> None:
        """Fail now, not hours later, if `size` more bytes will not fit."""
        if size > (free := shutil.disk_usage(self.path).free):
            cause = f"the features need {size / 1e9:.1f} GB, and {free / 1e9:.1f} GB are free"
            raise CacheError(self.path.parent, cause)

    def put(self, items: Iterable[tuple[bytes, bytes]]) -> None:
        """Saved a few at a time as they come, so that a stop loses little."""
        unsaved = []
        try:
            for key, value in items:
                unsaved.append((key, value + xxh3_64_digest(value)))
                if len(unsaved) == _SAVE_EVERY:
                    self._insert(unsaved)
        finally:
            self._insert(unsaved)

    def _insert(self, rows: list[tuple[bytes, bytes]]) -> None:
        with self._healing():
            self._database.executemany("INSERT OR REPLACE INTO items VALUES (?, ?)", rows)
        rows.clear()

    def _execute(self, statement: str, values: tuple[bytes, ...] = ()) -> list[tuple[object]]:
        with self._healing():
            return self._database.execute(statement, values).fetchall()
        return []

    def _open(self) -> None:
        try:
            self._database = sqlite3.connect(self.path, timeout=600, check_same_thread=False)
        except sqlite3.OperationalError as error:
            raise CacheError(self.path, error) from error
        self._execute("PRAGMA page_size = 16384")
        self._execute("CREATE TABLE IF NOT EXISTS items (key BLOB PRIMARY KEY, value BLOB)")

    @contextmanager
    def _healing(self) -> Iterator[None]:
        with self._lock:
            try:
                with self._database:
                    yield
            except sqlite3.OperationalError as error:  # read-only, or a full disk
                raise CacheError(self.path, error) from error
            except sqlite3.DatabaseError:
                log.info("%s is damaged, and is made again.", self.path)
                self._database.close()
                self.path.unlink(missing_ok=True)
                self._open()
