"""The interface under every captioner, so that search, training and export are written once.

Shapes: P pictures, K sentences for each, T words, C cells of the grid, D channels of a cell,
G channels of the pooled vector, H hidden units, E embedding width, V words in the vocabulary.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

Tensors = tuple[Tensor, ...]


@dataclass(frozen=True)
class DecoderSettings:
    words: int  # V
    channels: int  # D
    pooled: int  # G
    hidden: int
    embedding: int
    attention: int
    dropout: float
    has_seen_grids: bool = True  # not so after training on text alone
    skips_last_cell: bool = False  # CLIP's is the same for every picture: a second sentinel
    members: int = 1  # with more, the other settings are each member's
    cue: int = 0  # channels that may follow the pooled vector, to tell the sentence's subject
    extra_head: bool = False  # a second output layer, which the cue's last channel switches to


class Reading(NamedTuple):
    """What a decoder makes of some words, after each of them."""

    output: Tensor  # [P, K, T, E for each member], from which `logits` predicts the next word
    attention: Tensor  # [P, K, T, C], with a last place for a sentinel; width 0 if there is none
    state: Tensors  # each [P, K, ...], after the last word
    choices: Tensor | None = None  # [P, K, T, C]: one-hot where a cell was drawn, else zero


class Decoder(nn.Module, ABC):
    needs_grid: ClassVar[bool] = True  # False if it can train on captions without pictures
    has_two_views: ClassVar[bool] = False  # True if it reads the grid and the pooled vector
    has_sentinel: ClassVar[bool] = False
    state_tensors: ClassVar[int] = 2

    def __init__(self, settings: DecoderSettings) -> None:
        super().__init__()
        self.settings = settings
        self.embedding = nn.Embedding(settings.words, settings.embedding)
        nn.init.normal_(self.embedding.weight, std=settings.embedding**-0.5)
        self.word_bias = nn.Parameter(torch.zeros(settings.words))

    @property
    def members(self) -> Sequence["Decoder"]:
        """The decoders that hold the weights: this one, unless it is a committee."""
        return [self]

    @property
    def device(self) -> str:
        return str(self.members[0].word_bias.device)

    def feature_layers(self) -> list[nn.Module]:
        """Those that read the encoder's features, if a recipe may slow them down."""
        return []

    @abstractmethod
    def start(self, grid: Tensor, pooled: Tensor) -> tuple[Tensors, Tensors]:
        """From [P, C, D] and [P, G]: the memory, each [P, ...], and the state, each [P, 1, ...].

        The memory never changes, so a picture's sentences share one copy.
        """

    @abstractmethod
    def read(self, words: Tensor, memory: Tensors, state: Tensors) -> Reading:
        """Advance over `words` [P, K, T]: whole sentences in training, one word in a search."""

    def forward(self, grid: Tensor, pooled: Tensor, words: Tensor) -> Reading:
        memory, state = self.start(grid, pooled)
        return self.read(words, memory, tuple(s.expand(-1, words.shape[1], -1) for s in state))

    def attention_loss(self, reading: Reading, losses: Tensor, is_word: Tensor) -> Tensor:
        """What a paper adds to the words' `losses` [P, K, T] in training, summed over sentences."""
        return losses.new_zeros(())

    def embed(self, words: Tensor) -> Tensor:
        """[...] to [..., E], with unit variance."""
        return self.drop(self.embedding(words) * self.settings.embedding**0.5)

    def logits(self, output: Tensor) -> Tensor:
        """A reading's output to [..., V]. The output layer is tied to the embedding."""
        return functional.linear(output, self.embedding.weight, self.word_bias)

    def drop(self, values: Tensor) -> Tensor:
        """Dropout from random bytes, eight to a draw: torch's own takes a tenth of a CPU step."""
        if not (self.training and self.settings.dropout):
            return values
        if values.is_mps:  # where `random_` fails over the whole range of int64
            return functional.dropout(values, self.settings.dropout)
        draws = values.new_empty(values.numel() // 8 + 1, dtype=torch.int64).random_(-(2**63), None)
        chances = draws.view(torch.uint8)[: values.numel()].view(values.shape)
        bar = min(255, round(256 * self.settings.dropout))
        return values * (chances >= bar) * (256 / (256 - bar))

    def start_from_word_vectors(self, vectors: Tensor, cell_map: Tensor | None = None) -> None:
        """Start the embedding from the main directions of `vectors` [V, X].

        If the pooled vector lies in their space, `cell_map` [X, D] takes a cell there too.
        """
        centred = vectors - vectors.mean(0)
        _, strengths, directions = torch.linalg.svd(centred, full_matrices=False)
        kept = min(self.settings.embedding, len(strengths))
        basis = directions[:kept].T / (strengths[:kept] + 1e-3 * strengths[0]).sqrt()
        basis /= (centred @ basis).norm(dim=1).mean()
        with torch.no_grad():
            self.embedding.weight[:, :kept] = centred @ basis
            if cell_map is not None:
                self._adopt_word_basis(basis, cell_map)

    def _adopt_word_basis(self, basis: Tensor, cell_map: Tensor) -> None:
        """For a decoder that can use the map [X, E] from word vectors to its embedding."""


class Attention(nn.Module):
    """Additive attention's score: w . tanh(key + query)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(width) * width**-0.5)

    def forward(self, keys: Tensor, query: Tensor) -> Tensor:
        """Keys [..., C, A] and a query [..., A] to scores [..., C]."""
        # tanh(x) = 2 sigmoid(2x) - 1, and a CPU finds the sigmoid four times as fast.
        halves = (2 * keys + 2 * query.unsqueeze(-2)).sigmoid_()
        # With the weights on the left, ONNX Runtime takes its kernel for vectors.
        scores = 2 * self.weight[None] @ halves.flatten(0, -2).T
        return scores.view(halves.shape[:-1]) - self.weight.sum()


def lstm_update(gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    """One LSTM step from its four gates' inputs [..., 4H]: the new hidden state and cell."""
    enter, forget, leave, candidate = gates.chunk(4, -1)
    cell = (forget + 1).sigmoid() * cell + enter.sigmoid() * candidate.tanh()
    return leave.sigmoid() * cell.tanh(), cell


def weighted_sum(weights: Tensor, cells: Tensor) -> Tensor:
    """[P, K, T, C] and [P, C, any] to [P, K, T, any]."""
    return (weights.flatten(1, 2) @ cells).reshape(*weights.shape[:3], cells.shape[-1])
