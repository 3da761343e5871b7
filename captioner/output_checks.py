"""Checks on a file that a command will write. They come before the work, so that none is lost."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from captioner.errors import CaptionerError, UsageError
from captioner.files import partial_path

_SEARCHED = 1 << 24  # a PDF names its maker at its end


def check_target(target: Path, suffixes: Collection[str]) -> None:
    if target.suffix.lower() not in suffixes:
        raise UsageError(f"{target}: the name must end in {', '.join(suffixes)}.")
    check_writable(target)


def check_writable(target: Path) -> None:
    if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
        cause = "it is read-only" if target.is_file() else "it is not a regular file"
        raise CaptionerError(f"Cannot write {target}: {cause}.")
    try:
        # Not `tempfile`: on Windows it takes a refusal for a clash of names, and tries for ever.
        probe = partial_path(target.parent)
        probe.touch(exist_ok=False)
        probe.unlink()
    except OSError as error:
        raise CaptionerError(f"Cannot write in {target.parent}: {error.strerror}.") from error


def check_replaceable(target: Path, kind: str, mark: str, within: int = _SEARCHED) -> None:
    """Only an earlier output may be replaced: one with the pattern `mark` in its first bytes."""
    if target.exists():
        with target.open("rb") as file:
            start = file.read(within)
        if start and not re.search(mark.encode(), start):
            raise CaptionerError(f"{target} exists, and is not {kind}. Name another file.")
