"""What a picture shows, and of what kind it is, from its pooled vector and a model's concepts.

Shapes: P pictures, N concepts, G channels of the pooled vector. A concept's belief is the
probability that the picture's subject is that concept or a kind of it.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from captioner.arrays import Floats, Ints
from captioner.data.concepts import ConceptTree
from captioner.data.model_file import ModelFile
from captioner.runtime.graphs import matrix_product

# The forms that are told apart, in the order of the model's rows, and the kind that each is of.
FORMS = {
    "photo": "photo",
    "drawing": "drawing",
    "painting": "drawing",
    "logo": "logo",
    "screenshot": "screenshot",
    "document": "document",
    "chart": "chart",
    "map": "map",
    "blank": "blank",
}
ART_FORMS = ("drawing", "painting")
SURE = 0.35  # the belief from which a concept is named rather than the one above it
_SHARE_OF_PARENT = 0.6  # that a kind needs, to be said in place of its parent
_CANDIDATES = 24
# A goldfinch is rare, but surely a bird, and is found where birds are. Things are less alike.
_FAMILIAR_PRESENCE, _FAMILIAR_BELIEF = 0.7, 0.5


class Recognition(NamedTuple):
    own: Floats  # [N], each concept's probability without its kinds'
    beliefs: Floats  # [N]
    presence: Floats  # [N], the log-probability of a mention; 0 if it is too rare to tell
    form: str
    form_belief: float
    rarity: float  # of its subject in training, from 1 rare; 0 to a model with one style
    is_rare: bool  # and no kind of a familiar animal, so that it gets the extra sets' style


class Recognizer:
    def __init__(self, model: ModelFile) -> None:
        self.tree = ConceptTree(model.header.concepts)
        parts, projection = model.part("concepts"), model.projection
        # The stored weights read the unit vector, so they fit any projection.
        heads = ("", "form_", "art_", "presence_")
        self._weight = np.concatenate([parts[f"{x}weight"] for x in heads])
        self._bias = np.concatenate([parts[f"{x}bias"] for x in heads])
        self._common = parts["common"].astype(int)  # the concepts that have a row for presence
        kinds = (x for x in self._common.tolist() if self.tree.concepts[x].parent >= 0)
        self._familiar = [x for x in kinds if self.tree.family(x) == "animal"]
        style = model.part("extra_style")
        self._rarity = style.get("rarity", np.zeros_like(parts["bias"]))  # [N]
        self._rare_from = style.get("bar", np.ones(1))[0]
        self._gain, self._mean, self._cues = projection.gain, projection.pooled_mean, parts["cues"]
        # In depth-first order, a concept and its kinds are one stretch of a running sum.
        lineages = self.tree.lineages
        self._order = np.array(sorted(range(len(lineages)), key=lambda x: lineages[x][::-1]))
        self._starts = np.argsort(self._order)
        self._ends = self._starts + np.bincount([x for lineage in lineages for x in lineage])

    def look(self, pooled: Floats) -> list[Recognition]:
        """From [P, G]."""
        logits = matrix_product(self._weight, (pooled / self._gain + self._mean).T).T + self._bias
        sizes = [len(self._order), len(FORMS), len(ART_FORMS)]
        own, forms, art, common = np.split(logits, np.cumsum(sizes), 1)
        # A photo and art are told apart a second time, in a way that holds for unseen styles.
        art, pictorial = np.pad(art, [(0, 0), (1, 0)]), forms[:, : 1 + len(ART_FORMS)]
        pictorial[:] = art - art.max(1, keepdims=True) + pictorial.max(1, keepdims=True)
        own, forms, presence = _softmax(own), _softmax(forms), np.zeros_like(own)
        presence[:, self._common] = -np.logaddexp(0, -common)
        sums = np.pad(own[:, self._order].cumsum(1, np.float64), [(0, 0), (1, 0)])
        beliefs = (sums[:, self._ends] - sums[:, self._starts]).astype(np.float32).clip(1e-12)
        names, rarities = list(FORMS), (own * self._rarity).sum(1) / self._rare_from
        is_familiar = (
            (presence[:, self._familiar] > math.log(_FAMILIAR_PRESENCE))
            & (beliefs[:, self._familiar] > _FAMILIAR_BELIEF)
        ).any(1)
        return [
            Recognition(
                own[row],
                beliefs[row],
                presence[row],
                names[odds.argmax()],
                float(odds[self._alike[odds.argmax()]].sum()),
                float(rarities[row]),
                bool(rarities[row] > 1 and not is_familiar[row]),
            )
            for row, odds in enumerate(forms)
        ]

    def are_kinds(self, concepts: Ints, of: int) -> NDArray[np.bool_]:
        """Which of the `concepts` are `of` itself, or a kind of it."""
        starts = self._starts[concepts]
        are: NDArray[np.bool_] = (self._starts[of] <= starts) & (starts < self._ends[of])
        return are

    @cached_property
    def _alike(self) -> list[list[bool]]:
        return [[kind == other for other in FORMS.values()] for kind in FORMS.values()]

    def candidates(self, seen: Recognition) -> list[int]:
        """The likeliest concepts, each as particular as its belief allows; the best first."""
        beliefs, count = seen.beliefs, min(_CANDIDATES, len(seen.own))

        def is_clear(kind: int, parent: int) -> bool:
            return bool(beliefs[kind] >= _SHARE_OF_PARENT * beliefs[parent])

        found: defaultdict[int, float] = defaultdict(float)
        for best in np.argpartition(seen.own, -count)[-count:].tolist():
            if said := list(self._said(best)):
                # The top of a tree, such as "animal", is too general to take a kind's place here.
                line = [x for x in said if self.tree.concepts[x].parent >= 0] or said
                clear = (x for x, parent in pairwise(line) if is_clear(x, parent))
                found[next(clear, line[-1])] += float(seen.own[best])
        return sorted(found, key=lambda x: (-found[x], x))

    def subject(self, seen: Recognition, candidates: list[int]) -> int | None:
        """The best of the `candidates` that is no person or, if unsure, what it is a kind of."""
        best = next((x for x in candidates if not self.tree.is_person(x)), None)
        if best is None:
            return None
        return next((x for x in self._said(best) if seen.beliefs[x] >= SURE), best)

    def _said(self, concept: int) -> Iterator[int]:
        return (x for x in self.tree.lineages[concept] if self.tree.concepts[x].use == "said")

    def cue(self, concept: int | None, is_extra: bool = False) -> Floats:
        """What tells a decoder the subject, its grammar, and whether the style is another set's."""
        number = None if concept is None else self.tree.concepts[concept].number
        flags = np.array([number is not None, number == "mass", number == "plural", is_extra])
        meaning = np.zeros_like(self._cues[0]) if concept is None else self._cues[concept]
        return np.concatenate([meaning, 3 * flags], dtype=np.float32)

    def similarity(self, one: int, other: int) -> float:
        a, b = self._cues[one], self._cues[other]
        return float(a @ b / np.sqrt((a @ a) * (b @ b)))


def _softmax(logits: Floats) -> Floats:
    odds: Floats = np.exp((logits - logits.max(1, keepdims=True)).clip(-60))
    odds /= odds.sum(1, keepdims=True)
    return odds
