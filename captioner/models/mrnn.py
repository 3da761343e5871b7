"""The multimodal RNN of Karpathy and Fei-Fei (2015). Shapes are named in decoder.py."""

import torch
from torch import Tensor, nn

from captioner.models.decoder import Decoder, DecoderSettings, Reading, Tensors


class MultimodalRNN(Decoder):
    """A plain ReLU RNN, with the picture as a bias on its first step.

    The state is what the past adds to the next step: first the picture's bias, then W_hh h.
    """

    needs_grid = False
    state_tensors = 1

    def __init__(self, settings: DecoderSettings) -> None:
        super().__init__(settings)
        hidden, embedding = settings.hidden, settings.embedding
        self.from_picture = nn.Linear(settings.pooled, hidden, bias=False)
        self.from_word = nn.Linear(embedding, hidden)
        self.from_hidden = nn.Linear(hidden, hidden, bias=False)
        self.output = nn.Linear(hidden, embedding)

    def start(self, grid: Tensor, pooled: Tensor) -> tuple[Tensors, Tensors]:
        return (), (self.from_picture(self.drop(pooled[:, None])),)

    def read(self, words: Tensor, memory: Tensors, state: Tensors) -> Reading:
        [past] = state  # [P, K, H]
        hiddens = []
        for from_word in self.from_word(self.embed(words)).unbind(2):
            hiddens.append((from_word + past).relu())
            past = self.from_hidden(hiddens[-1])
        output = self.output(self.drop(torch.stack(hiddens, 2)))  # [P, K, T, E]
        return Reading(output, output[..., :0], (past,))
