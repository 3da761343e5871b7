"""Retrieval by a matching model's scores."""

from collections.abc import Sequence

import numpy as np

from captioner.evaluation.ranks import retrieval_scores
from captioner.matching.texts import ClipText, embed_texts, pair_scores
from captioner.runtime.matcher import MatcherRunner, Regions


def matching_scores(
    runner: MatcherRunner, clip: ClipText, regions: Regions, captions: Sequence[Sequence[str]]
) -> dict[str, float]:
    """Recall@k and median rank of each picture's captions among all of them, and the reverse."""
    texts = embed_texts(runner, clip, [text for some in captions for text in some])
    owners = np.repeat(np.arange(len(captions)), [len(some) for some in captions])
    return retrieval_scores(pair_scores(regions.vectors, texts), owners)
