"""Self-critical training (Rennie et al., 2017), with the candidates' mean as the baseline."""

from functools import cached_property
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from captioner.captioning.rules import Rules
from captioner.captioning.search import Sentence, beam_search, sample
from captioner.data.model_file import ModelFile
from captioner.data.tokenizer import tokenize
from captioner.runtime.decoder import DecoderRunner
from captioner.runtime.encoder import Features
from captioner.runtime.graphs import Ints
from captioner.runtime.teacher_forcing import pad, word_losses
from captioner.scoring.cider import Cider
from captioner.training.captions import CaptionObjective
from captioner.training.corpus import Corpus
from captioner.training.inputs import Inputs
from captioner.training.objective import cut
from captioner.training.recipe import Stage


def _reward_tokens(text: str) -> list[str]:
    """The end counts as a word. Else "with a", common in references, would pay as an ending."""
    return [*tokenize(text), "<end of sentence>"]


class SelfCritical(CaptionObjective):
    """An example is one picture, for which several captions are written and rewarded by CIDEr-D."""

    def __init__(self, model: ModelFile, inputs: Inputs, corpus: Corpus, stage: Stage) -> None:
        super().__init__(model, inputs, corpus, stage)
        self._items = [
            item
            for item in corpus.train
            if len(item.captions) >= stage.min_references
            and not item.is_extra
            and (item.picture is not None or stage.text_share)
        ]
        self._rules = Rules(model.vocabulary, model.header.habits)

    @cached_property
    def _cider(self) -> Cider:
        return Cider([list(map(_reward_tokens, item.captions)) for item in self._items])

    @cached_property
    def _mean_references(self) -> float:
        return fmean(len(item.captions) for item in self._items)

    def obstacle(self) -> str | None:
        if len(self._items) < 2:  # CIDEr-D's weights need a corpus
            return f"it needs pictures with {self.stage.min_references} or more captions"
        return None

    def train(self, mode: bool = True) -> "SelfCritical":
        """No dropout: the gradient must be that of the policy which wrote the captions."""
        return super().train(False)

    def plan(self, epoch: int, random: np.random.Generator) -> list[Ints]:
        size = self.batch_size(len(self._items))
        batches = [b for kind in self.kinds(self._items, epoch, random) for b in cut(kind, size)]
        return [batches[place] for place in random.permutation(len(batches))]

    def forward(self, examples: Ints, seeds: list[int]) -> tuple[Tensor, dict[str, float]]:
        count = self.stage.samples
        items = [self._items[example] for example in examples]
        grid, pooled = self.inputs(items, seeds)
        drawn = self._candidates(Features(grid, pooled), seeds)
        # Autocast keeps its copies of the weights, and those made above would carry no gradient.
        torch.clear_autocast_cache()

        sentences = [sentence.words for draws in drawn for sentence in draws]
        tokens = [_reward_tokens(self.model.vocabulary.decode(words)) for words in sentences]
        rewards = self._cider.score(tokens, examples.repeat(count).tolist()).reshape(-1, count)
        # One reference rides along with each picture's candidates, as the last of K + 1.
        encode = self.model.vocabulary.encode
        rows = [
            words
            for item, draws, seed in zip(items, drawn, seeds, strict=True)
            for words in [
                *(x.words for x in draws),
                encode(item.captions[seed % len(item.captions)]),
            ]
        ]
        targets = pad(rows, self.max_length).reshape(len(items), count + 1, -1)
        losses = word_losses(self.network, grid, pooled, targets)[0].sum(-1)  # [P, K + 1]
        written, reference = losses[:, :-1], losses[:, -1]

        # Random draws stand for equal shares. The beam's count by their probabilities, so that one
        # which has already lost is not pushed down for ever.
        sharpness = self.stage.sharpness if self.stage.samples_from == "beam" else 0
        shares = (-sharpness * written.detach()).softmax(1)
        gains = losses.new_tensor(rewards)
        advantages = gains - (shares * gains).sum(1, keepdim=True)
        # One reference is a noisier judge than five, so each reference counts once.
        counts = losses.new_tensor([len(item.captions) for item in items]) / self._mean_references
        loss = (counts[:, None] * shares * advantages * written).sum()
        loss = loss + self.stage.reference_weight * reference.sum()
        return loss, {"reward": float((shares * gains).sum())}

    def _candidates(self, features: Features, seeds: list[int]) -> list[list[Sentence]]:
        """The beam's best teach more than random draws: they are the choices that decoding has."""
        count, limit = self.stage.samples, self.max_length
        runner = DecoderRunner.of_module(self.network, self.network.device)
        steps = runner.begin(features)
        if self.stage.samples_from == "random":
            generators = [np.random.default_rng([seed, 1]) for seed in seeds]
            return sample(steps, generators, self._rules, max_length=limit, count=count)
        best = beam_search(
            steps, len(seeds), self._rules, max_length=limit, width=count, n_best=count
        )
        return [(found * count)[:count] for found in best]  # a tiny vocabulary may have too few
