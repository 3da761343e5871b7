"""The cache: things that can be made again. A damaged entry is, and an unused one is deleted."""

import hashlib
import mmap
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

import platformdirs
from xxhash import xxh3_64_hexdigest

from captioner.errors import CaptionerError
from captioner.files import atomic_path

T = TypeVar("T")

_UNUSED_SECONDS = 90 * 24 * 3600
_ENTRY = re.compile(r".*[0-9a-f]{20}\.(onnx|json|npy|safetensors|sqlite)")


class CacheError(CaptionerError):
    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(
            f"Cannot write the cache {path}: {cause}. Make room there, or set CAPTIONER_CACHE to "
            "a writable folder."
        )


def cache_key(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


@cache
def source_key(*patterns: str) -> str:
    """Changes with this package's modules that match the `patterns`."""
    files = sorted(file for x in patterns for file in Path(__file__).parent.glob(f"{x}.py"))
    assert files, patterns
    return cache_key([xxh3_64_hexdigest(file.read_bytes()) for file in files])


def cache_folder(name: str) -> Path:
    folder = Path(os.environ.get("CAPTIONER_CACHE") or platformdirs.user_cache_dir("captioner"))
    with _writing(folder):
        (folder / name).mkdir(parents=True, exist_ok=True)
    return folder / name


def cached(entry: Path, build: Callable[[Path], object], load: Callable[[Path], T]) -> T:
    """Load `entry`, which one process first builds if it is absent or damaged."""
    if not is_sound(entry):
        from filelock import FileLock

        with _writing(entry), FileLock(_beside(entry, "lock")):
            if not is_sound(entry):
                return store(entry, build, load)
    return load(entry)


def store(entry: Path, build: Callable[[Path], object], load: Callable[[Path], T]) -> T:
    """Write `entry` and load it. Only then does it get the checksum by which it counts."""
    prune(entry.parent)
    with _writing(entry):
        with atomic_path(entry) as partial:
            build(partial)
        loaded = load(entry)
        _beside(entry, "sum").write_bytes(_checksum(entry))
    return loaded


def is_sound(entry: Path) -> bool:
    note_use(entry)
    try:
        return _beside(entry, "sum").read_bytes() == _checksum(entry)
    except (OSError, ValueError):  # absent, or empty
        return False


def note_use(entry: Path) -> None:
    with suppress(OSError):
        os.utime(entry)


def prune(folder: Path) -> None:
    for entry in folder.iterdir():
        with suppress(OSError):
            if (
                _ENTRY.fullmatch(entry.name)
                and entry.stat().st_mtime < time.time() - _UNUSED_SECONDS
            ):
                for file in (entry, _beside(entry, "sum"), _beside(entry, "lock")):
                    file.unlink(missing_ok=True)


def _beside(entry: Path, suffix: str) -> Path:
    return entry.with_name(f"{entry.name}.{suffix}")


def _checksum(entry: Path) -> bytes:
    with entry.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return xxh3_64_hexdigest(content).encode()


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CacheError(path, error.strerror or error) from error
