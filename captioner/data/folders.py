"""Finds the pictures in folders."""

from collections.abc import Iterable
from pathlib import Path

from captioner.errors import CaptionerError

_SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff", ".avif", ".heic"}


def find_pictures(paths: Iterable[Path]) -> list[Path]:
    """The files named, and the pictures under the folders named, in a stable order."""
    found = []
    for path in paths:
        inside = (file for file in path.rglob("*") if file.suffix.lower() in _SUFFIXES)
        found += sorted(inside) if path.is_dir() else [path]
    if not found:
        raise CaptionerError("No pictures were found.")
    return found
