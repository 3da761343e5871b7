"""BLEU-1 to BLEU-4 (Papineni et al. 2002), with pycocoevalcap's guards against zero."""

import numpy as np

from captioner.scoring.ngrams import LONGEST, Floats, Overlap

_TINY, _SMALL = 1e-15, 1e-9


def statistics(overlap: Overlap) -> Floats:
    """(candidates, 9): clipped matches for each n, n-grams for each n, closest reference length."""
    lengths = overlap.candidates.lengths
    matches = []
    for ours, shared in zip(overlap.candidates.orders, overlap.orders, strict=True):
        allowed = np.zeros(len(ours.counts), shared.reference_counts.dtype)
        np.maximum.at(allowed, shared.candidate_entries, shared.reference_counts)
        clipped = np.minimum(ours.counts, allowed)
        matches.append(np.bincount(ours.sentences(), clipped, len(lengths)))
    totals = [np.maximum(0, lengths - n) for n in range(LONGEST)]

    owners = overlap.pair_candidates
    gaps = np.abs(overlap.reference_lengths - lengths[owners])
    ranked = np.lexsort((overlap.reference_lengths, gaps, owners))
    closest = overlap.reference_lengths[ranked[np.searchsorted(owners, np.arange(len(lengths)))]]
    return np.column_stack([*matches, *totals, closest]).astype(np.float64)


def scores(sums: Floats) -> dict[str, Floats]:
    """BLEU from (rows, 9) statistics, each row one picture's or the sum over a corpus."""
    matches, totals = sums[:, :LONGEST], sums[:, LONGEST:-1]
    precisions = np.cumprod((matches + _TINY) / (totals + _SMALL), axis=1)
    ratio = (totals[:, 0] + _TINY) / (sums[:, -1] + _SMALL)
    brevity = np.exp(np.minimum(0, 1 - 1 / ratio))
    return {f"Bleu_{n}": precisions[:, n - 1] ** (1 / n) * brevity for n in range(1, LONGEST + 1)}
