"""Deep Visual-Semantic Alignments (Karpathy and Fei-Fei, 2015). Shapes are named in matcher.py."""

import torch
from torch import Tensor, nn

from captioner.models.decoder import DecoderSettings
from captioner.models.matcher import Matcher, MatcherSettings
from captioner.models.mrnn import MultimodalRNN
from captioner.models.regions import candidates

_REGION_OVERLAP = 0.5
_SHARPNESS = 5  # the dot product of a word and a region that agree wholly, before training


class Embedder(nn.Module):
    """Regions and words in one space. The three linear maps into it start as CLIP's."""

    def __init__(self, settings: MatcherSettings) -> None:
        super().__init__()
        hidden, joint = settings.hidden, settings.joint
        self.region = nn.Linear(settings.channels, joint)
        self.picture = nn.Linear(settings.pooled, joint)
        self.word = nn.Linear(settings.text, joint)
        self.embedding = nn.Linear(joint, hidden)
        self.enter = nn.Linear(hidden, 2 * hidden)
        self.recur = nn.Parameter(0.3 * torch.eye(hidden).repeat(2, 1, 1))  # forward, backward
        self.leave = nn.Linear(hidden, joint, bias=False)
        self.weight = nn.Linear(hidden, 1)
        for weight in (self.leave.weight, *self.weight.parameters()):
            nn.init.zeros_(weight)
        self.dropout = nn.Dropout(settings.dropout)

    def alone(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """From CLIP's [..., X]: each word in the joint space, and its input to the two RNNs."""
        alone = self.word(vectors * vectors.shape[-1] ** 0.5)
        return alone, self.enter(self.dropout(self.embedding(alone).relu()))

    def in_context(self, alone: Tensor, inputs: Tensor, is_word: Tensor) -> Tensor:
        """The bidirectional RNN, from [S, T, J] and [S, T, 2H] to [S, T, J]."""
        forward, backward = inputs.chunk(2, -1)
        # Padding feeds in nothing, so it leaves a blank state blank.
        recur = self._as_operator if torch.onnx.is_in_onnx_export() else self._step_by_step
        context = recur(forward, backward * is_word[..., None])
        # Not in the paper: the word's own vector goes round the RNN, which says how much it counts.
        words: Tensor = 2 * self.weight(context).sigmoid() * alone + self.leave(context)
        return words * (is_word[..., None] * _SHARPNESS / words.shape[-1]).to(words)

    def _step_by_step(self, forward: Tensor, backward: Tensor) -> Tensor:
        """From each direction's inputs [S, T, H] to the sum of their states. They step together."""
        inputs = torch.stack([forward, backward.flip(1)])  # [2, S, T, H]
        state, states = torch.zeros_like(inputs[:, :, 0]), []
        for entering in inputs.unbind(2):
            state = (entering + state @ self.recur).relu()
            states.append(state)
        forward, backward = torch.stack(states, 2)
        return forward + backward.flip(1)

    def _as_operator(self, forward: Tensor, backward: Tensor) -> Tensor:
        """The same as ONNX's RNN, which takes any length. The exporter would unroll a loop."""
        sentences, length, hidden = forward.shape
        inputs = torch.cat([forward, backward], -1).transpose(0, 1)  # [T, S, 2H]
        halves = torch.eye(2 * hidden).view(2, hidden, -1)  # gives each direction its own inputs
        states = torch.onnx.ops.symbolic(
            "RNN",
            [inputs, halves, self.recur.mT],
            {"hidden_size": hidden, "direction": "bidirectional", "activations": ["Relu", "Relu"]},
            dtype=inputs.dtype,
            shape=(length, 2, sentences, hidden),
        )
        return states.sum(1).transpose(0, 1)


class Alignment(Matcher):
    by_word = True

    def __init__(self, settings: MatcherSettings) -> None:
        super().__init__(settings)
        self.aligner = Embedder(settings)
        self.decoder = MultimodalRNN(DecoderSettings(**settings.decoder or {}))

    def see(
        self, grid: Tensor, pooled: Tensor, boxes: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        aligner = self.aligner
        if boxes is None:
            boxes = candidates(self.proposer(grid), self.settings.regions, _REGION_OVERLAP)
        regions = aligner.region(aligner.dropout(self.proposer.pooling(boxes) @ grid))
        is_whole = (boxes[..., 2:] - boxes[..., :2]).amin(-1, keepdim=True) >= 1
        return boxes, aligner.picture(aligner.dropout(pooled))[:, None].where(is_whole, regions)

    def read(self, parts: Tensor, is_part: Tensor) -> Tensor:
        return self.aligner.in_context(*self.aligner.alone(parts), is_part)


def sentence_scores(regions: Tensor, words: Tensor, is_word: Tensor) -> Tensor:
    """[P, S]: each word's best dot product with a picture's regions, summed over a sentence."""
    best = (regions @ words[is_word].T).max(1).values.float()  # [P, all words]
    sentences = is_word.nonzero()[:, 0]
    return best.new_zeros(len(regions), len(words)).index_add(1, sentences, best)


def max_margin_loss(scores: Tensor, owners: Tensor, margin: float) -> Tensor:
    """The hinge in both directions over `scores` [P, S]; `owners` [S] are the true pictures.

    A picture's other sentences are not its negatives.
    """
    true = scores.gather(0, owners[None])[0]  # [S]
    is_wrong = torch.arange(len(scores), device=scores.device)[:, None] != owners  # [P, S]
    wrong_pictures = (margin + scores - true).relu() * is_wrong
    wrong_sentences = (margin + scores[owners] - true[:, None]).relu() * is_wrong[owners]
    return wrong_pictures.sum() + wrong_sentences.sum()
