"""Self-critical training (Rennie et al., 2017), with the candidates' mean as the baseline."""

from functools import cached_property
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from captioner.arrays import Ints
from captioner.captioning.rules import Rules
from captioner.captioning.search import Sentence, beam_search, sample
from captioner.data.model_file import ModelFile
from captioner.data.tokenizer import tokenize
from captioner.evaluation.items import Item
from captioner.models.decoder import Decoder, Tensors
from captioner.runtime.decoder import DecoderRunner, Steps
from captioner.runtime.encoder import Features
from captioner.runtime.torch_decoder import load_decoder
from captioner.runtime.word_losses import pad, word_losses
from captioner.scoring.cider import Cider
from captioner.training.batches import Inputs
from captioner.training.captioning.base import CaptionObjective
from captioner.training.corpus import Corpus
from captioner.training.objective import batch_size, cut
from captioner.training.stages import SelfCriticalStage, Stage

_TEMPERATURE = 0.85  # of the drawn references


def _reward_tokens(text: str) -> list[str]:
    """The end counts as a word. Else "with a", common in references, would pay as an ending."""
    return [*tokenize(text), "<end of sentence>"]


def _begin(decoder: Decoder, features: Tensors) -> Steps:
    return DecoderRunner.of_module(decoder, decoder.device).begin(Features._make(features))


class SelfCritical(CaptionObjective):
    """An example is one picture, for which several captions are written and rewarded by CIDEr-D."""

    stage: SelfCriticalStage

    def __init__(self, model: ModelFile, inputs: Inputs, corpus: Corpus, stage: Stage) -> None:
        super().__init__(model, inputs, corpus, stage)
        self.items = [
            item
            for item in corpus.train
            if len(item.captions) >= self.stage.min_references
            and not item.is_extra
            and (item.picture is not None or self.stage.text_share)
        ]
        self._rules = Rules(model.vocabulary, model.header.habits)

    @cached_property
    def _cider(self) -> Cider:
        return Cider([list(map(_reward_tokens, item.captions)) for item in self.items])

    @cached_property
    def _mean_references(self) -> float:
        return fmean(len(item.captions) for item in self.items)

    @cached_property
    def _teacher(self) -> Decoder:
        """The model as the stage found it. It is no submodule, so checkpoints leave it out."""
        # Building it draws random numbers, which would change a resumed step's dropout.
        with torch.random.fork_rng(devices=[]):
            return load_decoder(self.model).to(self.network.device)

    def obstacle(self) -> str | None:
        if len(self.items) < 2:  # CIDEr-D's weights need a corpus
            return f"it needs pictures with {self.stage.min_references} or more captions"
        return None

    def has_diverged(self, epoch: dict[str, float], first: dict[str, float]) -> bool:
        """A rising loss alone is usual here, since the reward sharpens the model."""
        return epoch["val_loss"] > 2 * self.guessing_loss and epoch["reward"] < first["reward"] / 2

    def train(self, mode: bool = True) -> "SelfCritical":
        """Captions are always written without dropout: see `_losses`."""
        return super().train(False)

    def plan(self, epoch: int, random: np.random.Generator) -> list[Ints]:
        size = batch_size(self.stage, len(self.items))
        batches = [b for kind in self.kinds(epoch, random) for b in cut(kind, size)]
        return [batches[place] for place in random.permutation(len(batches))]

    def forward(self, examples: Ints, seeds: list[int]) -> tuple[Tensor, dict[str, float]]:
        items = [self.items[example] for example in examples]
        clear = self.inputs(items, seeds)
        seen = self.obscured(clear, seeds)
        candidates = self._candidates(seen, seeds)
        tokens = [self._tokens(sentence) for some in candidates for sentence in some]
        count = self.stage.samples
        rewards = self._cider.score(tokens, examples.repeat(count).tolist()).reshape(-1, count)

        # One reference is a noisier judge than five, so each reference counts once.
        totals = rewards * [[len(item.captions)] for item in items]  # [P, K]
        if self.stage.drawn_references and items[0].picture is not None:
            drawn = Cider(self._drawn_references(clear, seeds), self._cider.frequencies)
            owners = np.arange(len(items)).repeat(count).tolist()
            totals += self.stage.drawn_references * drawn.score(tokens, owners).reshape(-1, count)

        losses = self._losses(seen, candidates, items, seeds)  # [P, K + 1]
        written, reference = losses[:, :-1], losses[:, -1]
        # Random draws stand for equal shares. The beam's count by their probabilities, so that one
        # which has already lost is not pushed down for ever.
        sharpness = self.stage.sharpness if self.stage.samples_from == "beam" else 0
        log_probs = losses.new_tensor([[x.log_prob for x in some] for some in candidates])
        shares = (sharpness * log_probs.nan_to_num()).softmax(1)
        gains = losses.new_tensor(totals / self._mean_references)
        advantages = gains - (shares * gains).sum(1, keepdim=True)
        loss = (shares * advantages * written).sum() + self.stage.reference_weight * reference.sum()
        return loss, {"reward": float((shares * losses.new_tensor(rewards)).sum())}

    def _tokens(self, sentence: Sentence) -> list[str]:
        return _reward_tokens(self.model.vocabulary.decode(sentence.words))

    def _losses(
        self,
        features: Tensors,
        candidates: list[list[Sentence]],
        items: list[Item],
        seeds: list[int],
    ) -> Tensor:
        """[P, K + 1]: those of each picture's candidates, and then of one of its references."""
        encode, rows = self.model.vocabulary.encode, []
        for item, some, seed in zip(items, candidates, seeds, strict=True):
            rows += [*(x.words for x in some), encode(item.captions[seed % len(item.captions)])]
        targets = pad(rows, self.max_length).reshape(len(items), self.stage.samples + 1, -1)
        # Autocast keeps its copies of the weights, and a search's would carry no gradient.
        torch.clear_autocast_cache()
        self.network.train(self.stage.keep_dropout)
        grid, pooled = features
        losses = word_losses(self.network, grid, pooled, targets)[0].sum(-1)
        self.network.eval()
        return losses

    def _candidates(self, features: Tensors, seeds: list[int]) -> list[list[Sentence]]:
        """The beam's best teach more than random draws: they are the choices that decoding has."""
        count, limit = self.stage.samples, self.max_length
        steps = _begin(self.network, features)
        if self.stage.samples_from == "random":
            generators = [np.random.default_rng([seed, 1]) for seed in seeds]
            return sample(steps, generators, self._rules, max_length=limit, count=count)
        best = beam_search(
            steps, len(seeds), self._rules, max_length=limit, width=count, n_best=count
        )
        return [(found * count)[:count] for found in best]  # a tiny vocabulary may have too few

    def _drawn_references(self, features: Tensors, seeds: list[int]) -> list[list[list[str]]]:
        """What else people might have written. New at every step, they cannot be memorized."""
        drawn = sample(
            _begin(self._teacher, features),
            [np.random.default_rng([seed, 3]) for seed in seeds],
            self._rules,
            max_length=self.max_length,
            count=self.stage.drawn_references,
            temperature=_TEMPERATURE,
        )
        return [list(map(self._tokens, some)) for some in drawn]
