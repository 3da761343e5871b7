"""A model's field: the pictures that are like those which its user trained it on.

Shapes: P pictures, G channels of the pooled vector. Nearness is a cosine.
"""

import numpy as np
from numpy.typing import NDArray

from captioner.arrays import Floats
from captioner.captioning.confidence import unit
from captioner.captioning.describer import Batch, Describer, Description, Lead
from captioner.captioning.glossary import Glossary
from captioner.captioning.recognition import FORMS
from captioner.data.model_file import ModelFile
from captioner.runtime.graphs import matrix_product

_CLOSE = 0.7  # the nearness that a picture needs if the field has none of its kind
_CLEARLY_NEARER = 0.1  # by which an earlier field keeps a picture that a later one holds too


def nearest(pictures: Floats, others: Floats) -> Floats:
    """[P], for unit vectors [P, G] and [any, G]."""
    nearness: Floats = matrix_product(others, pictures.T).max(0)
    return nearness


def scores(pictures: Floats, near: Floats, centre: Floats, others: Floats) -> Floats:
    """[P]: how well each fits a field, given its nearness to the field's nearest picture."""
    return near + (nearest(pictures, centre) - nearest(pictures, others)) / 2


def kinds_of(model: ModelFile, pooled: Floats) -> list[str]:
    if not model.header.concepts:
        return ["photo"] * len(pooled)
    return [FORMS[seen.form] for seen in Glossary.of(model).recognizer.look(pooled)]


class Field:
    def __init__(self, model: ModelFile) -> None:
        self._model, parts, parent = model, model.part("field"), model.parent
        self._own, self._others, self._bar = parts["pictures"], parts["others"], parts["bar"]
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
        near, kinds = nearest(pictures, self._own), kinds_of(self._model.within, pooled)
        is_held = scores(pictures, near, self._centre, self._others) >= self._bar
        is_held &= np.isin(kinds, header.field_kinds) | (near > _CLOSE)
        is_held |= np.isin(kinds, ["photo"]) & (header.reach == "photos")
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

    def lead(self, text: str, subject: int | None = None, is_extra: bool = False) -> Lead:
        return self._within.lead(text, subject, is_extra)


def model_for(model: ModelFile, pooled: Floats) -> ModelFile:
    """The model, or the earlier one within it, that describes one picture [1, G]."""
    if not model.has_field:
        return model
    return model.within if Field(model).holds(pooled)[0] else model_for(model.outside, pooled)
