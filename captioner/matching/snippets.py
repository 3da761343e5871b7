"""The chain MRF that cuts a sentence into snippets, each with one region."""

from itertools import groupby
from typing import NamedTuple

import numpy as np

from captioner.arrays import Floats, Ints
from captioner.data.english import DANGLING_WORDS
from captioner.matching.texts import WORD

DEFAULT_BONUS = 0.25
_RANK_COST, _WHOLE_PICTURE_RANK = 0.35, 100


class Snippet(NamedTuple):
    start: int  # characters of the sentence
    stop: int
    region: int
    score: float  # its words' mean


def region_scores(words: Floats, regions: Floats) -> Floats:
    """[words, R] from [words, J] and [R, J]: the whole picture, then boxes by their objectness.

    Retrieval needs only a word's best score, which the whole picture or an odd scrap gives as well
    as the thing itself. So regions are brought to one length, and the less likely ones pay a cost.
    """
    evened = regions / np.sqrt(np.square(regions).mean(1, keepdims=True) + 1e-9)
    ranks = np.array([_WHOLE_PICTURE_RANK, *range(1, len(regions))], np.float32)
    return np.asarray(words @ evened.T - _RANK_COST * np.log(ranks))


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
    found, path = list(WORD.finditer(sentence))[: len(scores)], viterbi(scores, bonus).tolist()
    # "A" and "with" show nothing, and belong with the words that they lead to.
    for place in reversed(range(len(found) - 1)):
        if found[place][0].lower() in DANGLING_WORDS:
            path[place] = path[place + 1]
    words = zip(found, path, scores, strict=False)
    snippets = []
    for region, group in groupby(words, lambda word: word[1]):
        spans, _, rows = zip(*group, strict=True)
        score = float(np.mean([row[region] for row in rows]))
        snippets.append(Snippet(spans[0].start(), spans[-1].end(), region, score))
    return snippets
