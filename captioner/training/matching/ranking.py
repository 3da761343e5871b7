"""The two-branch network's objectives: ranking, hard negatives, and its baseline CCA."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn
from torchvision.ops import box_iou

from captioner.arrays import Ints, chunks
from captioner.data.datasets import Item
from captioner.evaluation.localization import RIGHT_OVERLAP
from captioner.models.two_branch import (
    TwoBranch,
    canonical_maps,
    distances,
    ranking_loss,
    structure_loss,
)
from captioner.training.matching.base import CHUNK, MatchingObjective
from captioner.training.objective import Validation, cut
from captioner.training.stages import CcaStage, HardNegativesStage, RankingStage

_WORST = 10

Pairs = Sequence[tuple[int, int]]  # a row of the pictures or regions, and a row of the texts


class Ranking(MatchingObjective):
    """Ranking in both directions within a batch, with the structure-preserving terms."""

    network: TwoBranch
    stage: RankingStage

    def forward(self, examples: Ints, seeds: list[int]) -> tuple[Tensor, dict[str, float]]:
        features, pairs = self.pairs(examples, seeds)
        seen = self.network.picture(features)
        rows, is_match = _matches(pairs, len(seen), self.device)
        texts = self.read(rows)
        loss = self.both_ways(seen, texts, is_match)
        if weight := self.stage.structure_weight:
            links = is_match.float()
            views = [(texts, links.T @ links), (seen, links @ links.T)][: 1 + self.locates]
            for vectors, shared in views:
                loss = loss + weight * structure_loss(
                    vectors, shared > 0, self.stage.margin, _WORST
                )
        return loss, {"loss": float(loss.detach())}

    def both_ways(self, seen: Tensor, texts: Tensor, is_match: Tensor) -> Tensor:
        apart, margin = distances(seen, texts), self.stage.margin
        to_pictures = ranking_loss(apart.T, is_match.T, ~is_match.T, margin, _WORST)
        to_texts = ranking_loss(apart, is_match, ~is_match, margin, _WORST)
        return to_texts + self.stage.text_to_picture_weight * to_pictures

    def pairs(self, examples: Ints, seeds: list[int] | None) -> tuple[Tensor, Pairs]:
        """The features [N, F] of pictures or true regions, with their texts; all, if no seeds."""
        texts = [self.texts.rows[example] for example in examples]
        if self.locates:
            return self._region_pairs(examples, texts)
        if seeds:
            orders = (np.random.default_rng(seed) for seed in seeds)
            texts = [
                order.permutation(rows)[: self.stage.captions_a_step].tolist()
                for rows, order in zip(texts, orders, strict=True)
            ]
        pooled = (
            self._pooled[examples] if self.inputs.is_fixed else self.features(examples, seeds)[1]
        )
        return pooled, [(place, row) for place, rows in enumerate(texts) for row in rows]

    @cached_property
    def _pooled(self) -> Tensor:
        """Read once, since the cache keeps each beside a grid of 25 times its size."""
        return torch.cat([self.inputs(chunk)[1] for chunk in chunks(self.items, CHUNK)])

    def _region_pairs(self, examples: Ints, texts: list[list[int]]) -> tuple[Tensor, Pairs]:
        phrases = [self.items[example].phrases for example in examples]
        distinct = [list(dict.fromkeys(phrase.box for phrase in some)) for some in phrases]
        boxes, is_box = self.padded_boxes(distinct)
        _, features = self.network.features(*self.features(examples), boxes)
        firsts = np.cumsum([0, *map(len, distinct)]).tolist()
        pairs = [
            (first + known.index(phrase.box), row)
            for first, known, some, rows in zip(firsts, distinct, phrases, texts, strict=False)
            for phrase, row in zip(some, rows, strict=True)
        ]
        return features[is_box], pairs

    def padded_boxes(self, lists: Sequence[Sequence[Sequence[float]]]) -> tuple[Tensor, Tensor]:
        """[P, the most, 4], and which of them are not padding."""
        tensors = [torch.tensor(boxes, dtype=torch.float32) for boxes in lists]
        boxes = nn.utils.rnn.pad_sequence(tensors, batch_first=True, padding_value=-1)
        return boxes.clamp(min=0).to(self.device), (boxes[..., 0] >= 0).to(self.device)


class HardNegatives(Ranking):
    """The ranking terms alone, with each phrase's hardest wrong boxes in its own picture."""

    stage: HardNegativesStage

    def usable(self, items: list[Item]) -> list[Item]:
        return super().usable(items) if self.locates else []

    def forward(self, examples: Ints, seeds: list[int]) -> tuple[Tensor, dict[str, float]]:
        boxes, regions = self.network.see(*self.features(examples))  # [P, R, 4], [P, R, J]
        truth, is_phrase = self.padded_boxes(
            [[phrase.box for phrase in self.items[example].phrases] for example in examples]
        )
        overlaps = box_iou(truth, boxes)[is_phrase]  # [phrases, R]
        # The best candidate stands in for the true box, which a user's picture will not offer.
        reached, best = overlaps.max(1)
        places = is_phrase.nonzero()[:, 0] * boxes.shape[1] + best
        mentions = np.concatenate([self.texts.rows[example] for example in examples])
        rows, columns = np.unique(mentions, return_inverse=True)
        texts = self.read(rows)
        by_picture = texts.new_zeros(*is_phrase.shape, texts.shape[1])
        by_picture[is_phrase] = texts[columns]
        apart = distances(by_picture, regions)[is_phrase]
        is_found = reached >= RIGHT_OVERLAP
        is_best = nn.functional.one_hot(best, boxes.shape[1]).bool() & is_found[:, None]
        stage = self.stage
        loss = ranking_loss(apart, is_best, overlaps < RIGHT_OVERLAP, stage.margin, stage.negatives)

        chosen, owners = places[is_found].unique(return_inverse=True)
        is_match = is_found.new_zeros(len(chosen), len(texts))
        is_match[owners, torch.as_tensor(columns, device=self.device)[is_found]] = True
        loss = loss + self.both_ways(regions.flatten(0, 1)[chosen], texts, is_match)
        return loss, {"loss": float(loss.detach())}


