"""The cache: things that can be made again."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path

import platformdirs

from captioner.files import atomic_path


def cache_key(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def cache_folder(name: str) -> Path:
    """A folder for things that can be made again, under CAPTIONER_CACHE if that is set."""
    folder = Path(os.environ.get("CAPTIONER_CACHE") or platformdirs.user_cache_dir("captioner"))
    (folder / name).mkdir(parents=True, exist_ok=True)
    return folder / name


def build_once(target: Path, build: Callable[[Path], object]) -> Path:
    """Return `target`, first calling `build` on a temporary path if no process has made it."""
    if not target.exists():
        from filelock import FileLock

        with FileLock(target.with_name(f"{target.name}.lock")):
            if not target.exists():
                with atomic_path(target) as partial:
                    build(partial)
    return target
