"""Attention as a localizer. A box is left, top, right and bottom, as shares of the picture."""

import numpy as np
from numpy.typing import NDArray

from captioner.arrays import Floats
from captioner.captioning.teacher_forcing import upsampling

Mask = NDArray[np.bool_]

_SIDE = 56  # of the enlarged map
_CENTRAL_SIDES = np.linspace(0.1, 1, 19)


def attention_box(attention: Floats, threshold: float) -> Floats:
    """The box round the largest connected part of a map that reaches `threshold` of its peak."""
    rows, columns = attention.shape
    heat = upsampling(rows, _SIDE) @ attention @ upsampling(columns, _SIDE).T
    ys, xs = np.nonzero(_largest_part(heat >= threshold * heat.max()))
    corners = np.array([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1])
    return np.asarray(corners / _SIDE, np.float32)


def _largest_part(mask: Mask) -> Mask:
    """Each pixel takes its neighbours' highest label, until each part has a single one."""
    labels = np.pad(np.arange(1, mask.size + 1, dtype=np.int16).reshape(mask.shape) * mask, 1)
    inner = labels[1:-1, 1:-1]
    while True:
        around = [inner, labels[:-2, 1:-1], labels[2:, 1:-1], labels[1:-1, :-2], labels[1:-1, 2:]]
        spread = np.maximum.reduce(around) * mask
        if np.array_equal(spread, inner):
            part: Mask = inner == np.bincount(inner[mask]).argmax()
            return part
        inner[:] = spread


def central_boxes() -> Floats:
    """[sizes, 4], from a tenth of each side to the whole picture."""
    return np.asarray(0.5 + np.outer(_CENTRAL_SIDES, [-0.5, -0.5, 0.5, 0.5]), np.float32)
