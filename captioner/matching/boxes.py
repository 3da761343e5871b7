"""Boxes: left, top, right and bottom. Models give them as shares of the picture's sides."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from captioner.arrays import Floats, Ints

_SAME_THING = 0.5  # the overlap from which two boxes count as one answer


@dataclass(frozen=True)
class Region:
    text: str
    box: tuple[int, int, int, int]  # in pixels of the picture as a viewer shows it
    score: float

    @staticmethod
    def scaled(text: str, shares: Floats, size: tuple[int, int], score: float) -> "Region":
        """`size` is the picture's width and height. The box holds at least one pixel."""
        left, top = (
            np.minimum(np.rint(shares[:2] * size), np.subtract(size, 1)).astype(int).tolist()
        )
        right, bottom = np.rint(shares[2:] * size).astype(int).tolist()
        return Region(text, (left, top, max(right, left + 1), max(bottom, top + 1)), float(score))


def overlaps(these: Floats, those: Floats) -> Floats:
    """Intersection over union of [N, 4] and [M, 4]: [N, M]."""
    starts = np.maximum(these[:, None, :2], those[:, :2])
    shared = (np.minimum(these[:, None, 2:], those[:, 2:]) - starts).clip(min=0).prod(-1)
    first, second = ((boxes[:, 2:] - boxes[:, :2]).prod(-1) for boxes in (these, those))
    return np.asarray(shared / (first[:, None] + second - shared).clip(min=1e-12))


def rank_boxes(scores: Floats, boxes: Floats) -> tuple[Ints, NDArray[np.bool_]]:
    """For `scores` [phrases, R]: the boxes best first, and which of those repeat no better one."""
    order = np.argsort(-scores, axis=1, kind="stable")
    is_same = overlaps(boxes, boxes) > _SAME_THING
    is_new, is_covered = np.zeros((2, *order.shape), bool)
    for rank, box in enumerate(order.T):
        is_new[:, rank] = ~is_covered[np.arange(len(box)), box]
        is_covered |= is_same[box] & is_new[:, rank, None]
    return order, is_new
