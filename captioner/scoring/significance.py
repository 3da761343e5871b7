"""Intervals and paired tests. Both resample each picture's statistics, never its scores.

CIDEr's document frequencies stay fixed, and the seed is fixed, so a run can be repeated.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from captioner.scoring.metrics import scores_from
from captioner.scoring.ngrams import Floats
from captioner.scoring.scorer import Scores

RESAMPLES = 1000
_BLOCK_CELLS = 200_000


def resampled(system: Scores) -> dict[str, Floats]:
    """(resamples,) each score on bootstrap resamples, which are the same for every system."""
    rows = _side_by_side(system)
    size, random = len(rows), np.random.default_rng(0)
    if size < 2:
        return {}
    sums = []
    for count in _blocks(size):
        weights = np.empty((count, size))
        for row, draws in zip(weights, random.integers(size, size=(count, size)), strict=True):
            row[:] = np.bincount(draws, minlength=size)
        sums.append(weights @ rows)
    return _scores(system, np.concatenate(sums))


def intervals(system: Scores) -> dict[str, tuple[float, float]]:
    """95% percentile bootstrap intervals. One picture has none."""
    return percentiles(resampled(system))


def percentiles(samples: Mapping[str, Floats]) -> dict[str, tuple[float, float]]:
    tail = RESAMPLES // 40
    ordered = {key: np.sort(x) for key, x in samples.items()}
    return {key: (float(x[tail]), float(x[-tail - 1])) for key, x in ordered.items()}


def corrected(values: Sequence[float]) -> list[float]:
    """Holm's correction: the chance of any false finding among these tests stays at the level."""
    result, highest = list(values), 0.0
    for rank, at in enumerate(sorted(range(len(values)), key=values.__getitem__)):
        result[at] = highest = min(1.0, max(highest, (len(values) - rank) * values[at]))
    return result


def p_values(system: Scores, baseline: Scores) -> dict[str, float]:
    """The two-sided paired randomization test: each picture's two captions may swap systems."""
    ours, theirs = _side_by_side(system), _side_by_side(baseline)
    change, random = theirs - ours, np.random.default_rng(0)
    swaps = (random.integers(2, size=(n, len(ours)), dtype=bool) for n in _blocks(len(ours)))
    moved = np.concatenate([block.astype(np.float64) @ change for block in swaps])
    # Rounding can take a sum of nothing just below zero.
    first = _scores(system, np.maximum(0, ours.sum(0) + moved))
    second = _scores(system, np.maximum(0, theirs.sum(0) - moved))
    values = {}
    for key in system.keys:
        observed = abs(system.scores[key] - baseline.scores[key])
        as_large = np.abs(first[key] - second[key]) >= observed - 1e-12
        values[key] = (1 + int(as_large.sum())) / (1 + RESAMPLES)
    return values


def _blocks(size: int) -> Iterator[int]:
    step = max(10, _BLOCK_CELLS // size)
    return (min(step, RESAMPLES - start) for start in range(0, RESAMPLES, step))


def _side_by_side(system: Scores) -> Floats:
    return np.concatenate(list(system.statistics.values()), axis=1)


def _scores(system: Scores, sums: Floats) -> dict[str, Floats]:
    ends = np.cumsum([rows.shape[1] for rows in system.statistics.values()])
    parts = np.split(sums, ends[:-1], axis=1)
    return scores_from(dict(zip(system.statistics, parts, strict=True)), system.keys)
