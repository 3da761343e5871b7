"""Pooled vectors for captions that have no picture.

CLIP puts a picture near its captions, but not on them. A linear map from the captions' mean
vector to the picture's is fitted on the run's real pairs. What it leaves unexplained is borrowed
from a real pair with similar captions, since a kitchen differs from its captions in other ways than
a zebra does. With few pairs or none, the map falls back on the identity and the rest on noise.
"""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median_low

import numpy as np
import torch
from torch.nn import functional

from captioner.data.datasets import Item
from captioner.evaluation.items import with_pictures
from captioner.features.cache import FeatureCache
from captioner.features.text import TextCache

_MOST_PAIRS = 12_000
_NEIGHBOURS = 50
_PRIOR_PAIRS = 500  # the fall-back counts as much as this many pairs
_PRIOR_CORRELATION = 0.5
_NOISE = 0.5  # so that a borrowed part is never twice the same
_CHUNK = 1024


class StandIns:
    def __init__(
        self,
        items: Sequence[Item],
        pairs: Sequence[Item],
        texts: TextCache,
        pictures: FeatureCache,
        *,
        is_one_space: bool,
    ) -> None:
        """For the `items` without pictures, from their `pairs_for`."""
        text = _mean_vectors([item.captions for item in items], texts)  # [items, G]
        centre, spread = text.mean(0), (text - text.mean(0)).std() + 1e-6
        text = (text - centre) / spread
        inputs = outputs = torch.zeros(1, text.shape[1])  # [pairs, G]; zeros change no fit
        if pairs:
            inputs = (_mean_vectors([item.captions for item in pairs], texts) - centre) / spread
            outputs = torch.from_numpy(pictures.pooled(pairs))

        prior = _PRIOR_PAIRS * torch.eye(text.shape[1])
        fall_back = _PRIOR_CORRELATION * prior if is_one_space else 0
        mapping = torch.linalg.solve(inputs.T @ inputs + prior, inputs.T @ outputs + fall_back)
        trust = len(pairs) / (len(pairs) + _PRIOR_PAIRS)
        self._means: torch.Tensor = (text @ mapping).half()
        self._unexplained: torch.Tensor = trust**0.5 * (outputs - inputs @ mapping)  # [pairs, G]
        self._noise = (trust * _NOISE**2 + (1 - trust) * (1 - _PRIOR_CORRELATION**2)) ** 0.5
        directions, count = functional.normalize(inputs).T, min(_NEIGHBOURS, len(inputs))
        nearest = [(some @ directions).topk(count).indices for some in text.split(_CHUNK)]
        self._neighbours = torch.cat(nearest).numpy()  # [items, count]
        self._rows = {item.key: row for row, item in enumerate(items)}

    def draw(self, items: Sequence[Item], seeds: Sequence[int]) -> torch.Tensor:
        """[items, G]"""
        rows = [self._rows[item.key] for item in items]
        lenders, noise = [], []
        for row, chance in zip(rows, map(np.random.default_rng, seeds), strict=True):
            lenders.append(self._neighbours[row, chance.integers(self._neighbours.shape[1])])
            noise.append(chance.standard_normal(self._means.shape[1], np.float32))
        pooled = self._means[rows].float() + self._unexplained[lenders]
        return pooled.add(torch.from_numpy(np.stack(noise)), alpha=self._noise)


def pairs_for(items: Sequence[Item], train: Sequence[Item]) -> list[Item]:
    """Pictures with as many captions as the text has, since a mean of five says more than one."""
    size = median_low(len(item.captions) for item in items)
    return [
        replace(item, captions=item.captions[:size])
        for item in with_pictures(train)
        if len(item.captions) >= size and not item.is_extra
    ][:_MOST_PAIRS]


def _mean_vectors(groups: Sequence[Sequence[str]], texts: TextCache) -> torch.Tensor:
    return torch.from_numpy(np.stack([texts.read(captions).mean(0) for captions in groups]))
