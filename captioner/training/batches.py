"""The features of a batch: from the cache, from an encoder being tuned, or from text."""

from collections.abc import Sequence
from itertools import zip_longest

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torchvision.transforms.v2 import functional as transforms

from captioner.data.model_file import ModelFile
from captioner.data.pictures import load_pixels
from captioner.features.cache import FeatureCache, mirrored
from captioner.features.stream import map_batches
from captioner.models.encoder import Encoder
from captioner.training.captioning.stand_ins import StandIns
from captioner.training.corpus import Item

_CROP = 224 / 256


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
        self._cache, self._stand_ins, self._device, self._flip = cache, stand_ins, device, flip
        self._size = model.header.encoder.size
        self._projection = [torch.tensor(part, device=device) for part in model.projection]
        if encoder:
            encoder.head.requires_grad_(False)

    def train(self, mode: bool = True) -> "Inputs":
        """Batch norm keeps its published statistics: they do not depend on the batch's size."""
        return super().train(False)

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
            jobs = list(zip_longest(items, seeds or ()))
            pixels = map_batches(lambda some: [self._pixels(*job) for job in some], jobs, "cpu")
            grid, pooled = self.encoder(
                torch.stack(list(pixels)).to(self._device), *self._projection
            )
            return grid, pooled
        keys = [item.key for item in items]
        if self._flip and seeds:
            keys = [mirrored(k) if seed % 2 else k for k, seed in zip(keys, seeds, strict=True)]
        grid, pooled = (
            torch.from_numpy(x).to(self._device).float() for x in self._cache.read(keys)
        )
        return grid, pooled

    def _pixels(self, item: Item, seed: int | None) -> Tensor:
        """[size, size, 3]; with a seed, cropped from a larger picture and perhaps flipped."""
        assert item.picture is not None
        if seed is None:
            return torch.tensor(load_pixels(item.picture, self._size))
        larger = round(self._size / _CROP)
        top, left = np.random.default_rng(seed).integers(0, larger - self._size + 1, 2).tolist()
        image = Image.fromarray(load_pixels(item.picture, larger))
        image = transforms.crop(image, top, left, self._size, self._size)
        return torch.tensor(np.asarray(transforms.horizontal_flip(image) if seed % 2 else image))
