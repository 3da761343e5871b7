"""Scores captions against references that are prepared once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from captioner.data.tokenizer import tokenize
from captioner.errors import CaptionerError
from captioner.scoring import bleu
from captioner.scoring.cider import Cider
from captioner.scoring.frequencies import DocumentFrequencies
from captioner.scoring.meteor import metric as meteor
from captioner.scoring.meteor.paraphrases import paraphrases
from captioner.scoring.metrics import KEYS, mean_statistics, metric_keys, scores_from
from captioner.scoring.ngrams import Floats, Integers, Overlap, ReferenceNgrams
from captioner.scoring.rouge import rouge_l
from captioner.scoring.wording import listed

_BLOCK = 5000  # captions scored at once, which bounds the working memory


@dataclass(frozen=True)
class Scores:
    """One system's result, in pycocoevalcap's keys and scale."""

    keys: tuple[str, ...]
    statistics: dict[str, Floats]  # for each metric (captions, its statistics)
    tokens: list[list[str]] = field(repr=False)

    @cached_property
    def scores(self) -> dict[str, float]:
        """Each metric over all the captions."""
        sums = {metric: rows.sum(0, keepdims=True) for metric, rows in self.statistics.items()}
        return {key: float(value[0]) for key, value in scores_from(sums, self.keys).items()}

    @cached_property
    def per_picture(self) -> dict[str, Floats]:
        """(captions,) each metric for each caption."""
        return scores_from(self.statistics, self.keys)


class Scorer:
    """Takes raw text: one list of references for each picture, then one caption for each.

    >>> scorer = Scorer([["A dog runs.", "A running dog."], ["Two cats."]], metrics="rouge")
    >>> scorer.score(["a dog runs", "two cats"]).scores
    {'ROUGE_L': 1.0}
    """

    def __init__(
        self,
        references: Sequence[Sequence[str]],
        metrics: str | Iterable[str] = KEYS,
        *,
        frequencies: DocumentFrequencies | None = None,
        names: Sequence[str] | None = None,
    ) -> None:
        """`frequencies` replace those of `references` in CIDEr; `names` are for messages."""
        self.keys = metric_keys(metrics)
        if "METEOR" in self.keys:
            paraphrases()  # now, since building their index takes more memory than scoring does
        self.references = [_tokenized(captions) for captions in references]
        if not self.references:
            raise CaptionerError("There are no pictures to score.")
        empty = [i for i, tokens in enumerate(self.references) if not (tokens and all(tokens))]
        if empty:
            pictures = listed([names[i] if names else f"index {i}" for i in empty], "picture")
            raise CaptionerError(f"A reference is missing or has no words for {pictures}.")

        self._bleu = any(key.startswith("Bleu") for key in self.keys)
        self._ngrams = self._cider = None
        if self._bleu or "CIDEr" in self.keys:
            self._ngrams = ReferenceNgrams([list(map(_words, each)) for each in self.references])
            if "CIDEr" in self.keys:
                self._cider = Cider(self._ngrams, frequencies)

    def score(self, captions: Sequence[str], pictures: Sequence[int] | None = None) -> Scores:
        """Score one caption a picture, or `captions[i]` for `pictures[i]`, which may repeat."""
        known = len(self.references)
        pictures = range(known) if pictures is None else pictures
        candidates = _tokenized(captions)
        if len(candidates) != len(pictures):
            raise CaptionerError(f"Got {len(candidates)} captions for {len(pictures)} pictures.")
        if not candidates:
            raise CaptionerError("There are no captions to score.")
        if not all(0 <= picture < known for picture in pictures):
            raise CaptionerError(f"Pictures are numbered from 0 to {known - 1}.")

        numbers = np.asarray(pictures, np.int64)
        blocks = [slice(at, at + _BLOCK) for at in range(0, len(numbers), _BLOCK)]
        parts = [self._statistics(candidates[block], numbers[block]) for block in blocks]
        statistics = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
        return Scores(self.keys, statistics, candidates)

    def _statistics(self, candidates: list[list[str]], pictures: Integers) -> dict[str, Floats]:
        statistics = {}
        if self._ngrams:
            overlap = Overlap(list(map(_words, candidates)), pictures, self._ngrams)
            if self._bleu:
                statistics["Bleu"] = bleu.statistics(overlap)
            if self._cider:
                statistics["CIDEr"] = mean_statistics(self._cider.of_overlap(overlap))
        if "METEOR" in self.keys:
            statistics["METEOR"] = meteor.statistics(candidates, pictures, self.references)
        if "ROUGE_L" in self.keys:
            references = (self.references[picture] for picture in pictures.tolist())
            statistics["ROUGE_L"] = mean_statistics(map(rouge_l, candidates, references))
        return statistics


def document_frequencies(references: Sequence[Sequence[str]]) -> DocumentFrequencies:
    """CIDEr's weights from the raw references of a set of pictures, to `save` or to score with."""
    words = [list(map(_words, _tokenized(captions))) for captions in references]
    return DocumentFrequencies.of(ReferenceNgrams(words))


def _tokenized(captions: Sequence[str]) -> list[list[str]]:
    if isinstance(captions, str) or not all(isinstance(text, str) for text in captions):
        raise CaptionerError(f"Expected a list of captions, got {captions!r:.80}.")
    return [tokenize(text).copy() for text in captions]  # a copy keeps no spare room


def _words(tokens: list[str]) -> list[str]:
    """A token such as `1 1/2` is one word for ROUGE-L and two for the other metrics."""
    text = " ".join(tokens)
    return text.split() if "\xa0" in text else tokens
