"""Decoders that were trained apart, read as one. Shapes are named in decoder.py."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from captioner.models.decoder import Decoder, Reading, Tensors


class Committee(Decoder):
    """Averages its members' logits and attention.

    Each member has memorized other things, and the mean keeps what they agree on. Their outputs and
    states lie side by side along the last axis.
    """

    has_two_views = True

    def __init__(self, members: Sequence[Decoder]) -> None:
        nn.Module.__init__(self)  # the members have the embeddings
        self.settings = members[0].settings
        self.seats = nn.ModuleList(members)
        self._members = tuple(members)

    @property
    def has_sentinel(self) -> bool:  # type: ignore[override]
        return self.members[0].has_sentinel

    @property
    def members(self) -> Sequence[Decoder]:
        return self._members

    def start(self, grid: Tensor, pooled: Tensor) -> tuple[Tensors, Tensors]:
        memories, states = zip(*(x.start(grid, pooled) for x in self.members), strict=True)
        return sum(memories, ()), _side_by_side(states)

    def read(self, words: Tensor, memory: Tensors, state: Tensors) -> Reading:
        count = len(self.members)
        size = len(memory) // count
        states = zip(*(tensor.chunk(count, -1) for tensor in state), strict=True)
        readings = [
            member.read(words, memory[place * size : (place + 1) * size], own)
            for place, (member, own) in enumerate(zip(self.members, states, strict=True))
        ]
        return Reading(
            torch.cat([x.output for x in readings], -1),
            _mean([x.attention for x in readings]),
            _side_by_side([x.state for x in readings]),
        )

    def logits(self, output: Tensor) -> Tensor:
        outputs = output.chunk(len(self.members), -1)
        return _mean([x.logits(own) for x, own in zip(self.members, outputs, strict=True)])


def _mean(tensors: Sequence[Tensor]) -> Tensor:
    return sum(tensors[1:], tensors[0]) / len(tensors)


def _side_by_side(states: Sequence[Tensors]) -> Tensors:
    return tuple(torch.cat(tensors, -1) for tensors in zip(*states, strict=True))
