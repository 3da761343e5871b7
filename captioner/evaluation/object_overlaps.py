"""Attention as a localizer. A box is left, top, right and bottom, as shares of the picture."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from captioner.arrays import Floats
from captioner.captioning.teacher_forcing import Gaze, upsampling
from captioner.errors import CaptionerError
from captioner.matching.boxes import overlaps
from captioner.outputs.row_tables import Row
from captioner.scoring import significance
from captioner.scoring.coco_objects import mentions
from captioner.scoring.instances import PictureObjects
from captioner.scoring.scorer import Scores

Mask = NDArray[np.bool_]

_SIDE = 56  # of the enlarged map
# [sizes, 4], from a tenth of each side to the whole picture.
_CENTRAL = np.asarray(0.5 + np.outer(np.linspace(0.1, 1, 19), [-0.5, -0.5, 0.5, 0.5]), np.float32)
# By the share of the picture that the class's largest box covers.
_SIZES, _SIZE_LIMITS = ("under 5%", "5% to 25%", "over 25%"), (0.05, 0.25)


@dataclass(frozen=True)
class ObjectOverlaps:
    scores: dict[str, float]
    intervals: dict[str, tuple[float, float]]
    classes: list[Row]
    sizes: list[Row]
    central_side: float


def localize_objects(
    sentences: Sequence[Sequence[str]],
    gazes: Sequence[Gaze],
    pictures: Sequence[PictureObjects],
    threshold: float,
) -> ObjectOverlaps:
    """Each mention of a class that is in the picture scores the IoU with its best-fitting box.

    The baseline is whichever central box does best on these very mentions, which favours it.
    """
    owners, names, sizes, rows = [], [], [], []
    for place, (tokens, seen, picture) in enumerate(zip(sentences, gazes, pictures, strict=True)):
        for mention in mentions(tokens):
            if len(true := _boxes(picture, mention.name)):
                box = attention_box(seen.maps[mention.start], threshold)
                rows.append(overlaps(np.vstack([box, _CENTRAL]), true).max(1))
                area = (true[:, 2:] - true[:, :2]).prod(1).max()
                sizes.append(_SIZES[np.searchsorted(_SIZE_LIMITS, area)])
                names.append(mention.name)
                owners.append(place)
    if not rows:
        raise CaptionerError("No caption names an object that the instances file has a box for.")
    fits = np.array(rows, np.float64)  # [mentions, 1 + central boxes]
    best = fits[:, 1:].mean(0).argmax()
    columns = {"localization": fits[:, 0], "central_box": fits[:, 1 + best]}

    def means(mask: Mask) -> dict[str, float]:
        return {key: float(values[mask].mean()) for key, values in columns.items()}

    def table(title: str, labels: list[str], order: Sequence[str]) -> list[Row]:
        chosen = {label: np.array(labels) == label for label in order if label in labels}
        return [
            {title: label, "count": int(mask.sum()), **means(mask)}
            for label, mask in chosen.items()
        ]

    # Sums and counts for each picture, since pictures are what a bootstrap draws.
    _, groups, counts = np.unique(owners, return_inverse=True, return_counts=True)
    statistics = {
        key: np.stack([np.bincount(groups, values), counts], 1, dtype=np.float64)
        for key, values in (columns | {"gain": fits[:, 0] - fits[:, 1 + best]}).items()
    }
    result = Scores(keys=tuple(statistics), statistics=statistics, tokens=[])
    return ObjectOverlaps(
        result.scores | {"mentions": len(names)},
        significance.intervals(result),
        table("class", names, [name for name, _ in Counter(names).most_common()]),
        table("size", sizes, _SIZES),
        float(_CENTRAL[best, 2] - _CENTRAL[best, 0]),
    )


def _boxes(picture: PictureObjects, name: str) -> Floats:
    """[objects, 4]. A crowd's box is that of no one object."""
    if min(picture.width, picture.height) <= 0:
        raise CaptionerError(f"The instances file gives the picture {picture.id} no size.")
    found = [x.bbox for x in picture.objects if x.name == name and not x.is_crowd]
    boxes = np.array(found, np.float32).reshape(-1, 4)
    boxes[:, 2:] += boxes[:, :2]
    return np.asarray(boxes / ([picture.width, picture.height] * 2), np.float32)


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