class CanonicalCorrelation(Ranking):
    """Solved in one pass over the pairs, so that its epoch has no steps."""

    stage: CcaStage
    _is_solved = False

    def plan(self, epoch: int, random: np.random.Generator) -> list[Ints]:
        return []

    def validate(self) -> Validation:
        if not self._is_solved:
            with torch.autocast(self.device.type, enabled=False), torch.no_grad():
                self._solve()
            self._is_solved = True
        return super().validate()

    def _solve(self) -> None:
        count, sums, products = 0, torch.zeros(()), torch.zeros(())
        for examples in cut(np.arange(len(self.items)), CHUNK):
            features, pairs = self.pairs(examples, None)
            places, rows = np.array(pairs).T
            texts = self.texts.vectors(rows, self.device) * self.network.settings.text**0.5
            both = torch.cat([features[places], texts], 1)
            count, sums = count + len(both), sums + both.sum(0).cpu().double()
            products = products + (both.T @ both).cpu().double()
        means, first = sums / count, features.shape[1]
        covariance = products / count - means.outer(means)
        stage, joint = self.stage, self.network.settings.joint
        maps = canonical_maps(covariance, first, joint, stage.ridge, stage.correlation_power)
        self.network.picture.start_from(means[:first], maps[0])
        self.network.text.start_from(means[first:], maps[1])


def _matches(pairs: Pairs, count: int, device: torch.device) -> tuple[Ints, Tensor]:
    """The distinct texts, and which of them match each of `count` pictures or regions."""
    places, texts = np.array(pairs).T
    rows, columns = np.unique(texts, return_inverse=True)
    is_match = torch.zeros(count, len(rows), dtype=torch.bool, device=device)
    is_match[places, columns] = True
    return rows, is_match
