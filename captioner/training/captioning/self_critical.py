"""Self-critical training (Rennie et al., 2017), with the candidates' mean as the baseline."""

from collections.abc import Sequence
from functools import cached_property
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from captioner.arrays import Floats, Ints, chunks
from captioner.captioning.rules import Rules
from captioner.captioning.search import Sentence, beam_search, sample
from captioner.captioning.subjects import GuidedSteps, Subject
from captioner.data.datasets import Item
from captioner.models.decoder import Decoder, Tensors
from captioner.runtime.decoder import DecoderRunner, Steps
from captioner.runtime.encoder import Features
from captioner.runtime.torch_decoder import load_decoder
from captioner.runtime.word_losses import pad, word_losses
from captioner.scoring.cider import Cider
from captioner.training.captioning.base import CaptionObjective
from captioner.training.objective import batch_size, cut
from captioner.training.stages import SelfCriticalStage

_TEMPERATURE = 0.85  # of the drawn references


class SelfCritical(CaptionObjective):
    """An example is one picture, for which several captions are written and rewarded by CIDEr-D."""

    stage: SelfCriticalStage

    def set_up(self) -> None:
        super().set_up()
        self.items = list(filter(self._is_usable, self.corpus.train))
        self._rules = Rules(self.model.vocabulary, self.model.header.habits)

    def _is_usable(self, item: Item) -> bool:
        if item.picture is None and not self.stage.text_share:
            return False
        if item.is_extra:
            return self.stage.subject_share > 0
        return len(item.captions) >= self.stage.min_references

    @cached_property
    def _cider(self) -> Cider:
        return Cider([list(map(self._reward_tokens, item.captions)) for item in self.items])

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
        grid, pooled = self.obscured(clear, seeds)
        shown = [x.captions[seed % len(x.captions)] for x, seed in zip(items, seeds, strict=True)]
        references = list(map(self.model.vocabulary.encode, shown))
        subjects: list[Subject | None] = [None] * len(items)
        cues = None
        if self.lessons:
            lessons = self.lessons.draw(items, shown, clear[1], seeds)
            references, subjects = [x.words for x in lessons], [x.subject for x in lessons]
            cues = np.stack([x.cue for x in lessons])
        candidates = self._candidates(
            self._begin(self.network, (grid, pooled), subjects, cues), seeds
        )
        tokens = [
            self._tokens(sentence, subject)
            for some, subject in zip(candidates, subjects, strict=True)
            for sentence in some
        ]
        count = self.stage.samples
        rewards = self._cider.score(tokens, examples.repeat(count).tolist()).reshape(-1, count)

        # One reference is a noisier judge than five, so each reference counts once.
        totals = rewards * [[len(item.captions)] for item in items]  # [P, K]
        if self.stage.drawn_references and items[0].picture is not None:
            drawn = Cider(self._drawn_references(clear, seeds), self._cider.frequencies)
            owners = np.arange(len(items)).repeat(count).tolist()
            totals += self.stage.drawn_references * drawn.score(tokens, owners).reshape(-1, count)

        if self.lessons and self.stage.guess_cost:
            for item, row, some in zip(items, totals, chunks(tokens, count), strict=True):
                # One reference leaves too many true things unsaid.
                guesses = self.lessons.guesses([x[:-1] for x in some], item.captions)
                row -= self.stage.guess_cost * (len(item.captions) - 1) * np.array(guesses)

        seen = grid, pooled if cues is None else torch.cat([pooled, pooled.new_tensor(cues)], 1)
        losses, looking = self._losses(seen, candidates, references)  # [P, K + 1]
        written, reference = losses[:, :-1], losses[:, -1]
        # Random draws stand for equal shares. The beam's count by their probabilities, so that one
        # which has already lost is not pushed down for ever.
        sharpness = self.stage.sharpness if self.stage.samples_from == "beam" else 0
        log_probs = losses.new_tensor([[x.log_prob for x in some] for some in candidates])
        shares = (sharpness * log_probs.nan_to_num()).softmax(1)
        gains = losses.new_tensor(totals / self._mean_references)
        advantages = gains - (shares * gains).sum(1, keepdim=True)
        loss = (shares * advantages * written).sum() + self.stage.reference_weight * reference.sum()
        return loss + looking, {"reward": float((shares * losses.new_tensor(rewards)).sum())}

    def _begin(
        self,
        decoder: Decoder,
        features: Tensors,
        subjects: list[Subject | None],
        cues: Floats | None = None,
    ) -> Steps:
        runner, vocabulary = DecoderRunner.of_module(decoder, decoder.device), self.model.vocabulary
        steps = runner.begin(Features._make(features), cues)
        if not self.lessons:
            return steps
        costs = np.zeros((len(subjects), len(vocabulary)), np.float32)
        return GuidedSteps(steps, vocabulary, subjects, costs)

    def _tokens(self, sentence: Sentence, subject: Subject | None = None) -> list[str]:
        vocabulary = self.model.vocabulary
        words = subject.spelt(sentence.words, vocabulary) if subject else sentence.words
        return self._reward_tokens(vocabulary.decode(words))

    def _reward_tokens(self, text: str) -> list[str]:
        """The end counts as a word. Else "with a", common in references, would pay as an ending."""
        return [*self.model.vocabulary.tokens(text), "<end of sentence>"]

    def _losses(
        self, features: Tensors, candidates: list[list[Sentence]], references: list[list[int]]
    ) -> tuple[Tensor, Tensor | float]:
        """[P, K + 1] for each picture's candidates and a reference, and a sentence's looking."""
        rows: list[Sequence[int]] = []
        for some, reference in zip(candidates, references, strict=True):
            rows += [*(x.words for x in some), reference]
        targets = pad(rows, self.max_length).reshape(len(references), self.stage.samples + 1, -1)
        # Autocast keeps its copies of the weights, and a search's would carry no gradient.
        torch.clear_autocast_cache()
        self.network.train(self.stage.keep_dropout)
        grid, pooled = features
        losses, is_word, reading = word_losses(self.network, grid, pooled, targets)
        self.network.eval()
        return losses.sum(-1), self.looking_loss(reading, is_word) / targets.shape[1]

    def _candidates(self, steps: Steps, seeds: list[int]) -> list[list[Sentence]]:
        """The beam's best teach more than random draws: they are the choices that decoding has."""
        count, limit = self.stage.samples, self.max_length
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
            self._begin(self._teacher, features, [None] * len(seeds)),
            [np.random.default_rng([seed, 3]) for seed in seeds],
            self._rules,
            max_length=self.max_length,
            count=self.stage.drawn_references,
            temperature=_TEMPERATURE,
        )
        return [list(map(self._tokens, some)) for some in drawn]
