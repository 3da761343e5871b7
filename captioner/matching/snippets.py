"""The chain MRF that cuts a sentence into snippets, each with one region."""

from itertools import groupby
from typing import NamedTuple

import numpy as np

from captioner.matching.texts import WORD
from captioner.runtime.graphs import Floats, Ints

DEFAULT_BONUS = 1.0


class Snippet(NamedTuple):
    start: int  # characters of the sentence
    stop: int
    region: int
    score: float  # its words' mean


def viterbi(scores: Floats, bonus: float) -> Ints:
    """The region for each word that gives the highest total of `scores` [words, regions].

    Each pair of neighbours that take the same region adds `bonus`, which is not negative.
    """
    totals = [scores[0].astype(np.float64)]
    for row in scores[1:]:
        totals.append(row + np.maximum(totals[-1] + bonus, totals[-1].max()))
    path = [totals[-1].argmax()]
    for total in reversed(totals[:-1]):
        path.append(path[-1] if total[path[-1]] + bonus >= total.max() else total.argmax())
    return np.array(path[::-1], np.int64)


def cut_sentence(sentence: str, scores: Floats, bonus: float) -> list[Snippet]:
    """The runs of words that share a region. `scores` is [words, regions]."""
    words = zip(WORD.finditer(sentence), viterbi(scores, bonus).tolist(), scores, strict=False)
    snippets = []
    for region, group in groupby(words, lambda word: word[1]):
        spans, _, rows = zip(*group, strict=True)
        score = float(np.mean([row[region] for row in rows]))
        snippets.append(Snippet(spans[0].start(), spans[-1].end(), region, score))
    return snippets
