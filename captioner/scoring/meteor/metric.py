"""METEOR's statistics for each candidate, and the score that they give."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from captioner.scoring.meteor.aligner import align
from captioner.scoring.meteor.matches import WordMatcher
from captioner.scoring.meteor.sentences import Sentences
from captioner.scoring.ngrams import Floats, Integers, expand, lengths_of, offsets_of, sorted_set

_ALPHA, _BETA, _GAMMA = 0.85, 0.2, 0.6
# Candidate words times reference words aligned at once: small enough for the processor's cache.
_BATCH_CELLS = 200_000


def statistics(
    candidates: Sequence[Sequence[str]],
    pictures: Integers,
    references: Sequence[Sequence[Sequence[str]]],
) -> Floats:
    """(candidates, 6) against each one's best reference, the first of equals.

    `references` are pictures x references x tokens, of which only those of `pictures` are prepared.
    The columns are the matched weight and the whole weight of the candidate, the same two of
    the reference, the mean of their matched words, and the chunks.
    """
    wanted = sorted_set(pictures)
    pictures = np.searchsorted(wanted, pictures)
    by_picture = [references[picture] for picture in wanted.tolist()]
    picture_offsets = offsets_of(lengths_of(by_picture))
    ours = Sentences(candidates)
    theirs = Sentences(list(chain.from_iterable(by_picture)))
    matcher = WordMatcher(ours, theirs)
    best = np.zeros((len(candidates), 6))
    reference_words = np.diff(theirs.word_offsets[picture_offsets])[pictures]
    for batch in _batches(ours.lengths, reference_words):
        owners, paired = expand(picture_offsets, pictures[batch])
        lengths = ours.lengths[batch[owners]], theirs.lengths[paired]
        matches = matcher.matches(batch, owners, paired)
        our_weight, their_weight, words, chunks = align(matches, *lengths).T
        whole = (words == sum(lengths)) & (chunks == 1)
        rows = np.column_stack([
            our_weight / 20, ours.weights[batch[owners]] / 4,
            their_weight / 20, theirs.weights[paired] / 4,
            words / 2, chunks * ~whole,
        ])  # fmt: skip
        ranked = np.lexsort((-scores(rows)["METEOR"], owners))
        best[batch] = rows[ranked[np.searchsorted(owners, np.arange(len(batch)))]]
    return best


def scores(sums: Floats) -> dict[str, Floats]:
    """METEOR from (rows, 6) statistics, each row one picture's or the sum over a corpus."""
    our_matched, ours, their_matched, theirs, words, chunks = sums.T
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = 1 / ((1 - _ALPHA) / (our_matched / ours) + _ALPHA / (their_matched / theirs))
        return {"METEOR": np.nan_to_num(mean * (1 - _GAMMA * (chunks / words) ** _BETA))}


def _batches(lengths: Integers, reference_words: Integers) -> Iterator[Integers]:
    """Candidates of like length together, so that a long one does not widen the others' paths."""
    order = np.argsort(lengths, kind="stable")
    groups = np.cumsum(((lengths + 1) * reference_words)[order]) // _BATCH_CELLS
    if len(order):
        yield from np.split(order, np.flatnonzero(np.diff(groups)) + 1)
