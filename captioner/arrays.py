"""The array types that every package speaks, and a few helpers for arrays and batches."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]
# A numpy array or a torch tensor. Both take numpy indices, which is all that callers need.
Array = Any
T = TypeVar("T")

_ROWS = 24  # of the table in which `largest` looks


def chunks(items: Sequence[T], size: int) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def equal_parts(items: Sequence[T], count: int) -> Iterator[Sequence[T]]:
    for part in range(count):
        yield items[len(items) * part // count : len(items) * (part + 1) // count]


def to_numpy(array: Array) -> NDArray[Any]:
    return array if isinstance(array, np.ndarray) else array.cpu().numpy()


def largest(values: Array, count: int) -> tuple[Floats, Ints]:
    """The `count` largest along the last axis and their places, in no order, found on device."""
    count = min(count, values.shape[-1])
    if not isinstance(values, np.ndarray):
        top, places = values.topk(count, sorted=False)
        return to_numpy(top), to_numpy(places)
    size, lead = values.shape[-1], values.shape[:-1]
    columns = size // _ROWS
    if columns <= 4 * count:
        places = np.argpartition(values, -count)[..., -count:]
        return np.take_along_axis(values, places, -1), places
    # Laid out as a table, they lie in the columns with the largest maxima, or after its last row.
    maxima = values[..., : _ROWS * columns].reshape(*lead, _ROWS, columns).max(-2)
    best = np.argpartition(maxima, -count)[..., -count:, None]
    rest = np.broadcast_to(np.arange(_ROWS * columns, size), (*lead, size % _ROWS))
    near = np.concatenate([(best + columns * np.arange(_ROWS)).reshape(*lead, -1), rest], -1)
    top, among = largest(np.take_along_axis(values, near, -1), count)
    return top, np.take_along_axis(near, among, -1)
