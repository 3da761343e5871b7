"""Learning to predict each next word of the training captions."""

import numpy as np
import torch
from torch import Tensor

from captioner.arrays import Ints
from captioner.runtime.word_losses import PADDING, pad, word_losses
from captioner.training.captioning.base import CaptionObjective
from captioner.training.objective import batch_size, cut
from captioner.training.stages import CrossEntropyStage

_POOL = 8  # batches that are sorted by length together, so that little of each is padding
_UNSORTED_BELOW = 32  # a small batch of one length would be of one kind of sentence, too


class CrossEntropy(CaptionObjective):
    """An example is one caption."""

    stage: CrossEntropyStage

    def set_up(self) -> None:
        super().set_up()
        self.items = [item for item in self.corpus.train for _ in item.captions]
        self._captions = [text for item in self.corpus.train for text in item.captions]
        sentences = list(map(self.model.vocabulary.encode, self._captions))
        self._targets = pad(sentences, self.max_length)  # [examples, T]
        self._lengths = (self._targets != PADDING).sum(1)

    def has_diverged(self, epoch: dict[str, float], first: dict[str, float]) -> bool:
        return epoch["loss"] > 2 * max(first["loss"], self.guessing_loss)

    def plan(self, epoch: int, random: np.random.Generator) -> list[Ints]:
        size = batch_size(self.stage, len(self.items))
        batches = [
            batch
            for kind in self.kinds(epoch, random)
            for pool in cut(kind, size if size < _UNSORTED_BELOW else _POOL * size)
            for batch in cut(pool[np.argsort(self._lengths[pool], kind="stable")], size)
        ]
        return [batches[place] for place in random.permutation(len(batches))]

    def forward(self, examples: Ints, seeds: list[int]) -> tuple[Tensor, dict[str, float]]:
        items = [self.items[example] for example in examples]
        clear, targets = self.inputs(items, seeds), self._targets[examples]
        grid, pooled = self.obscured(clear, seeds)
        if self.lessons:
            captions = [self._captions[example] for example in examples]
            lessons = self.lessons.draw(items, captions, clear[1], seeds)
            pooled = torch.cat([pooled, pooled.new_tensor(np.stack([x.cue for x in lessons]))], 1)
            targets = pad([lesson.words for lesson in lessons], self.max_length)
        losses, is_word, reading = word_losses(
            self.network, grid, pooled, targets[:, None], self.stage.label_smoothing
        )
        loss = losses.sum()
        figures = {"loss": float(loss.detach()) / self._lengths.mean()}
        loss = loss + self.looking_loss(reading, is_word)
        return loss + self.network.attention_loss(reading, losses, is_word), figures
