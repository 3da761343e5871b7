"""The features of a batch: from the cache, from an encoder being tuned, or from text."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property, partial
from itertools import zip_longest

import numpy as np
import torch
from torch import Tensor, nn

from captioner.data.datasets import Item
from captioner.data.encoders import QUICK_TEXT
from captioner.data.model_file import ModelFile
from captioner.data.pictures import load_pixels
from captioner.errors import UsageError
from captioner.evaluation.items import with_pictures
from captioner.features.cache import FeatureCache, mirrored
from captioner.features.stream import map_batches
from captioner.features.text import TextCache
from captioner.runtime.encoder import EncoderRunner
from captioner.runtime.options import RuntimeOptions
from captioner.training.captioning.stand_ins import StandIns, pairs_for
from captioner.training.corpus import Corpus
from captioner.training.distributed import World
from captioner.training.stages import CaptionStage, Stage

_CROP = 224 / 256
_PAIRS_FOR_ANY_TOWER = 5000

_Crops = tuple[tuple[Item, int | None], ...]  # pictures, each with the seed of its crop or none


class Inputs(nn.Module):
    """For one stage, from the encoder as earlier stages have left it.

    Only a stage that tunes it has an `encoder`, and then pictures go round the cache.
    """

    def __init__(
        self, model: ModelFile, corpus: Corpus, stage: Stage, world: World, runtime: RuntimeOptions
    ) -> None:
        super().__init__()
        self._spec, self._device, self._flip = model.header.encoder, world.device, stage.flip
        self._folder, is_tuning = runtime.encoder_folder, stage.encoder_learning_rate > 0
        self.is_fixed = not (is_tuning or stage.flip)  # the same features at every step
        if model.part("encoder"):  # the 8-bit calibration is for the published weights
            runtime = replace(runtime, precision="float32")
        runner = EncoderRunner.of_file(model, world.device, runtime)
        self.cache = FeatureCache(runner, model.projection)
        text = [item for item in corpus.train + corpus.val if item.picture is None]
        if text or not is_tuning:
            world.share_out(self.cache.fill, corpus.pictures)
        if stage.flip and not is_tuning:
            world.share_out(partial(self.cache.fill, mirror=True), with_pictures(corpus.train))
        uses_text = text and isinstance(stage, CaptionStage) and stage.text_share
        self._stand_ins = self._fit_stand_ins(text, corpus, world) if uses_text else None
        self.encoder = runner.module() if is_tuning else None
        if self.encoder:
            self.encoder.head.requires_grad_(False)
        self._projection = [torch.tensor(part, device=world.device) for part in model.projection]
        self._loader = ThreadPoolExecutor(1)
        self._ahead: dict[_Crops, Future[Tensor]] = {}

    def _fit_stand_ins(self, text: list[Item], corpus: Corpus, world: World) -> StandIns:
        entry, pairs = self._spec.entry, pairs_for(text, corpus.train)
        if not (pairs or entry.text):
            raise UsageError(f"{entry.name} reads no text, so captions need some pictures too.")
        # With enough pairs to fit the map on, any tower will do.
        tower = entry if entry.text and len(pairs) < _PAIRS_FOR_ANY_TOWER else QUICK_TEXT
        texts = TextCache(tower, self._device, self._folder)
        world.share_out(texts.fill, [caption for x in text + pairs for caption in x.captions])
        return StandIns(text, pairs, texts, self.cache, is_one_space=tower == entry)

    @cached_property
    def texts(self) -> TextCache:
        """From the tower that reads for this encoder's matching models."""
        return TextCache(self._spec.text_entry, self._device, self._folder)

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
            return torch.tensor(load_pixels(item.picture, self._spec.size))
        larger = round(self._spec.size / _CROP)
        top, left = (
            np.random.default_rng(seed).integers(0, larger - self._spec.size + 1, 2).tolist()
        )
        whole = torch.tensor(load_pixels(item.picture, larger))
        crop = whole[top : top + self._spec.size, left : left + self._spec.size]
        return crop.flip(1) if seed % 2 else crop


def _crops(items: Sequence[Item], seeds: Sequence[int] | None) -> _Crops:
    """Pictures with boxes are never cropped or flipped, since their boxes would not follow."""
    return tuple(zip_longest(items, seeds if seeds and not items[0].phrases else ()))
