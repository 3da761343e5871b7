"""The likelihood of many sentences under each of many pictures.

Sentences that begin alike share those steps, and a word's own share of a step is computed once for
all the pictures. Shapes are named in models/decoder.py; S counts sentences.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from captioner.data.vocabulary import END
from captioner.models.decoder import Decoder, Tensors


class _Level(NamedTuple):
    """The K different beginnings of one length."""

    parents: Tensor  # [K], places in the level before
    words: Tensor  # [K], the last word of each
    sentences: Tensor  # [N], those that are this long or longer
    nodes: Tensor  # [N], the beginning of each
    targets: Tensor  # [N], the word that each goes on with


class PrefixTree:
    def __init__(self, sentences: Sequence[Sequence[int]], device: str) -> None:
        self._count = len(sentences)
        self._levels = []
        marked = [(END, *words, END) for words in sentences]
        node_of = dict.fromkeys(range(len(sentences)), 0)
        for place in range(max(map(len, marked)) - 1):
            nodes: dict[tuple[int, int], int] = {}
            node_of = {
                s: nodes.setdefault((parent, marked[s][place]), len(nodes))
                for s, parent in node_of.items()
                if place + 1 < len(marked[s])
            }
            targets = [marked[s][place + 1] for s in node_of]
            columns = [*zip(*nodes, strict=True), list(node_of), list(node_of.values()), targets]
            self._levels.append(_Level(*(torch.tensor(x, device=device) for x in columns)))

    def log_probs(self, decoder: Decoder, memory: Tensors, state: Tensors) -> Tensor:
        """Of each word and of the end, [P, S, T + 1], with zeros after it."""
        found = torch.zeros(len(state[0]), self._count, len(self._levels), device=state[0].device)
        for place, level in enumerate(self._levels):
            state = tuple(tensor.index_select(1, level.parents) for tensor in state)
            reading = decoder.read(level.words[None, :, None], memory, state)
            predicted = decoder.logits(reading.output[:, :, 0]).log_softmax(-1)  # [P, K, V]
            found[:, level.sentences, place] = predicted[:, level.nodes, level.targets].float()
            state = reading.state
        return found
