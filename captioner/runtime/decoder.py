"""Steps a decoder for a search, which never learns whether torch or a compiled graph does it."""

from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Protocol

import numpy as np

from captioner.arrays import Array, Floats, Ints
from captioner.data.model_file import ModelFile
from captioner.runtime.encoder import Features
from captioner.runtime.graphs import CompiledGraph, Graph

if TYPE_CHECKING:
    import onnx

    from captioner.models.decoder import Decoder


class Steps(Protocol):
    """The sentences being written for a batch of pictures. It starts with one for each."""

    def step(self, words: Ints) -> Array:
        """Read words [pictures, sentences]; return log-probabilities [pictures, sentences, V]."""

    def keep(self, pictures: Ints, parents: Ints) -> None:
        """Go on with `pictures` [kept] only, and for each with copies of `parents` [kept, any]."""


class DecoderSteps:
    attention: Array  # [pictures, sentences, places], of the last step

    def __init__(self, step: Graph, carried: list[Array]) -> None:
        self._step, self._carried = step, carried
        self._memory_tensors = 0

    def step(self, words: Ints) -> Array:
        log_probs, self.attention, *state = self._step(words, *self._carried)
        self._memory_tensors = len(self._carried) - len(state)
        self._carried[self._memory_tensors :] = state
        return log_probs

    def keep(self, pictures: Ints, parents: Ints) -> None:
        memory = self._carried[: self._memory_tensors]
        state = self._carried[self._memory_tensors :]
        if len(pictures) < len(state[0]):
            memory = [tensor[pictures] for tensor in memory]
        self._carried = memory + [tensor[pictures[:, None], parents] for tensor in state]


@dataclass(frozen=True)
class DecoderRunner:
    start: Graph
    step: Graph
    cue_width: int
    parent: "DecoderRunner | None" = None  # for the pictures outside its model's field

    @staticmethod
    def of_module(decoder: "Decoder", device: str) -> "DecoderRunner":
        from captioner.runtime.torch_decoder import Start, Step
        from captioner.runtime.torch_graphs import TorchGraph

        return DecoderRunner(
            TorchGraph(Start(decoder), device),
            TorchGraph(Step(decoder), device),
            decoder.settings.cue,
        )

    @staticmethod
    def of_file(model: ModelFile, device: str) -> "DecoderRunner":
        @cache
        def module() -> "Decoder":
            from captioner.runtime.torch_decoder import load_decoder

            return load_decoder(model)

        def start() -> "onnx.ModelProto":
            from captioner.runtime.torch_decoder import export_start

            return export_start(module())

        def step() -> "onnx.ModelProto":
            from captioner.runtime.torch_decoder import export_step

            return export_step(module())

        parent = DecoderRunner.of_file(model.parent, device) if model.parent else None
        if device != "cpu":
            return replace(DecoderRunner.of_module(module().to(device), device), parent=parent)
        return DecoderRunner(
            CompiledGraph("decoder start", model.digest, start),
            CompiledGraph("decoder step", model.digest, step),
            model.header.settings.get("cue", 0),
            parent,
        )

    def begin(self, features: Features, cues: Floats | None = None) -> DecoderSteps:
        """A decoder that takes no `cues` [pictures, cue channels] goes without them."""
        if cues is None or cues.shape[1] != self.cue_width:
            cues = np.zeros((len(features.pooled), self.cue_width), np.float32)
        return DecoderSteps(self.step, list(self.start(*features, cues)))
