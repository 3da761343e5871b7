"""A graph is a torch module made callable on arrays: compiled for the CPU, or run by torch."""

import logging
from collections.abc import Callable, Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np

from captioner.arrays import Array, Floats
from captioner.cache import cache_folder, cache_key, cached, source_key

if TYPE_CHECKING:
    import onnx

log = logging.getLogger(__name__)


class Graph(Protocol):
    def __call__(self, *inputs: Array) -> Sequence[Array]: ...


def graph_entry(name: str, key: str) -> Path:
    """Where the cache keeps something made by these models' source and the installed exporter."""
    stem, _, suffix = name.partition(".")
    return cache_folder("graphs") / f"{stem}-{cache_key(key, _toolchain())}.{suffix}"


@cache
def _toolchain() -> str:
    versions = [version(name) for name in ("torch", "timm", "onnxscript")]
    return cache_key(versions, source_key("models/*", "runtime/**/*"))


class CompiledGraph:
    """An exported graph, built on first use and then loaded without torch.

    Each call takes one core by default, since one call a core is faster than one shared call.
    """

    def __init__(
        self, name: str, key: str, export: "Callable[[], onnx.ModelProto]", threads: int = 1
    ) -> None:
        import onnxruntime

        def build(path: Path) -> None:
            log.info("Compiling the %s for this CPU, once.", name)
            path.write_bytes(export().SerializeToString())

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        self._session = cached(
            graph_entry(f"{name.replace(' ', '-')}.onnx", key),
            build,
            lambda path: onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"]),
        )
        self._names = [value.name for value in self._session.get_inputs()]

    def __call__(self, *inputs: Array) -> Sequence[Array]:
        # The exporter drops inputs that a module does not use.
        feed = {name: inputs[int(name.removeprefix("input"))] for name in self._names}
        outputs: list[Array] = self._session.run(None, feed)
        return outputs


def matrix_product(left: Floats, right: Floats) -> Floats:
    """On the caller's core alone, where numpy's would start threads that fight the others."""
    product: Floats = _product_graph()(left, np.ascontiguousarray(right, np.float32))[0]
    return product


@cache
def _product_graph() -> CompiledGraph:
    def export() -> "onnx.ModelProto":
        from onnx.parser import parse_model

        return parse_model("""
            <ir_version: 8, opset_import: ["": 17]>
            product (float[A, B] input0, float[B, C] input1) => (float[A, C] output) {
                output = MatMul(input0, input1)
            }
        """)

    return CompiledGraph("matrix product", "", export)
