"""A model's field: the pictures that are like those which its user trained it on.

Shapes: P pictures, G channels of the pooled vector. Nearness is a cosine.
"""

import numpy as np
from numpy.typing import NDArray

from captioner.arrays import Floats
from captioner.captioning.confidence import unit
from captioner.captioning.describer import Batch, Describer, Description, Lead
from captioner.captioning.glossary import Glossary
from captioner.data.model_file import ModelFile
from captioner.runtime.graphs import matrix_product

# With 40 pictures of a field, about 2% of its others score less, and 4% of everyday photos more.
_LEAST_SCORE = 0.23
_CLOSE = 0.6  # some photo of a wide field lies fairly near to any picture, but not this near
_CLEARLY_NEARER = 0.1  # by which an earlier field keeps a picture that a later one holds too


def nearest(pictures: Floats, others: Floats) -> Floats:
    """[P], for unit vectors [P, G] and [any, G]."""
    nearness: Floats = matrix_product(others, pictures.T).max(0)
    return nearness


class Field:
    def __init__(self, model: ModelFile) -> None:
        self._model, parts, parent = model, model.part("field"), model.parent
        self._own, self._others = parts["pictures"], parts["others"]
        self._centre = self._own.mean(0, keepdims=True)
        earlier = Field(parent) if parent and parent.has_field else None
        self._earlier: list[Field] = [earlier, *earlier._earlier] if earlier else []

    def holds(self, pooled: Floats) -> NDArray[np.bool_]:
        """[P], from [P, G]."""
        rivals = [field._claim(pooled) - _CLEARLY_NEARER for field in self._earlier]
        is_held: NDArray[np.bool_] = self._claim(pooled) > np.max(rivals, 0, initial=-np.inf)
        return is_held

    def _claim(self, pooled: Floats) -> Floats:
        """Each picture's nearness to the field's nearest; minus infinity if it lies outside."""
        pictures, header = unit(pooled), self._model.header
        near = nearest(pictures, self._own)
        leaning = nearest(pictures, self._centre) - nearest(pictures, self._others)
        is_held = near + leaning / 2 >= _LEAST_SCORE
        if header.reach == "photos" and header.concepts:
            seen = Glossary.of(self._model.within).recognizer.look(pooled)
            is_held = np.array([x.form == "photo" for x in seen]) | (is_held & (near > _CLOSE))
        elif header.reach == "photos":
            is_held[:] = True
        return np.where(is_held, near, -np.inf)


class FieldDescriber(Describer):
    """Gives the pictures of a model's field to one describer, and the rest to another."""

    def __init__(self, model: ModelFile, within: Describer, outside: Describer) -> None:
        self._field, self._within, self._outside = Field(model), within, outside

    def describe(self, batch: Batch) -> list[Description]:
        is_held = self._field.holds(batch.pooled)
        found: dict[int, Description] = {}
        for describer, is_its, back in (self._within, is_held, 0), (self._outside, ~is_held, 1):
            if len(rows := np.flatnonzero(is_its)):
                found |= zip(rows.tolist(), describer.describe(batch.of(rows, back)), strict=True)
        return [found[row] for row in range(len(is_held))]

    def lead(self, text: str, subject: int | None = None) -> Lead:
        return self._within.lead(text, subject)


def model_for(model: ModelFile, pooled: Floats) -> ModelFile:
    """The model, or the earlier one within it, that describes one picture [1, G]."""
    if not model.has_field:
        return model
    return model.within if Field(model).holds(pooled)[0] else model_for(model.outside, pooled)
