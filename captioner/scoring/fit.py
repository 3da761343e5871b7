"""Fit and RefFit: how well a caption goes with its picture, in an encoder's joint space.

Both are 0 for a COCO caption of another photo and 1 for one of the photo itself, on average. All
that they take from other pictures is in the shipped background, so each caption is scored alone.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from captioner.files import WEIGHTS, write_atomically
from captioner.scoring.cider import Cider
from captioner.scoring.frequencies import DocumentFrequencies
from captioner.scoring.metrics import mean_statistics
from captioner.scoring.ngrams import Floats, ReferenceNgrams

Vectors = NDArray[np.floating[Any]]  # (rows, the joint space's width), of unit length
Tokens = Sequence[Sequence[str]]

BACKGROUND = WEIGHTS / "fit_background.safetensors"
_WEIGHT_OF_REFERENCES = 0.5
# CIDEr's weights are rounded to those of so many pictures, which leaves a small table.
_PICTURES_FOR_WEIGHTS = 200


@dataclass(frozen=True)
class Centre:
    """Where COCO's photos and captions lie in one encoder's space."""

    picture: Vectors  # (width,)
    caption: Vectors  # (width,)
    scale: float  # the mean product of a photo and its own caption, both centred

    @classmethod
    def of(cls, pictures: Vectors, captions: Vectors) -> "Centre":
        picture, caption = (x.mean(0).astype(np.float16) for x in (pictures, captions))
        return cls(picture, caption, float(cls(picture, caption, 1).fit(pictures, captions).mean()))

    def fit(self, pictures: Vectors, captions: Vectors) -> Floats:
        """(pairs,) the cosine, less what each side has with the background, and scaled."""
        left = pictures.astype(np.float64) - self.picture
        right = captions.astype(np.float64) - self.caption
        products: Floats = (left * right).sum(1)
        return products / self.scale


@dataclass(frozen=True)
class Consensus:
    """The root of CIDEr with fixed weights, on Fit's scale."""

    frequencies: DocumentFrequencies
    unrelated: float  # its mean for a caption of another photo
    own: float  # and for one of the photo itself

    @classmethod
    def of(cls, captions: Sequence[Tokens]) -> "Consensus":
        """From several captions of each photo. The first is scored against the others."""
        whole = DocumentFrequencies.of(ReferenceNgrams(captions))
        frequencies = whole.as_if(min(_PICTURES_FOR_WEIGHTS, len(captions)))
        firsts, others = [x[0] for x in captions], [x[1:] for x in captions]
        roots = cls(frequencies, 0, 1).score
        unrelated = roots(firsts[1:] + firsts[:1], others).mean()
        return cls(frequencies, unrelated, roots(firsts, others).mean())

    def score(self, candidates: Tokens, references: Sequence[Tokens]) -> Floats:
        """(pictures,) of one candidate for each picture."""
        cider = Cider(references, self.frequencies).score(candidates, range(len(candidates)))
        return (np.sqrt(cider) - self.unrelated) / (self.own - self.unrelated)


@dataclass(frozen=True)
class Background:
    centres: dict[str, Centre]  # by encoder
    consensus: Consensus

    @classmethod
    def load(cls, path: Path = BACKGROUND) -> "Background":
        from safetensors.numpy import load_file

        arrays = load_file(path)
        names = [key.removesuffix(".means") for key in arrays if key.endswith(".means")]
        centres = {}
        for name in names:
            picture, caption = arrays[f"{name}.means"]
            centres[name] = Centre(picture, caption, arrays[f"{name}.scale"].item())
        frequencies = DocumentFrequencies.of_arrays(arrays.__getitem__)
        return cls(centres, Consensus(frequencies, *arrays["consensus"].tolist()))

    def save(self, path: Path) -> None:
        write_atomically(path, self._bytes())

    def fingerprint(self) -> str:
        return sha256(self._bytes()).hexdigest()[:8]

    def _bytes(self) -> bytes:
        from safetensors.numpy import save

        arrays = self.consensus.frequencies.arrays()
        arrays["consensus"] = np.array([self.consensus.unrelated, self.consensus.own])
        for name, centre in self.centres.items():
            arrays[f"{name}.means"] = np.stack([centre.picture, centre.caption])
            arrays[f"{name}.scale"] = np.array([centre.scale])
        return save(arrays)


@dataclass(frozen=True)
class Fit:
    """Scores one caption for each of `pictures`. `read` gives captions' vectors, in blocks."""

    encoder: str
    precision: str
    pictures: Sequence[Vectors]  # each (width,)
    read: Callable[[Sequence[str]], Iterable[Vectors]]
    background: Background

    def statistics(
        self, captions: Sequence[str], tokens: Tokens, references: Sequence[Tokens] | None
    ) -> dict[str, Floats]:
        centre, fit, start = self.background.centres[self.encoder], np.zeros(len(captions)), 0
        for block in self.read(captions):
            rows = slice(start, start := start + len(block))
            fit[rows] = centre.fit(np.stack(self.pictures[rows]), block)
        fit[[not any(map(str.isalnum, text)) for text in captions]] = 0  # they say nothing
        statistics = {"Fit": mean_statistics(fit)}
        if references:
            consensus = _WEIGHT_OF_REFERENCES * self.background.consensus.score(tokens, references)
            statistics["RefFit"] = mean_statistics((fit + consensus) / (1 + _WEIGHT_OF_REFERENCES))
        return statistics

    def signature(self) -> str:
        return f"{self.encoder}-{self.precision}-{self.background.fingerprint()}"
