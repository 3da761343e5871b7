"""Runs the encoder. On the CPU that is two compiled graphs, and a warm start needs no torch."""

from collections.abc import Iterable, Mapping
from functools import cache, cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from captioner.arrays import Floats, to_numpy
from captioner.cache import cache_key
from captioner.data.encoders import CLIP, EncoderSpec, file_sha256
from captioner.data.model_file import Projection, tensor_digest
from captioner.errors import UsageError
from captioner.files import WEIGHTS
from captioner.runtime.graphs import CompiledGraph, Graph
from captioner.runtime.options import RuntimeOptions

if TYPE_CHECKING:
    import onnx

    from captioner.models.encoder import Encoder

_CALIBRATION = WEIGHTS / "resnet50_clip.int8.xz"


class Features(NamedTuple):
    grid: Floats  # [pictures, cells, channels]
    pooled: Floats  # [pictures, pooled channels]


class EncoderRunner:
    """Safe to call from several threads. `tuned` holds a model file's own encoder weights."""

    def __init__(
        self,
        spec: EncoderSpec,
        tuned: Mapping[str, Floats],
        device: str,
        options: RuntimeOptions,
    ) -> None:
        self.spec, self.device = spec, device
        self._tuned, self._folder = tuned, options.encoder_folder
        is_calibrated = spec == CLIP and not tuned and device == "cpu"
        if options.precision == "int8" and not is_calibrated:
            raise UsageError(
                f"--precision int8 is for {CLIP.name} as published, at {CLIP.size} pixels, "
                "on the CPU."
            )
        self.precision = "int8" if is_calibrated and options.precision != "float32" else "float32"
        self.weights_key = cache_key(spec, tensor_digest(tuned))
        rounding = file_sha256(_CALIBRATION) if self.precision == "int8" else self.precision
        self.key = cache_key(self.weights_key, rounding)

    def load(self) -> None:
        """Load the graphs now, before threads race to do it."""
        _ = self._graphs

    def raw(self, pixels: Iterable[NDArray[np.uint8]]) -> Floats:
        """Pictures [size, size, 3] to raw grids [pictures, rows, columns, raw channels]."""
        trunk, _ = self._graphs
        if self.device == "cpu":
            return np.concatenate([trunk(picture[None])[0] for picture in pixels])
        grids: Floats = trunk(np.stack(list(pixels)))[0]
        return grids

    def project(self, raw: Floats, projection: Projection) -> Features:
        _, head = self._graphs
        return Features(*map(to_numpy, head(raw, *projection)))

    def module(self) -> "Encoder":
        """A new torch copy of the encoder, on the CPU."""
        from captioner.runtime.torch_encoder import load_encoder

        return load_encoder(self.spec, self._folder, self._tuned)

    @cached_property
    def _graphs(self) -> tuple[Graph, Graph]:
        module = cache(self.module)
        if self.device != "cpu":
            from captioner.runtime.torch_graphs import TorchGraph

            encoder = module().to(self.device)
            return TorchGraph(encoder.trunk, self.device), TorchGraph(encoder.head, self.device)

        def trunk() -> "onnx.ModelProto":
            from captioner.runtime.int8.rewrite import quantize, read_calibration
            from captioner.runtime.torch_encoder import export_trunk

            graph = export_trunk(module(), self.spec.size)
            if self.precision == "int8":
                return quantize(graph, read_calibration(_CALIBRATION))
            return graph

        def head() -> "onnx.ModelProto":
            from captioner.runtime.torch_encoder import export_head

            return export_head(module())

        return (
            CompiledGraph(f"{self.precision} encoder", self.key, trunk),
            CompiledGraph("pooling layer", cache_key(self.spec), head),
        )
