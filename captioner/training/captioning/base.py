"""What the two captioning objectives share: their data, and validation by writing captions."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import torch

from captioner.arrays import Ints, chunks, to_numpy
from captioner.captioning.concept_describer import describer_for
from captioner.captioning.describer import Batch
from captioner.captioning.ensemble import Ensemble
from captioner.captioning.options import CaptionOptions
from captioner.data.datasets import Item
from captioner.data.model_file import ModelFile
from captioner.evaluation.items import with_pictures
from captioner.models.decoder import Decoder, Reading, Tensors
from captioner.runtime.decoder import DecoderRunner
from captioner.runtime.encoder import Features
from captioner.runtime.torch_decoder import load_decoder
from captioner.runtime.word_losses import pad, word_losses
from captioner.scoring.scorer import Scorer
from captioner.training.batches import Inputs
from captioner.training.captioning.subjects import SubjectLessons
from captioner.training.objective import Objective, Validation
from captioner.training.stages import CaptionStage

_VALIDATION_BATCH = 64
_SAMPLES = 10


class CaptionObjective(Objective):
    network: Decoder
    stage: CaptionStage
    load_network = staticmethod(load_decoder)

    def set_up(self) -> None:
        model, share = self.model, self.stage.subject_share
        self.guessing_loss = math.log(len(model.vocabulary))  # for a word
        self.lessons = SubjectLessons(model, share) if model.header.concepts else None

    def obstacle(self) -> str | None:
        if not (self.stage.text_share or with_pictures(self.corpus.train)):
            return "it needs pictures"
        return None

    def rates(self) -> list[tuple[list[torch.nn.Parameter], float]]:
        [(weights, rate)], share = super().rates(), self.stage.feature_rate
        layers = [layer for member in self.network.members for layer in member.feature_layers()]
        # No split at the full rate: checkpoints number the weights in the order of these groups.
        slow = {weight for layer in layers for weight in layer.parameters() if share != 1}
        return [
            ([w for w in weights if w not in slow], rate),
            ([w for w in weights if w in slow], rate * share),
        ]

    def kinds(self, epoch: int, random: np.random.Generator) -> list[Ints]:
        """The places of the `items` that this epoch uses, shuffled: with pictures, and without."""
        items, order = self.items, random.permutation(len(self.items))
        is_text = np.array([item.picture is None for item in items])[order]
        is_used = ~np.array([x.is_extra for x in items])[order] | (epoch < self.stage.extra_epochs)
        text = order[is_used & is_text]
        return [order[is_used & ~is_text], text[: round(self.stage.text_share * len(text))]]

    def obscured(self, features: Tensors, seeds: Sequence[int]) -> Tensors:
        """The grid [P, C, D] and pooled vector [P, G], made harder to learn by heart."""
        grid, pooled = features
        if not (self.network.has_two_views and grid.shape[1]):
            return grid, pooled
        if self.stage.pooled_noise:
            # With another picture blended in, only the grid can tell what is really there.
            pooled = pooled + self.stage.pooled_noise * pooled.roll(1, 0)
        if self.stage.cell_dropout:
            # The last cell keeps its place, by which a decoder knows to skip CLIP's.
            last = grid.shape[1] - 1
            count = math.ceil(last * (1 - self.stage.cell_dropout))
            orders = (np.random.default_rng([seed, 2]).permutation(last) for seed in seeds)
            kept = np.array([[*order[:count], last] for order in orders])  # [P, count + 1]
            grid = grid[np.arange(len(grid))[:, None], kept]
        return grid, pooled

    def looking_loss(self, reading: Reading, is_word: torch.Tensor) -> torch.Tensor | float:
        """A price on attention, so that the sentinel takes the words that the grid cannot help."""
        places = reading.attention.shape[-1]
        if not (self.stage.looking_cost and self.network.has_sentinel and places > 1):
            return 0.0
        # By its root, a glance costs nearly as much as a look, so a word does one or the other.
        grounding = (1 - reading.attention[..., -1].float())[is_word]
        return self.stage.looking_cost * (grounding + 0.02).sqrt().sum()

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer([item.captions for item in self.corpus.val], ["Bleu_4", "CIDEr"])

    def validate(self) -> Validation:
        captions, loss = write_captions(
            self.model.within, self.network, self.inputs, self.corpus.val
        )
        scores = {"val_loss": loss, **self._scorer.score(captions).scores}
        stop_on = self.stage.stop_on
        if stop_on == "auto":  # CIDEr is too noisy on a few pictures, but it is what a reward moves
            by_loss = self.corpus.is_small and self.stage.objective == "cross-entropy"
            stop_on = "loss" if by_loss else "CIDEr"
        samples = [
            f"{x.name}\t{c}" for x, c in zip(self.corpus.val, captions[:_SAMPLES], strict=False)
        ]
        return Validation(scores, -loss if stop_on == "loss" else scores["CIDEr"], samples)


@torch.no_grad()
def write_captions(
    model: ModelFile, decoder: Decoder, inputs: Inputs, items: Sequence[Item]
) -> tuple[list[str], float]:
    """A caption for each item, and the mean loss for a word of their references."""
    describer, encode = describer_for(model, CaptionOptions()), model.vocabulary.encode
    ensemble = Ensemble([model], [_runner(model, decoder)])
    captions, loss, words = [], 0.0, 0
    for batch in chunks(items, _VALIDATION_BATCH):
        grid, pooled = inputs(batch)
        begin = partial(ensemble.begin, [Features(grid, pooled)])
        described = describer.describe(
            Batch(begin, to_numpy(pooled.float()), [x.key for x in batch])
        )
        captions += [x.caption.text for x in described]
        owners = [place for place, item in enumerate(batch) for _ in item.captions]
        targets = pad(
            [encode(text) for x in batch for text in x.captions], model.header.habits.max_length
        )
        losses, is_word, _ = word_losses(decoder, grid[owners], pooled[owners], targets[:, None])
        loss, words = loss + float(losses.sum()), words + int(is_word.sum())
    return captions, loss / words


def _runner(model: ModelFile, decoder: Decoder) -> DecoderRunner:
    parent, device = model.parent, decoder.device
    earlier = _runner(parent, load_decoder(parent).to(device)) if parent else None
    return replace(DecoderRunner.of_module(decoder, device), parent=earlier)
