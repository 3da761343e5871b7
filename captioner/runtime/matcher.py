"""Runs a matching model, by torch or compiled. Shapes are named in models/matcher.py."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from captioner.arrays import Floats, to_numpy
from captioner.data.model_file import ModelFile
from captioner.runtime.encoder import Features
from captioner.runtime.graphs import CompiledGraph, Graph

if TYPE_CHECKING:
    import onnx

    from captioner.models.matcher import Matcher

MATCHING_ARCHS = ("two-branch", "cca", "alignment")
MOST_WORDS = 128


class Regions(NamedTuple):
    boxes: Floats  # [P, R, 4], as shares of the picture's sides
    vectors: Floats  # [P, R, J]


@dataclass(frozen=True)
class MatcherRunner:
    see: Callable[[Features], Regions]
    read: Callable[[Floats, NDArray[np.bool_]], Floats]  # [S, T, X] and [S, T] to [S, T, J]
    by_word: bool  # whether a text's parts are its words, or it is its only part

    @staticmethod
    def of_module(matcher: "Matcher", device: str) -> "MatcherRunner":
        from captioner.runtime.torch_graphs import TorchGraph

        see, read = TorchGraph(matcher.see, device), TorchGraph(matcher.read, device)
        return MatcherRunner(
            lambda features: Regions(*(to_numpy(x.float()) for x in see(*features))),
            lambda parts, is_part: to_numpy(read(parts, is_part)[0].float()),
            matcher.by_word,
        )

    @staticmethod
    def of_file(model: ModelFile) -> "MatcherRunner":
        """For the CPU. Each graph is loaded when it is first needed."""

        def export(head: str) -> "onnx.ModelProto":
            from captioner.runtime.torch_matcher import export_read, export_see, load_matcher

            matcher = load_matcher(model)
            return export_read(matcher) if head == "text" else export_see(matcher)

        @cache
        def graph(head: str) -> Graph:
            return CompiledGraph(f"{head} head", model.digest, lambda: export(head))

        def see(features: Features) -> Regions:
            head = graph("picture")
            if model.header.settings["regions"] == 1:
                return Regions(*head(*features))
            each = [head(grid[None], pooled[None]) for grid, pooled in zip(*features, strict=True)]
            return Regions(*map(np.concatenate, zip(*each, strict=True)))

        def read(parts: Floats, is_part: NDArray[np.bool_]) -> Floats:
            return np.asarray(graph("text")(parts, is_part)[0])

        return MatcherRunner(see, read, model.header.arch == "alignment")
