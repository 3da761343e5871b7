"""The features of a batch: from the cache, from an encoder being tuned, or from text."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import zip_longest

import numpy as np
import torch
from torch import Tensor, nn

from captioner.data.datasets import Item
from captioner.data.model_file import ModelFile
from captioner.data.pictures import load_pixels
from captioner.features.cache import FeatureCache, mirrored
from captioner.features.stream import map_batches
from captioner.models.encoder import Encoder
from captioner.training.captioning.stand_ins import StandIns

_CROP = 224 / 256

_Crops = tuple[tuple[Item, int | None], ...]  # pictures, each with the seed of its crop or none


class Inputs(nn.Module):
    """With an `encoder`, which is then trained, pictures go round the cache."""

    def __init__(
        self,
        model: ModelFile,
        cache: FeatureCache,
        stand_ins: StandIns | None,
        encoder: Encoder | None,
        device: str,
        *,
        flip: bool = False,
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.cache, self._stand_ins, self._device, self._flip = cache, stand_ins, device, flip
        self._size = model.header.encoder.size
        self._projection = [torch.tensor(part, device=device) for part in model.projection]
        self._loader = ThreadPoolExecutor(1)
        self._ahead: dict[_Crops, Future[Tensor]] = {}
        if encoder:
            encoder.head.requires_grad_(False)

    def train(self, mode: bool = True) -> "Inputs":
        """Batch norm keeps its published statistics: they do not depend on the batch's size."""
        return super().train(False)

    def prefetch(self, items: Sequence[Item], seeds: Sequence[int]) -> None:
        """Load a coming step's pictures while the encoder works on the present one's."""
        if items[0].picture is not None:
            crops = _crops(items, seeds)
            self._ahead[crops] = self._loader.submit(self._load, crops)

    def forward(
        self, items: Sequence[Item], seeds: Sequence[int] | None = None
    ) -> tuple[Tensor, Tensor]:
        """The grid [P, C, D] and pooled vector [P, G]. `seeds` ask for augmentation.

        The items either all have pictures or all lack them; then the grid has no cells.
        """
        if items[0].picture is None:
            assert self._stand_ins
            seeds = seeds or [int.from_bytes(item.key[:4]) for item in items]
            pooled = self._stand_ins.draw(items, seeds).to(self._device)
            return pooled.new_zeros(len(items), 0, self._projection[1].shape[1]), pooled
        if self.encoder:
            crops = _crops(items, seeds)
            pixels = self._ahead.pop(crops).result() if crops in self._ahead else self._load(crops)
            grid, pooled = self.encoder(pixels.to(self._device), *self._projection)
            return grid, pooled
        keys = [item.key for item in items]
        if self._flip and seeds and not items[0].phrases:
            keys = [mirrored(k) if seed % 2 else k for k, seed in zip(keys, seeds, strict=True)]
        grid, pooled = (torch.from_numpy(x).to(self._device).float() for x in self.cache.read(keys))
        return grid, pooled

    def _load(self, crops: _Crops) -> Tensor:
        loaded = map_batches(lambda some: [self._pixels(*crop) for crop in some], crops, "cpu")
        return torch.stack(list(loaded))

    def _pixels(self, item: Item, seed: int | None) -> Tensor:
        """[size, size, 3]; with a seed, cropped from a larger picture and perhaps flipped."""
        assert item.picture is not None
        if seed is None:
            return torch.tensor(load_pixels(item.picture, self._size))
        larger = round(self._size / _CROP)
        top, left = np.random.default_rng(seed).integers(0, larger - self._size + 1, 2).tolist()
        whole = torch.tensor(load_pixels(item.picture, larger))
        crop = whole[top : top + self._size, left : left + self._size]
        return crop.flip(1) if seed % 2 else crop


def _crops(items: Sequence[Item], seeds: Sequence[int] | None) -> _Crops:
    """Pictures with boxes are never cropped or flipped, since their boxes would not follow."""
    return tuple(zip_longest(items, seeds if seeds and not items[0].phrases else ()))
