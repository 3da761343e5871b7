"""Marks out the field of a run's pictures. Outside it, the model that the run began with stays."""

import logging
import math
from collections import Counter

import numpy as np
from msgspec.structs import replace

from captioner.arrays import Floats
from captioner.captioning.confidence import unit
from captioner.captioning.field import kinds_of, nearest, scores
from captioner.data.model_file import ModelFile

log = logging.getLogger(__name__)

_MOST_PICTURES = 2000
# How near everyday photos lie to a set's pictures, as a share of how near those lie to one another:
# under 0.5 for flowers, clothes or paintings, and from 0.75 for photos of all sorts.
_WIDE = 0.62
_FEWEST_FOR_WIDE = 10  # a handful of pictures lie far apart, whatever their field
# The score that a picture needs is half that of the field's own, within bounds: everyday photos
# begin to pass the lower one, and near-copies among the field's must not shut out the rest.
_BARS = 0.23, 0.4
_RARE_KIND = 0.01
_SAME_PICTURE = 0.98


def with_field(
    model: ModelFile, pooled: Floats, source: ModelFile, *, is_parent: bool, has_text: bool
) -> ModelFile:
    """`pooled` [pictures, G] are the run's. `source` is its parent, or has lent its concepts."""
    pooled = pooled[:: math.ceil(len(pooled) / _MOST_PICTURES)]
    own = unit(pooled)
    others = source.part("field").get("others", source.part("familiar").get("prototypes"))
    is_comparable = np.array_equal(source.projection.pooled_mean, model.projection.pooled_mean)
    if others is None or not is_comparable:
        return model
    mutual = (own @ own.T - 2 * np.eye(len(own))).max(1)
    is_spread = np.median(nearest(others, own)) > _WIDE * np.median(mutual)
    is_wide = has_text or (is_spread and len(own) >= _FEWEST_FOR_WIDE)
    if is_wide and model.header.reach == "none":  # a general set, such as COCO
        return model

    log.info("The model's field: %s.", "all photos" if is_wide else "pictures like these")
    counts = Counter(kinds_of(model, pooled))
    kinds = tuple(sorted(x for x in counts if counts[x] >= _RARE_KIND * len(own)))
    usual = np.median(scores(own, mutual, own.mean(0, keepdims=True), others), keepdims=True)
    header = replace(model.header, reach="photos" if is_wide else "near", field_kinds=kinds)
    parts = {"pictures": own, "others": others, "bar": (usual / 2).clip(*_BARS)}
    model = ModelFile(header, model.tensors).with_part("field", parts)
    if not is_parent:
        return model
    # A field whose pictures are all learnt again needs no decoder of its own.
    while source.parent and nearest(source.part("field")["pictures"], own).min() > _SAME_PICTURE:
        source = source.parent
    return model.with_parent(source)
