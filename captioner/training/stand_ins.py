"""Pooled vectors for captions that have no picture.

CLIP puts a picture near its captions, but not on them. A linear map from the captions' mean
vector to the picture's is fitted on the run's real pairs, and what it leaves unexplained is added
back as Gaussian noise. A stand-in then says as much about its captions as a real picture does, and
no more. With few pairs or none, the map falls back on the identity and the noise on white noise.
"""

from collections.abc import Sequence
from statistics import median_low

import numpy as np
import torch

from captioner.features.cache import FeatureCache
from captioner.features.text import TextCache
from captioner.runtime.graphs import Floats
from captioner.training.corpus import Item, with_pictures

_MOST_PAIRS = 12_000
_PRIOR_PAIRS = 500  # the fall-back counts as much as this many pairs
_PRIOR_CORRELATION = 0.5
_CHUNK = 1024


class StandIns:
    def __init__(
        self, items: Sequence[Item], train: Sequence[Item], texts: TextCache, pictures: FeatureCache
    ) -> None:
        """For the `items` without pictures, from the pairs among `train`."""
        pairs = pairs_for(items, train)
        text = _mean_vectors([item.captions for item in items], texts)  # [items, G]
        centre, spread = text.mean(0), (text - text.mean(0)).std() + 1e-6
        identity = torch.eye(text.shape[1])
        inputs = outputs = torch.zeros(0, len(identity))  # [pairs, G]
        if pairs:
            inputs = (_mean_vectors([item.captions for item in pairs], texts) - centre) / spread
            chunks = [pairs[start : start + _CHUNK] for start in range(0, len(pairs), _CHUNK)]
            pooled = [pictures.read([item.key for item in chunk])[1].copy() for chunk in chunks]
            outputs = torch.from_numpy(np.concatenate(pooled)).float()

        prior = _PRIOR_PAIRS * identity
        mapping = torch.linalg.solve(
            inputs.T @ inputs + prior, inputs.T @ outputs + _PRIOR_CORRELATION * prior
        )
        unexplained = outputs - inputs @ mapping
        scatter = unexplained.T @ unexplained + (1 - _PRIOR_CORRELATION**2) * prior
        self._noise: torch.Tensor = torch.linalg.cholesky(scatter / (len(pairs) + _PRIOR_PAIRS)).T
        self._means: torch.Tensor = ((text - centre) / spread @ mapping).half()
        self._rows = {item.key: row for row, item in enumerate(items)}

    def draw(self, items: Sequence[Item], seeds: Sequence[int]) -> torch.Tensor:
        """[items, G]"""
        noise: list[Floats] = [
            np.random.default_rng(seed).standard_normal(len(self._noise), np.float32)
            for seed in seeds
        ]
        means = self._means[[self._rows[item.key] for item in items]].float()
        return means + torch.from_numpy(np.stack(noise)) @ self._noise


def pairs_for(items: Sequence[Item], train: Sequence[Item]) -> list[Item]:
    """Pictures with as many captions as the text has, since a mean of five says more than one."""
    size = median_low(len(item.captions) for item in items)
    return [
        Item(item.name, item.picture, item.key, item.captions[:size])
        for item in with_pictures(train)
        if len(item.captions) >= size and not item.is_extra
    ][:_MOST_PAIRS]


def _mean_vectors(groups: Sequence[Sequence[str]], texts: TextCache) -> torch.Tensor:
    return torch.from_numpy(np.stack([texts.read(captions).mean(0) for captions in groups]))
