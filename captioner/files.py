"""Where the package keeps its files, and how it writes them whole."""

import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

AnyPath = str | os.PathLike[str]

_PACKAGE = Path(__file__).parent
# A wheel holds the weights inside the package; a checkout holds them beside it.
WEIGHTS = _PACKAGE / "weights" if (_PACKAGE / "weights").is_dir() else _PACKAGE.parent / "weights"
_PARTIAL = re.compile(r"\.(?:(\d{1,9})-)?[0-9a-f]{12}\.part")  # with its writer's process id
_ABANDONED_AFTER = 600  # seconds


@contextmanager
def atomic_path(
    target: Path, *, durable: bool = True, last_check: Callable[[], object] | None = None
) -> Iterator[Path]:
    """Yield a path to write, which replaces `target` only if the block succeeds.

    `durable` also waits for the disk, so that a power cut cannot leave the file empty.
    `last_check` comes after that wait, and may raise to keep `target` as it is.
    """
    partial = partial_path(target.parent)
    try:
        yield partial
        if durable:
            with partial.open("rb+") as written:
                os.fsync(written.fileno())
        if last_check:
            last_check()
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def partial_path(folder: Path) -> Path:
    return folder / f".{os.getpid()}-{os.urandom(6).hex()}.part"


def remove_leftovers(folder: str, names: Iterable[str] | None = None) -> None:
    """Remove what killed processes were writing. `names` saves listing the folder again."""
    with suppress(OSError):
        for name in os.listdir(folder) if names is None else names:  # noqa: PTH208
            if name.endswith(".part") and (match := _PARTIAL.fullmatch(name)):
                path = Path(folder, name)
                is_old = time.time() - path.stat().st_mtime > _ABANDONED_AFTER
                if is_old or (match[1] and _has_ended(int(match[1]))):
                    path.unlink()


def _has_ended(process: int) -> bool:
    import psutil  # only where there is a leftover

    return not psutil.pid_exists(process)


def write_atomically(target: Path, content: str | bytes) -> None:
    with atomic_path(target) as partial:
        partial.write_bytes(
            content.encode(errors="replace") if isinstance(content, str) else content
        )
