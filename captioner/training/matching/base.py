"""What the matching objectives share: their pictures, their texts, and validation."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from statistics import mean

import numpy as np
import torch
from torch import Tensor

from captioner.arrays import Ints, chunks
from captioner.data.datasets import Item
from captioner.data.model_file import ModelFile
from captioner.evaluation.items import with_pictures
from captioner.evaluation.localization import localization_scores
from captioner.evaluation.retrieval import matching_scores
from captioner.matching.loading import job_of
from captioner.matching.texts import ClipText, numbered, phrase_prompt
from captioner.models.matcher import Matcher
from captioner.runtime.encoder import Features
from captioner.runtime.matcher import MatcherRunner, Regions
from captioner.runtime.torch_matcher import load_matcher
from captioner.training.batches import Inputs
from captioner.training.objective import Objective, Validation, batch_size, cut
from captioner.training.stages import MatchingStage

CHUNK = 256  # pictures that are read at once, outside a training step
# Ranking costs the square of a gallery's size, so validation averages over galleries of these.
_GALLERY, _GALLERY_BY_WORD = 1000, 250


class TextTable:
    """CLIP's vectors for the distinct prompts of many lists, and each list as rows of them."""

    def __init__(self, clip: ClipText, lists: Sequence[Sequence[str]]) -> None:
        prompts, self.rows = numbered(lists)
        self._vectors = clip(prompts).astype(np.float16)

    def vectors(self, rows: Ints, device: torch.device) -> Tensor:
        return torch.from_numpy(self._vectors[rows]).to(device).float()


class MatchingObjective(Objective):
    """An example is one picture, unless a subclass plans otherwise."""

    network: Matcher
    stage: MatchingStage
    load_network = staticmethod(load_matcher)

    def set_up(self) -> None:
        self.clip = self.inputs.texts.encode
        self.locates = job_of(self.model) == "locate"  # learns from phrases, not from captions
        self.items = self.usable(_merged(with_pictures(self.corpus.train)))
        if self.network.settings.regions > 1:
            self.network.proposer.requires_grad_(False)

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    def usable(self, items: list[Item]) -> list[Item]:
        if self.locates:
            return [item for item in items if item.phrases]
        return [item for item in items if len(item.captions) >= self.stage.min_captions]

    def obstacle(self) -> str | None:
        return None if self.items else "no training picture has the captions or boxes that it needs"

    def plan(self, epoch: int, random: np.random.Generator) -> list[Ints]:
        is_used = [not item.is_extra or epoch < self.stage.extra_epochs for item in self.items]
        size = batch_size(self.stage, len(self.items))
        return cut(random.permutation(np.flatnonzero(is_used)), size)

    def features(self, examples: Ints, seeds: list[int] | None = None) -> tuple[Tensor, Tensor]:
        grid, pooled = self.inputs([self.items[example] for example in examples], seeds)
        return grid, pooled

    @cached_property
    def texts(self) -> TextTable:
        """For each picture, its phrases or else its captions."""
        if self.locates:
            lists = [[phrase_prompt(phrase.text) for phrase in x.phrases] for x in self.items]
            return TextTable(self.clip, lists)
        return TextTable(self.clip, [item.captions for item in self.items])

    def read(self, rows: Ints) -> Tensor:
        """Whole texts, by their rows in `texts`, in the joint space."""
        parts = self.texts.vectors(rows, self.device)[:, None]
        return self.network.read(parts, parts[..., 0].isfinite())[:, 0]

    def validate(self) -> Validation:
        items = self.corpus.val
        size = _GALLERY_BY_WORD if self.network.by_word else _GALLERY
        galleries = cut(np.arange(len(items)), len(items) if self.locates else size)
        each = [
            measure(self.model, self.network, self.inputs, [items[x] for x in gallery])
            for gallery in galleries
        ]
        names = [name for name in each[0] if name.endswith(("R@1", "R@10")) and "whole" not in name]
        scores = {name: mean(found[name] for found in each) for name in names}
        return Validation(scores, mean(v for name, v in scores.items() if name.endswith("R@1")))


def measure(
    model: ModelFile, matcher: Matcher, inputs: Inputs, items: Sequence[Item]
) -> dict[str, float]:
    """Localization for a model of phrases, else retrieval; in full precision."""
    device = next(matcher.parameters()).device
    runner, clip = MatcherRunner.of_module(matcher, str(device)), inputs.texts.encode
    with torch.autocast(device.type, enabled=False), torch.no_grad():
        seen = [runner.see(Features(*inputs(chunk))) for chunk in chunks(items, CHUNK)]
        regions = Regions(*map(np.concatenate, zip(*seen, strict=True)))
        if job_of(model) == "locate":
            return localization_scores(runner, clip, regions, [item.phrases for item in items])
        return matching_scores(runner, clip, regions, [item.captions for item in items])


def _merged(items: Sequence[Item]) -> list[Item]:
    """Each picture once, so that a copy in another set is never its negative."""
    merged: dict[bytes, Item] = {}
    for item in items:
        first = merged.get(item.key, replace(item, captions=()))
        merged[item.key] = replace(
            first,
            captions=tuple(dict.fromkeys(first.captions + item.captions)),
            phrases=first.phrases or item.phrases,
        )
    return list(merged.values())
