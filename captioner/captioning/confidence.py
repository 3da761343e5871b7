"""How far to trust a caption.

A decoder can be sure of its words on a picture unlike any that it has seen. So their mean
probability is multiplied by how familiar the picture is.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from captioner.arrays import Floats
from captioner.captioning.search import Sentence

_PROTOTYPES, _PICTURES_EACH, _ROUNDS = 256, 8, 8
_FLAT = 2.0  # a picture whose steps in brightness vary by less than this, of 255, is all but blank


def confidence(sentence: Sentence, familiarity: float) -> float:
    return familiarity * math.exp(sentence.log_prob / (len(sentence.words) + 1))


def find_prototypes(pooled: Floats) -> Floats:
    """Unit vectors [prototypes, G] that sum up the training pictures' [pictures, G], by k-means."""
    pictures = _unit(pooled)
    count = min(_PROTOTYPES, math.ceil(len(pictures) / _PICTURES_EACH))
    prototypes = pictures[:: len(pictures) // count][:count]
    for _ in range(_ROUNDS):
        members = np.eye(count, dtype=np.float32)[(pictures @ prototypes.T).argmax(1)]
        prototypes = _unit(members.T @ pictures + 1e-3 * prototypes)
    return prototypes


def familiarities(
    pixels: Sequence[NDArray[np.uint8]], pooled: Floats, prototypes: Floats | None
) -> list[float]:
    """From 0 to 1 for each picture: its cosine with the nearest prototype, and 0 if it is blank."""
    coarse = np.array([picture[::4, ::4] for picture in pixels]).mean(-1)  # [pictures, y, x]
    detail = np.maximum(*(np.diff(coarse, axis=axis).std((1, 2)) for axis in (1, 2))) / _FLAT
    nearness = 1.0
    if prototypes is not None:  # einsum, since a matrix product would start threads of its own
        nearness = np.einsum("pg,kg->pk", _unit(pooled), prototypes).max(1)
    return [float(value) for value in np.clip(nearness, 0, 1) * detail.clip(max=1)]


def _unit(vectors: Floats) -> Floats:
    unit: Floats = vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9)
    return unit
