"""Beam search and sampling, batched over pictures and sentences, for every decoder and runtime.

Shapes: P pictures still being captioned, K sentences for each, N candidate words, T words so far.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from captioner.arrays import Ints, largest, to_numpy
from captioner.captioning.rules import FORBIDDEN, Rules
from captioner.data.vocabulary import END
from captioner.runtime.decoder import Steps

Scores = NDArray[np.float64]

_SAMPLED_FROM = 32  # the likeliest words; the tail holds little but nonsense


@dataclass(frozen=True)
class Sentence:
    words: tuple[int, ...]  # without the forced beginning, and without the end marker
    log_prob: float  # of those words and the end marker
    score: float  # what it is ranked by


class _Candidates(NamedTuple):
    words: Ints  # [P, K, N]; the first of each N is the end marker
    log_probs: Scores  # [P, K, N], of the whole sentence
    scores: Scores  # [P, K, N], the same less the rules' penalties


class _Drafts:
    """The unfinished sentences."""

    def __init__(
        self, steps: Steps, pictures: int, rules: Rules, max_length: int, beginning: Sequence[int]
    ) -> None:
        self._steps, self._rules, self._forced = steps, rules, len(beginning)
        self.room = max(1, max_length - len(beginning))
        self.pictures = np.arange(pictures)  # [P], their places in the batch
        self.history = np.tile(np.array([END, *beginning]), (pictures, 1, 1))  # [P, K, 1 + T]
        self.log_probs = self.scores = np.zeros((pictures, 1))  # [P, K]
        for place in range(len(beginning)):
            steps.step(self.history[..., place])

    def candidates(self, count: int) -> _Candidates:
        log_probs = self._steps.step(self.history[..., -1])
        top, words = largest(log_probs, count + self._rules.spare_words)
        top = np.concatenate(
            [to_numpy(log_probs[..., :1]), np.where(words == END, -np.inf, top)], -1
        )
        words = np.concatenate([np.full_like(words[..., :1], END), words], -1)
        penalties = self._rules.penalties(self.history[..., 1:], words, self.room)
        return _Candidates(
            words, self.log_probs[..., None] + top, self.scores[..., None] + top - penalties
        )

    def sentence(self, row: int, draft: int, offer: _Candidates, divisor: float) -> Sentence:
        """A draft, ended here."""
        words = tuple(self.history[row, draft, 1 + self._forced :].tolist())
        log_prob, score = offer.log_probs[row, draft, 0], offer.scores[row, draft, 0]
        return Sentence(words, float(log_prob), float(score) / divisor)

    def extend(self, rows: Ints, parents: Ints, choices: Ints, offer: _Candidates) -> None:
        """Keep the pictures in `rows`, and extend their `parents` [P, K] by `choices` [P, K]."""
        parents = parents[rows]
        chosen = rows[:, None], parents, choices[rows]
        history = self.history[rows[:, None], parents]
        self.history = np.concatenate([history, offer.words[chosen][..., None]], -1)
        self.log_probs, self.scores = offer.log_probs[chosen], offer.scores[chosen]
        self.pictures = self.pictures[rows]
        self.room -= 1
        self._steps.keep(rows, parents)


def beam_search(
    steps: Steps,
    pictures: int,
    rules: Rules,
    *,
    max_length: int,
    width: int,
    n_best: int = 1,
    length_penalty: float = 0.0,
    beginning: Sequence[int] = (),
) -> list[list[Sentence]]:
    """Each picture's best sentences, ranked by log-probability / length ** length_penalty."""
    drafts = _Drafts(steps, pictures, rules, max_length, beginning)
    finished: list[list[Sentence]] = [[] for _ in range(pictures)]
    longest = drafts.room + 1
    for length in range(1, longest + 1):
        offer = drafts.candidates(width)
        count, _, offered = offer.scores.shape
        divisor = length**length_penalty

        # A sentence ends only if ending is among the `width` best things to do.
        everything = offer.scores.reshape(count, -1)
        bar = np.sort(everything)[:, -min(width, everything.shape[1])].clip(min=-FORBIDDEN / 2)
        for row, draft in np.argwhere(offer.scores[..., 0] >= bar[:, None]).tolist():
            finished[drafts.pictures[row]].append(drafts.sentence(row, draft, offer, divisor))

        going_on = offer.scores[..., 1:].reshape(count, -1)
        best = np.argsort(-going_on, kind="stable")[:, :width]
        rows = []
        for row, lead in enumerate(going_on.max(1).tolist()):
            done = finished[drafts.pictures[row]]
            done.sort(key=lambda sentence: -sentence.score)
            # A longer sentence might still win. Once the beam is full of ends, stop hoping.
            hope = lead / (divisor if len(done) >= width else max(divisor, longest**length_penalty))
            if len(done) < n_best or done[n_best - 1].score < hope:
                rows.append(row)
        if not rows or not drafts.room:
            break
        parents, choices = np.divmod(best, offered - 1)
        drafts.extend(np.array(rows), parents, choices + 1, offer)
    return [done[:n_best] or [Sentence((), -np.inf, -np.inf)] for done in finished]


def sample(
    steps: Steps,
    generators: "Sequence[np.random.Generator]",
    rules: Rules,
    *,
    max_length: int,
    count: int,
    temperature: float = 1.0,
    beginning: Sequence[int] = (),
) -> list[list[Sentence]]:
    """`count` independent draws for each picture, from that picture's own generator."""
    drafts = _Drafts(steps, len(generators), rules, max_length, beginning)
    chances = np.stack([g.random((drafts.room + 1, count)) for g in generators])  # [P, T, K]
    finished: list[dict[int, Sentence]] = [{} for _ in generators]
    for place in range(drafts.room + 1):
        offer = drafts.candidates(_SAMPLED_FROM)
        # In the words' order, so that a draw does not depend on how a runtime lists its top words.
        order = np.argsort(offer.words, kind="stable")
        offer = _Candidates._make(np.take_along_axis(values, order, -1) for values in offer)
        odds = np.exp((offer.scores - offer.scores.max(-1, keepdims=True)) / temperature).cumsum(-1)
        draws = chances[drafts.pictures, place, :, None] * odds[..., -1:]
        choices = (odds <= draws).sum(-1) * (drafts.room > 0)  # [P, K]
        parents = np.broadcast_to(np.arange(count) % odds.shape[1], choices.shape)
        for row, draft in np.argwhere(choices == 0).tolist():
            if draft not in (done := finished[drafts.pictures[row]]):
                done[draft] = drafts.sentence(row, parents[row, draft], offer, 1.0)
        rows = np.flatnonzero([len(finished[picture]) < count for picture in drafts.pictures])
        if not len(rows):
            break
        drafts.extend(rows, parents, choices, offer)
    return [[done[draft] for draft in range(count)] for done in finished]
