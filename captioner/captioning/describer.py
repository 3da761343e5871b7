"""From a batch's features to its captions, in the decoder's own words."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from captioner.arrays import Floats, Ints
from captioner.captioning.confidence import confidence, familiarities
from captioner.captioning.options import CaptionOptions
from captioner.captioning.writer import Writer
from captioner.data.model_file import ModelFile
from captioner.runtime.decoder import Steps


@dataclass(frozen=True)
class Caption:
    text: str
    confidence: float  # from 0 to 1
    alternatives: tuple["Caption", ...] = ()  # the rest of the n best
    kind: str | None = None  # of picture, such as "photo"; None from a model without concepts
    keywords: tuple[str, ...] = ()  # best first


class Batch(NamedTuple):
    # Decodes some of the pictures, given their cues, and perhaps how many parents to go back.
    begin: Callable[..., Steps]
    pooled: Floats  # [P, G]
    identities: Sequence[bytes | memoryview]  # which seed each picture's draws
    detail: Sequence[float] | None = None  # 0 for a blank picture, if the pixels are at hand

    def of(self, rows: Ints, back: int) -> "Batch":
        """Some of the pictures, for the model so many parents back."""

        def begin(some: Ints, cues: Floats | None, further: int = 0) -> Steps:
            return self.begin(rows[some], cues, back + further)

        detail = self.detail and [self.detail[x] for x in rows]
        return Batch(begin, self.pooled[rows], [self.identities[x] for x in rows], detail)


class Description(NamedTuple):
    caption: Caption
    subject: int | None = None  # the concept that the decoder was given
    is_extra: bool = False  # in the extra sets' style


class Lead(NamedTuple):
    """How to lead a decoder through a text."""

    words: list[int]
    places: list[int]  # in `words`, of each of the text's tokens
    cue: Floats  # [cue channels]


class Describer:
    def __init__(self, model: ModelFile, options: CaptionOptions) -> None:
        self._model, self._options, self._writer = model, options, Writer(model, options)

    def describe(self, batch: Batch) -> list[Description]:
        steps = batch.begin(np.arange(len(batch.pooled)), None)
        return [
            Description(self._caption([(self._writer.words(x), confidence(x, odds)) for x in some]))
            for some, odds in zip(
                self._writer.write(steps, batch.identities), self._familiarities(batch), strict=True
            )
        ]

    def lead(self, text: str, subject: int | None = None, is_extra: bool = False) -> Lead:
        words = self._model.vocabulary.encode(text)
        return Lead(words, list(range(len(words))), np.zeros(0, np.float32))

    def _familiarities(self, batch: Batch) -> list[float]:
        known = familiarities(batch.pooled, self._model.part("familiar").get("prototypes"))
        return list(map(float, known * (batch.detail or 1)))

    def _caption(self, ranked: Sequence[tuple[str, float]]) -> Caption:
        """From the n best sentences, each with its confidence."""
        best, *rest = (Caption(self._writer.styled(text), odds) for text, odds in ranked)
        return replace(best, alternatives=tuple(rest))
