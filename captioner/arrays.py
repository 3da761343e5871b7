"""The array types that every package speaks, and the two things that differ on a torch device."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]
# A numpy array or a torch tensor. Both take numpy indices, which is all that callers need.
Array = Any


def to_numpy(array: Array) -> NDArray[Any]:
    return array if isinstance(array, np.ndarray) else array.cpu().numpy()


def largest(values: Array, count: int) -> tuple[Floats, Ints]:
    """The `count` largest along the last axis and their places, in no order, found on device."""
    count = min(count, values.shape[-1])
    if not isinstance(values, np.ndarray):
        top, places = values.topk(count, sorted=False)
        return to_numpy(top), to_numpy(places)
    places = np.argpartition(values, -count, axis=-1)[..., -count:]
    return np.take_along_axis(values, places, -1), places
