"""Runs the encoder. On the CPU that is two compiled graphs, and a warm start needs no torch."""

import threading
from collections.abc import Iterable, Mapping
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from captioner.arrays import Floats, Ints, to_numpy
from captioner.cache import cache_key, source_key
from captioner.data.encoders import CATALOGUE, EncoderSpec, file_sha256
from captioner.data.model_file import ModelFile, Projection, tensor_digest
from captioner.errors import UsageError
from captioner.runtime.graphs import CompiledGraph, Graph
from captioner.runtime.options import RuntimeOptions

if TYPE_CHECKING:
    import onnx

    from captioner.models.encoder import Encoder

# All that stands between a picture's file and its features.
_SOURCES = (
    "data/pictures",
    "data/picture_formats",
    "data/colours",
    "models/encoder",
    "models/clip",
    "models/siglip",
)
_INT8_SOURCES = ("runtime/int8/rewrite", "runtime/int8/transformer", "runtime/int8/token_merging")


class Features(NamedTuple):
    grid: Floats  # [pictures, cells, channels]
    pooled: Floats  # [pictures, pooled channels]

    def of(self, rows: Ints) -> "Features":
        return Features(self.grid[rows], self.pooled[rows])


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
        self._loading = threading.Lock()
        self._loaded: tuple[Graph, Graph] | None = None
        calibration = None if tuned or device != "cpu" else spec.calibration
        if options.precision == "int8" and not calibration:
            names = " or ".join(x.name for x in CATALOGUE.values() if x.calibration)
            raise UsageError(
                f"--precision int8 is for {names}, as published and at its own size, on the CPU."
            )
        self._calibration = None if options.precision == "float32" else calibration
        self.precision = "int8" if self._calibration else "float32"
        self.weights_key = cache_key(spec, tensor_digest(tuned))
        rounding = self._calibration and (
            file_sha256(self._calibration),
            source_key(*_INT8_SOURCES),
        )
        self.key = cache_key(self.weights_key, source_key(*_SOURCES), rounding)

    @staticmethod
    def of_file(model: ModelFile, device: str, options: RuntimeOptions) -> "EncoderRunner":
        return EncoderRunner(model.header.encoder, model.part("encoder"), device, options)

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

    @property
    def _graphs(self) -> tuple[Graph, Graph]:
        with self._loading:
            self._loaded = self._loaded or self._load()
        return self._loaded

    def _load(self) -> tuple[Graph, Graph]:
        module = cache(self.module)
        if self.device != "cpu":
            from captioner.runtime.torch_graphs import TorchGraph

            encoder = module().to(self.device)
            return TorchGraph(encoder.trunk, self.device), TorchGraph(encoder.head, self.device)

        def trunk() -> "onnx.ModelProto":
            from captioner.runtime.torch_encoder import export_trunk

            return export_trunk(module(), self.spec.size, self._calibration)

        def head() -> "onnx.ModelProto":
            from captioner.runtime.torch_encoder import export_head

            return export_head(module())

        return (
            CompiledGraph(f"{self.precision} encoder", self.key, trunk),
            CompiledGraph("pooling layer", cache_key(self.spec), head),
        )
