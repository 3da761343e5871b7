"""How far to trust a caption.

A decoder can be sure of its words on a picture unlike any that it has seen. So their mean
probability is multiplied by the belief in what they name or, for a model without concepts, by how
familiar the picture is.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from captioner.arrays import Floats
from captioner.captioning.search import Sentence
from captioner.runtime.graphs import matrix_product

_PROTOTYPES, _PICTURES_EACH, _ROUNDS = 256, 8, 8
_FLAT = 2.0  # a picture whose steps in brightness vary by less than this, of 255, is all but blank


def confidence(sentence: Sentence, familiarity: float) -> float:
    return familiarity * math.exp(sentence.log_prob / (len(sentence.words) + 1))


def find_prototypes(pooled: Floats) -> Floats:
    """Unit vectors [prototypes, G] that sum up the training pictures' [pictures, G], by k-means."""
    pictures = unit(pooled)
    count = min(_PROTOTYPES, math.ceil(len(pictures) / _PICTURES_EACH))
    prototypes = pictures[:: len(pictures) // count][:count]
    for _ in range(_ROUNDS):
        members = np.eye(count, dtype=np.float32)[(pictures @ prototypes.T).argmax(1)]
        prototypes = unit(members.T @ pictures + 1e-3 * prototypes)
    return prototypes


def details(pixels: Sequence[NDArray[np.uint8]]) -> list[float]:
    """For each picture 1, or less if it is all but blank."""
    coarse = np.array([picture[::4, ::4] for picture in pixels]).mean(-1)  # [pictures, y, x]
    steps = np.maximum(*(np.diff(coarse, axis=axis).std((1, 2)) for axis in (1, 2)))
    return [min(1.0, float(x) / _FLAT) for x in steps]


def familiarities(pooled: Floats, prototypes: Floats | None) -> Floats:
    """From 0 to 1 for each picture: its cosine with the nearest prototype."""
    if prototypes is None:
        return np.ones(len(pooled), np.float32)
    nearest: Floats = matrix_product(prototypes, unit(pooled).T).max(0).clip(0, 1)
    return nearest


def unit(vectors: Floats) -> Floats:
    scaled: Floats = vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9)
    return scaled
