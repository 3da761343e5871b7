"""The alignment model's objectives: the max-margin loss, and a decoder for what it aligns."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from captioner.arrays import Ints, chunks
from captioner.data.datasets import Item
from captioner.data.english import DANGLING_WORDS
from captioner.data.tokenizer import tokenize
from captioner.data.vocabulary import UNKNOWN
from captioner.matching.snippets import cut_sentence, region_scores
from captioner.matching.texts import embed_texts, padded, prompts
from captioner.models.alignment import Alignment, max_margin_loss, sentence_scores
from captioner.progress import progress
from captioner.runtime.encoder import Features
from captioner.runtime.matcher import MatcherRunner
from captioner.runtime.torch_graphs import mixed_precision
from captioner.runtime.word_losses import PADDING, pad, word_losses
from captioner.training.matching.base import CHUNK, MatchingObjective, TextTable
from captioner.training.objective import Validation, batch_size, cut
from captioner.training.stages import MaxMarginStage, SnippetsStage

_OPENERS = {"a", "an", "the"}


class MaxMargin(MatchingObjective):
    """Learns from captions alone: nothing says which region a word belongs to."""

    network: Alignment
    stage: MaxMarginStage

    def set_up(self) -> None:
        super().set_up()
        self.network.learn_only(self.network.aligner)
        self._firsts = np.cumsum([0, *(len(item.captions) for item in self.items)])
        self._boxes: dict[int, Tensor] = {}

    @cached_property
    def texts(self) -> TextTable:
        """For each caption, its words."""
        words = (prompts(text, by_word=True) for item in self.items for text in item.captions)
        return TextTable(self.clip, [some[: self.max_length] for some in words])

    def forward(self, examples: Ints, seeds: list[int]) -> tuple[Tensor, dict[str, float]]:
        regions = self._regions(examples, seeds)
        counts = np.diff(self._firsts)[examples]
        captions = [range(self._firsts[x], self._firsts[x + 1]) for x in examples]
        rows = padded([self.texts.rows[caption] for some in captions for caption in some])
        is_word = torch.from_numpy(rows >= 0).to(self.device)
        # A batch has a tenth as many distinct words as places, and each is projected only once.
        distinct, places = np.unique(rows, return_inverse=True)
        aligner = self.network.aligner
        alone, inputs = (
            torch.embedding(table, torch.from_numpy(places).to(self.device))
            for table in aligner.alone(self.texts.vectors(distinct, self.device))
        )
        words = aligner.in_context(alone, inputs, is_word)
        owners = torch.from_numpy(np.repeat(np.arange(len(examples)), counts)).to(self.device)
        loss = max_margin_loss(sentence_scores(regions, words, is_word), owners, self.stage.margin)
        loss = loss / len(owners)
        return loss, {"loss": float(loss.detach())}

    def _regions(self, examples: Ints, seeds: list[int]) -> Tensor:
        """A picture's boxes are proposed once, unless its features change from step to step."""
        features, known = self.features(examples, seeds), None
        if self.inputs.is_fixed and all(example in self._boxes for example in examples):
            known = torch.stack([self._boxes[example] for example in examples])
        boxes, regions = self.network.see(*features, known)
        self._boxes.update(zip(examples.tolist(), boxes.detach(), strict=True))
        return regions


class Snippets(MatchingObjective):
    """The decoder learns the snippets that the MRF gives each region. An example is a snippet."""

    network: Alignment
    stage: SnippetsStage

    def set_up(self) -> None:
        super().set_up()
        self.network.learn_only(self.network.decoder)
        self._inferred: dict[str, tuple[Tensor, Ints, Ints]] = {}

    def plan(self, epoch: int, random: np.random.Generator) -> list[Ints]:
        count = len(self._pairs("train")[1])
        return cut(random.permutation(count), batch_size(self.stage, count))

    def forward(self, examples: Ints, seeds: list[int]) -> tuple[Tensor, dict[str, float]]:
        loss = self._loss("train", examples)
        return loss, {"loss": float(loss.detach())}

    @torch.no_grad()
    def validate(self) -> Validation:
        targets = self._pairs("val")[2]
        total = sum(float(self._loss("val", x)) for x in cut(np.arange(len(targets)), 1024))
        loss = total / int((targets != PADDING).sum())
        return Validation({"val_loss": loss}, -loss)

    def _loss(self, split: str, examples: Ints) -> Tensor:
        regions, owners, targets = self._pairs(split)
        seen = regions[owners[examples]].to(self.device)
        losses, *_ = word_losses(self.network.decoder, seen[:, None], seen, targets[examples, None])
        return losses.sum()

    def _pairs(self, split: str) -> tuple[Tensor, Ints, Ints]:
        """The regions [N, J], and for each snippet its region and its words [snippets, T]."""
        if split not in self._inferred:
            regions: list[Tensor] = []
            owners, snippets = [], []
            for vectors, pairs in self._align(self.items if split == "train" else self.corpus.val):
                owners += [len(regions) * len(vectors) + region for region, _ in pairs]
                snippets += [words for _, words in pairs]
                regions.append(vectors)
            targets = pad(snippets or [[]], self.max_length)
            self._inferred[split] = torch.cat(regions), np.array(owners or [0]), targets
        return self._inferred[split]

    def _align(self, items: Sequence[Item]) -> Iterator[tuple[Tensor, list[tuple[int, list[int]]]]]:
        device = str(self.device)
        runner = MatcherRunner.of_module(self.network.eval(), device)
        for chunk in progress(chunks(items, CHUNK), label="Aligning", unit="batches"):
            captions = [text for item in chunk for text in item.captions]
            with mixed_precision(device):
                regions = runner.see(Features(*self.inputs(chunk))).vectors
                words = embed_texts(runner, self.clip, captions)
            numbers = iter(range(len(captions)))
            for item, vectors in zip(chunk, regions, strict=True):
                pairs = [
                    (snippet.region, said)
                    for text, number in zip(item.captions, numbers, strict=False)
                    for snippet in cut_sentence(
                        text, region_scores(words.of(number), vectors), self.stage.bonus
                    )
                    if (said := self._trimmed(text[snippet.start : snippet.stop]))
                ]
                yield torch.from_numpy(vectors), pairs

    def _trimmed(self, snippet: str) -> list[int]:
        """Without the small words at its ends, which joined it to the rest of its sentence."""
        words = tokenize(snippet)
        while words and words[-1] in DANGLING_WORDS:
            words.pop()
        while words and words[0] in DANGLING_WORDS - _OPENERS:
            words.pop(0)
        numbers = [self.model.vocabulary.numbers.get(word, UNKNOWN) for word in words]
        return [] if UNKNOWN in numbers else numbers
