"""CHAIR (Rohrbach et al. 2018): how often captions name an object that is not in the picture."""

from collections.abc import Sequence

import numpy as np

from captioner.scoring.coco_objects import mentions
from captioner.scoring.instances import PictureObjects
from captioner.scoring.metrics import mean_statistics
from captioner.scoring.ngrams import Floats


class Chair:
    """As in the paper, an object is there if it has a box or if a reference names it."""

    def __init__(
        self, objects: Sequence[PictureObjects], references: Sequence[Sequence[Sequence[str]]]
    ) -> None:
        self._present = [
            {each.name for each in picture.objects}
            | {mention.name for tokens in captions for mention in mentions(tokens)}
            for picture, captions in zip(objects, references, strict=True)
        ]

    def statistics(self, candidates: Sequence[Sequence[str]]) -> dict[str, Floats]:
        """CHAIRs counts captions with a false object, and CHAIRi false mentions among all."""
        counts = np.zeros((len(candidates), 2))
        for row, tokens, present in zip(counts, candidates, self._present, strict=True):
            named = mentions(tokens)
            row[:] = sum(mention.name not in present for mention in named), len(named)
        return {"CHAIRs": mean_statistics(counts[:, 0] > 0), "CHAIRi": counts}
