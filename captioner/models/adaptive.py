"""Knowing When to Look (Lu, Xiong, Parikh and Socher, 2017). Shapes are named in decoder.py."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from captioner.models.decoder import (
    Attention,
    Decoder,
    DecoderSettings,
    Reading,
    Tensors,
    lstm_update,
    weighted_sum,
)


class Adaptive(Decoder):
    """An LSTM that attends to the grid or, through a visual sentinel, to its own memory."""

    needs_grid = False
    has_two_views = True
    has_sentinel = True

    def __init__(self, settings: DecoderSettings) -> None:
        super().__init__(settings)
        hidden, embedding, attention = settings.hidden, settings.embedding, settings.attention
        gates = (4 + self.has_sentinel) * hidden  # the LSTM's four, and the sentinel's
        self.picture = nn.Linear(settings.pooled, hidden)
        self.gates_from_picture = nn.Linear(hidden, gates)
        self.gates_from_word = nn.Linear(embedding, gates, bias=False)
        self.gates_from_hidden = nn.Linear(hidden, gates, bias=False)

        self.cells = nn.Linear(settings.channels, hidden)
        self.cell_key = nn.Linear(hidden, attention)
        if self.has_sentinel:
            self.sentinel_key = nn.Linear(hidden, attention)
        self.query = nn.Linear(hidden, attention, bias=False)
        self.score = Attention(attention)

        self.mix = nn.Linear(hidden, 2 * hidden)
        self.output = nn.Linear(hidden, embedding)
        # Not in the paper: short cuts to the words that resemble the picture or the cells in view.
        self.likeness = nn.Linear(settings.pooled, embedding, bias=False)
        self.likeness_gate = nn.Linear(hidden, 1)
        self.cell_likeness = nn.Linear(settings.channels, embedding, bias=False)
        if settings.cue:
            self.cue = nn.Linear(settings.cue, hidden + embedding, bias=False)
            nn.init.zeros_(self.cue.weight)
        if settings.extra_head:
            self.extra_head = nn.ModuleDict(
                {"mix": nn.Linear(hidden, 2 * hidden), "output": nn.Linear(hidden, embedding)}
            )

    def feature_layers(self) -> list[nn.Module]:
        return [self.picture, self.cells, self.likeness, self.cell_likeness]

    def start(self, grid: Tensor, pooled: Tensor) -> tuple[Tensors, Tensors]:
        pooled, cue = pooled[:, : self.settings.pooled], pooled[:, self.settings.pooled :]
        picture, likeness = self.drop(self.picture(pooled).relu()), self.likeness(pooled)
        if self.settings.cue:
            cue = functional.pad(cue, (0, self.settings.cue - cue.shape[1]))
            told = self.cue(cue)
            picture = picture + told[:, : self.settings.hidden]  # [P, H]
            likeness = likeness + told[:, self.settings.hidden :]
        cells = self.cells(grid).relu()  # [P, C, H]
        memory = (
            self.gates_from_picture(picture),
            cells,
            self.cell_key(cells),
            likeness,
            grid.to(cells.dtype),
            *([cue[:, -1:].sign()] if self.settings.extra_head else []),
        )
        blank = torch.zeros_like(picture)[:, None]
        return memory, (blank, blank)

    def read(self, words: Tensor, memory: Tensors, state: Tensors) -> Reading:
        picture_gates, cells, keys, likeness, grid, *is_extra = memory
        hidden, cell = state  # [P, K, H]
        inputs = self.gates_from_word(self.embed(words)) + picture_gates[:, None, None]

        # The context is never fed back, so attention can wait until the recurrence is done.
        hiddens, sentinels = [], []
        for from_input in inputs.unbind(2):
            gates = from_input + self.gates_from_hidden(hidden)  # [P, K, 4H or 5H]
            lstm_gates, *sentinel_gate = gates.split(4 * self.settings.hidden, -1)
            hidden, cell = lstm_update(lstm_gates, cell)
            hiddens.append(hidden)
            if self.has_sentinel:
                sentinels.append(sentinel_gate[0].sigmoid() * cell.tanh())
        history = torch.stack(hiddens, 2)  # [P, K, T, H]

        query = self.query(history)  # [P, K, T, A]
        cell_scores = self.score(keys[:, None, None], query)  # [P, K, T, C]
        if not self.settings.has_seen_grids:
            cell_scores = cell_scores - 1e4
        if self.settings.skips_last_cell:
            is_last = torch.arange(cells.shape[1], device=cells.device) == cells.shape[1] - 1
            cell_scores = cell_scores.masked_fill(is_last, -1e4)
        if self.has_sentinel:
            sentinel = torch.stack(sentinels, 2)  # [P, K, T, H]
            sentinel_score = self.score(self.sentinel_key(sentinel).unsqueeze(-2), query)
            weights = torch.cat([cell_scores, sentinel_score], -1).softmax(-1)  # [P, K, T, C + 1]
            alpha, beta = weights[..., :-1], weights[..., -1:]
            context = weighted_sum(alpha, cells) + beta * sentinel  # [P, K, T, H]
        else:
            alpha = weights = cell_scores.softmax(-1)
            context = weighted_sum(alpha, cells)

        def head(mix: nn.Module, output: nn.Module) -> Tensor:
            vectors: Tensor = output(self.drop(functional.glu(mix(self.drop(context + history)))))
            return vectors

        output = head(self.mix, self.output)
        if is_extra:
            output = head(*self.extra_head.values()).where(is_extra[0][:, None, None] > 0, output)
        output = (
            output
            + self.likeness_gate(history).sigmoid() * likeness[:, None, None]
            + self.cell_likeness(weighted_sum(alpha, grid))
        )
        return Reading(output, weights, (hidden, cell))

    def _adopt_word_basis(self, basis: Tensor, cell_map: Tensor) -> None:
        from_pooled, from_cell = basis.T / basis.norm(dim=0).mean(), basis.T @ cell_map
        self.likeness.weight[: len(from_pooled)] = from_pooled
        self.cell_likeness.weight[: len(from_cell)] = (
            from_cell * from_pooled.norm() / from_cell.norm()
        )


class Spatial(Adaptive):
    """The paper's baseline: with no sentinel, it must look somewhere for every word."""

    needs_grid = True
    has_sentinel = False
