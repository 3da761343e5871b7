"""Show, Attend and Tell (Xu et al., 2015). Shapes are named in decoder.py."""

import torch
from torch import Tensor, nn

from captioner.models.decoder import (
    Attention,
    Decoder,
    DecoderSettings,
    Reading,
    Tensors,
    lstm_update,
)


class Soft(Decoder):
    """An LSTM that looks before each step, and reads the expected cell."""

    coverage_weight = 64 / 196  # the authors sum over a batch of 64, and average over 196 cells

    def __init__(self, settings: DecoderSettings) -> None:
        super().__init__(settings)
        hidden, embedding, channels = settings.hidden, settings.embedding, settings.channels
        self.first_state = nn.Sequential(
            nn.Linear(channels, hidden), nn.Tanh(), nn.Linear(hidden, 2 * hidden), nn.Tanh()
        )
        self.cell_key = nn.Linear(channels, settings.attention)
        self.query = nn.Linear(hidden, settings.attention, bias=False)
        self.score = Attention(settings.attention)
        self.context_gate = nn.Linear(hidden, 1)

        self.gates_from_word = nn.Linear(embedding, 4 * hidden)
        self.gates_from_rest = nn.Linear(hidden + channels, 4 * hidden, bias=False)
        self.mix = nn.Linear(hidden + channels, embedding)
        self.output = nn.Linear(embedding, embedding)

    def start(self, grid: Tensor, pooled: Tensor) -> tuple[Tensors, Tensors]:
        hidden, cell = self.first_state(self.drop(grid.mean(1, keepdim=True))).chunk(2, -1)
        keys = self.cell_key(grid)  # [P, C, A]
        return (grid.to(keys.dtype), keys), (hidden, cell)

    def read(self, words: Tensor, memory: Tensors, state: Tensors) -> Reading:
        return self._read(words, memory, state, None)

    def _read(
        self, words: Tensor, memory: Tensors, state: Tensors, draws: Tensor | None
    ) -> Reading:
        """A sentence that is marked in `draws` [P, K, 1] reads one drawn cell at each step."""
        cells, keys = memory
        hidden, cell = state  # [P, K, H]
        embedded = self.embed(words)  # [P, K, T, E]
        alphas, choices, seen = [], [], []
        for from_word in self.gates_from_word(embedded).unbind(2):
            alpha = self.score(keys[:, None], self.query(hidden)).softmax(-1)  # [P, K, C]
            alphas.append(alpha)
            if draws is not None:
                choices.append(draw_cell(alpha) * draws)
                alpha = torch.where(draws, choices[-1], alpha)
            context = self.context_gate(hidden).sigmoid() * (alpha @ cells)  # [P, K, D]
            gates = from_word + self.gates_from_rest(torch.cat([hidden, context], -1))
            hidden, cell = lstm_update(gates, cell)
            seen.append(torch.cat([hidden, context], -1))

        mixed = (self.mix(self.drop(torch.stack(seen, 2))) + embedded).tanh()  # the deep output
        drawn = torch.stack(choices, 2) if choices else None
        return Reading(self.output(mixed), torch.stack(alphas, 2), (hidden, cell), drawn)

    def attention_loss(self, reading: Reading, losses: Tensor, is_word: Tensor) -> Tensor:
        """The doubly stochastic penalty: over a sentence, each cell should get a whole look."""
        looks = (reading.attention.float() * is_word[..., None]).sum(2)  # [P, K, C]
        return self.coverage_weight * (1 - looks).square().sum()


class Hard(Soft):
    """Trained on one drawn cell a step. Outside training it reads the expected cell."""

    drawing_share = 0.5  # of the sentences; the rest read the expectation, to lower the variance
    reinforce_weight = 0.1
    entropy_weight = 0.002
    baseline_decay = 0.9
    baseline: Tensor  # [1], the moving average of a word's loss

    def __init__(self, settings: DecoderSettings) -> None:
        super().__init__(settings)
        self.register_buffer("baseline", torch.zeros(1))

    def read(self, words: Tensor, memory: Tensors, state: Tensors) -> Reading:
        if not self.training:
            return super().read(words, memory, state)
        draws = torch.rand(*words.shape[:2], 1, device=words.device) < self.drawing_share
        return self._read(words, memory, state, draws)

    def attention_loss(self, reading: Reading, losses: Tensor, is_word: Tensor) -> Tensor:
        """REINFORCE, since no gradient passes through a draw, less a bonus for entropy."""
        assert reading.choices is not None
        alpha = reading.attention.float()
        log_alpha = (alpha + 1e-8).log() * is_word[..., None]  # [P, K, T, C]
        log_chance = (reading.choices * log_alpha).sum((2, 3))  # [P, K], of all its draws
        entropy = -(alpha * log_alpha).sum()

        cost = losses.detach().sum(2) / is_word.sum(2)  # [P, K]
        reinforce = ((cost - self.baseline) * log_chance).sum()
        # Moved only now: a baseline that knew these draws would bias the estimate.
        drew = reading.choices[:, :, 0].any(-1)
        if drew.any():
            self.baseline.lerp_(cost[drew].mean(), 1 - self.baseline_decay)
        return self.reinforce_weight * reinforce - self.entropy_weight * entropy


def draw_cell(alpha: Tensor) -> Tensor:
    """One-hot draws [..., C] from the distributions `alpha` [..., C]."""
    places = torch.multinomial(alpha.detach().float().flatten(0, -2), 1)
    return torch.zeros_like(alpha).scatter_(-1, places.view(*alpha.shape[:-1], 1), 1)
