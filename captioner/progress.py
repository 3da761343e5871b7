"""Progress bars. Messages go through `logging`, which the command line sends to standard error."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from tqdm import tqdm

T = TypeVar("T")


def progress(
    items: Iterable[T] | None = None,
    *,
    label: str,
    unit: str,
    total: int | None = None,
    done: int = 0,
) -> "tqdm[T]":
    """A bar with rate and time left, on standard error and only if that is a terminal."""
    from tqdm import tqdm  # slow to import, and `score` often needs no bar

    return tqdm(  # type: ignore[return-value]
        items,
        desc=label,
        unit=unit if unit == "B" else f" {unit}",
        unit_scale=unit == "B",
        total=total,
        initial=done,
        disable=None,
        leave=False,
        dynamic_ncols=True,
        smoothing=0,
    )
