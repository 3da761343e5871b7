"""Where the package keeps its files, and how it writes them whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

AnyPath = str | os.PathLike[str]

_PACKAGE = Path(__file__).parent
# A wheel holds the weights inside the package; a checkout holds them beside it.
WEIGHTS = _PACKAGE / "weights" if (_PACKAGE / "weights").is_dir() else _PACKAGE.parent / "weights"


@contextmanager
def atomic_path(target: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a path to write, which replaces `target` only if the block succeeds.

    `durable` also waits for the disk, so that a power cut cannot leave the file empty.
    """
    partial = target.with_name(f".{os.urandom(6).hex()}.part")
    try:
        yield partial
        if durable:
            with partial.open("rb+") as written:
                os.fsync(written.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(target: Path, content: str | bytes) -> None:
    with atomic_path(target) as partial:
        partial.write_bytes(
            content.encode(errors="replace") if isinstance(content, str) else content
        )
