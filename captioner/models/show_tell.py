"""Show and Tell (Vinyals, Toshev, Bengio and Erhan, 2015). Shapes are named in decoder.py."""

import torch
from torch import Tensor, nn

from captioner.models.decoder import Decoder, DecoderSettings, Reading, Tensors, lstm_update


class ShowTell(Decoder):
    """An LSTM that is shown the picture once, as if it were a word before the sentence."""

    needs_grid = False

    def __init__(self, settings: DecoderSettings) -> None:
        super().__init__(settings)
        hidden, embedding = settings.hidden, settings.embedding
        self.picture = nn.Linear(settings.pooled, embedding)
        self.gates_from_input = nn.Linear(embedding, 4 * hidden)
        self.gates_from_hidden = nn.Linear(hidden, 4 * hidden, bias=False)
        self.output = nn.Linear(hidden, embedding)

    def start(self, grid: Tensor, pooled: Tensor) -> tuple[Tensors, Tensors]:
        gates = self.gates_from_input(self.drop(self.picture(pooled[:, None])))  # [P, 1, 4H]
        return (), lstm_update(gates, torch.zeros_like(gates[..., : self.settings.hidden]))

    def read(self, words: Tensor, memory: Tensors, state: Tensors) -> Reading:
        hidden, cell = state  # [P, K, H]
        hiddens = []
        for from_word in self.gates_from_input(self.embed(words)).unbind(2):
            hidden, cell = lstm_update(from_word + self.gates_from_hidden(hidden), cell)
            hiddens.append(hidden)
        output = self.output(self.drop(torch.stack(hiddens, 2)))  # [P, K, T, E]
        return Reading(output, output[..., :0], (hidden, cell))
