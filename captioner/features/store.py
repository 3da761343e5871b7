"""Vectors on disk by key, shared between runs and processes, and whole after a kill."""

import shutil
import sqlite3
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from captioner.errors import CaptionerError


class VectorStore:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.Lock()
        self._database = sqlite3.connect(path, timeout=600, check_same_thread=False)
        self._write("PRAGMA page_size = 16384")
        self._write("CREATE TABLE IF NOT EXISTS items (key BLOB PRIMARY KEY, value BLOB)")

    def __contains__(self, key: bytes) -> bool:
        with self._lock:
            found = self._database.execute("SELECT 1 FROM items WHERE key = ?", (key,))
            return bool(found.fetchall())

    def get(self, key: bytes) -> bytes | None:
        with self._lock:
            rows = self._database.execute(
                "SELECT value FROM items WHERE key = ?", (key,)
            ).fetchall()
        return rows[0][0] if rows else None

    def vectors(self, keys: Sequence[bytes]) -> NDArray[np.float16]:
        """[keys, width], for keys that are all present."""
        joined = bytearray().join(self.get(key) or b"" for key in keys)
        return np.frombuffer(joined, np.float16).reshape(len(keys), -1)

    def require_room(self, size: int) -> None:
        """Fail now, not hours later, if `size` more bytes will not fit."""
        free = shutil.disk_usage(self.path).free
        if size > free:
            raise CaptionerError(
                f"The features need {size / 1e9:.1f} GB in {self.path.parent}, which has "
                f"{free / 1e9:.1f} GB free. CAPTIONER_CACHE moves the cache."
            )

    def put(self, items: Iterable[tuple[bytes, bytes]]) -> None:
        self._write("INSERT OR REPLACE INTO items VALUES (?, ?)", list(items))

    def _write(self, statement: str, rows: list[tuple[bytes, bytes]] | None = None) -> None:
        try:
            with self._lock, self._database:
                if rows is None:
                    self._database.execute(statement)
                else:
                    self._database.executemany(statement, rows)
        except sqlite3.DatabaseError as error:
            raise CaptionerError(
                f"Cannot write the cache {self.path}: {error}. CAPTIONER_CACHE moves it."
            ) from error
