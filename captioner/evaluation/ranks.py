"""Recall@k and median rank, from any model's scores of pictures against captions."""

import numpy as np

from captioner.arrays import Floats, Ints

_CUTOFFS = (1, 5, 10)


def retrieval_scores(scores: Floats, owners: Ints) -> dict[str, float]:
    """From `scores` [pictures, captions], where higher is better, and each caption's picture.

    A picture is ranked by the best of its own captions. A tie counts against the right answer, so
    that a model gains nothing by giving everything the same score.
    """
    is_own = owners == np.arange(len(scores))[:, None]  # [pictures, captions]
    return {
        f"{direction}_{name}": value
        for direction, ranks in [
            ("image_to_text", _ranks(scores, is_own)),
            ("text_to_image", _ranks(scores.T, is_own.T)),
        ]
        for name, value in summarize_ranks(ranks).items()
    }


def summarize_ranks(ranks: Ints) -> dict[str, float]:
    """`ranks` count from 1. Recall is a share, from 0 to 1."""
    recalls = {f"R@{k}": float((ranks <= k).mean()) for k in _CUTOFFS}
    return recalls | {"median_rank": float(np.median(ranks))}


def _ranks(scores: Floats, is_right: np.typing.NDArray[np.bool_]) -> Ints:
    best = scores.max(1, where=is_right, initial=-np.inf, keepdims=True)
    ranks: Ints = 1 + (~(scores < best) & ~is_right).sum(1)  # written so that NaN ranks last
    return ranks
