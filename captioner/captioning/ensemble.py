"""Several decoders as one: each next word's probability is the mean of theirs."""

from collections.abc import Sequence

import numpy as np

from captioner.arrays import Floats, Ints, to_numpy
from captioner.data.model_file import ModelFile
from captioner.data.vocabulary import UNKNOWN, Vocabulary
from captioner.runtime.decoder import DecoderRunner, Steps
from captioner.runtime.encoder import Features


def translation(source: Vocabulary, target: Vocabulary) -> Ints:
    """For each word of `source`, its number in `target`."""
    return np.array([target.numbers.get(word, UNKNOWN) for word in source.words])


class Ensemble:
    """The decoders of one model or of several."""

    def __init__(self, models: Sequence[ModelFile], decoders: Sequence[DecoderRunner]) -> None:
        self.decoders = decoders
        self._translations = [translation(models[0].vocabulary, x.vocabulary) for x in models[1:]]
        self._parents = self
        if any(x.parent for x in decoders):
            parents = [x.parent or x for x in models]
            self._parents = Ensemble(parents, [x.parent or x for x in decoders])

    def begin(
        self, features: Sequence[Features], rows: Ints, cues: Floats | None, back: int = 0
    ) -> Steps:
        """For some `rows` of each model's `features`, by the models so many parents `back`."""
        if back:
            return self._parents.begin(features, rows, cues, back - 1)
        members = [d.begin(x.of(rows), cues) for d, x in zip(self.decoders, features, strict=True)]
        if not self._translations:
            return members[0]
        return EnsembleSteps(members, [np.arange(len(self._translations[0])), *self._translations])


class EnsembleSteps:
    """Speaks the first model's vocabulary. `translations` lead from that to each member's own."""

    def __init__(self, members: Sequence[Steps], translations: Sequence[Ints]) -> None:
        self._members = list(zip(members, translations, strict=True))

    def step(self, words: Ints) -> Floats:
        probabilities = [
            np.exp(to_numpy(member.step(numbers[words])))[..., numbers] * (numbers != UNKNOWN)
            for member, numbers in self._members
        ]
        log_probs: Floats = np.log(np.mean(probabilities, 0) + 1e-30)
        return log_probs

    def keep(self, pictures: Ints, parents: Ints) -> None:
        for member, _ in self._members:
            member.keep(pictures, parents)
