"""Self-critical training (Rennie et al., 2017), with the other candidates' mean as baseline."""

from functools import cached_property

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
            if len(item.captions) >= stage.min_references and not item.is_extra
        ]
        self._rules = Rules(model.vocabulary, model.header.habits)

    @cached_property
    def _cider(self) -> Cider:
        return Cider([list(map(_reward_tokens, item.captions)) for item in self._items])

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
        grid, pooled = self.inputs([self._items[example] for example in examples], seeds)
        drawn = self._candidates(Features(grid, pooled), seeds)
        # Autocast keeps its copies of the weights, and those made above would carry no gradient.
        torch.clear_autocast_cache()

        sentences = [sentence.words for draws in drawn for sentence in draws]
        tokens = [_reward_tokens(self.model.vocabulary.decode(words)) for words in sentences]
        rewards = self._cider.score(tokens, examples.repeat(count).tolist()).reshape(-1, count)
        advantages = (rewards - rewards.mean(1, keepdims=True)) * count / (count - 1)  # [P, K]
        targets = pad(sentences, self.max_length).reshape(len(examples), count, -1)
        losses, _, _ = word_losses(self.network, grid, pooled, targets)  # [P, K, T]
        loss = (losses.sum(-1) * losses.new_tensor(advantages)).sum() / count
        return loss, {"reward": float(rewards.mean(1).sum())}

    def _candidates(self, features: Features, seeds: list[int]) -> list[list[Sentence]]:
        """The beam's best teach more than random draws: they are the choices that decoding has."""
        count, limit = self.stage.samples, self.max_length
        runner = DecoderRunner.of_module(self.network, str(self.network.word_bias.device))
        steps = runner.begin(features)
        if self.stage.samples_from == "random":
            generators = [np.random.default_rng([seed, 1]) for seed in seeds]
            return sample(steps, generators, self._rules, max_length=limit, count=count)
        best = beam_search(
            steps, len(seeds), self._rules, max_length=limit, width=count, n_best=count
        )
        return [(found * count)[:count] for found in best]  # a tiny vocabulary may have too few
