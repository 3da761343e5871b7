"""A graph is a torch module made callable on arrays: compiled for the CPU, or run by torch."""

import hashlib
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from captioner import __version__
from captioner.files import build_once, cache_folder

if TYPE_CHECKING:
    import onnx

log = logging.getLogger(__name__)

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]
# A numpy array or a torch tensor. Both take numpy indices, which is all that callers need.
Array = Any


class Graph(Protocol):
    def __call__(self, *inputs: Array) -> Sequence[Array]: ...


def to_numpy(array: Array) -> NDArray[Any]:
    return array if isinstance(array, np.ndarray) else array.cpu().numpy()


def largest(values: Array, count: int) -> tuple[Floats, Ints]:
    """The `count` largest along the last axis and their places, in no order, found on device."""
    count = min(count, values.shape[-1])
    if not isinstance(values, np.ndarray):
        top, places = values.topk(count, sorted=False)
        return to_numpy(top), to_numpy(places)
    places = np.argpartition(values, -count, axis=-1)[..., -count:]
    return np.take_along_axis(values, places, -1), places


def cache_key(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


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

        file_name = f"{name.replace(' ', '-')}-{cache_key(__version__, key)}.onnx"
        path = build_once(cache_folder("graphs") / file_name, build)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        self._names = [value.name for value in self._session.get_inputs()]

    def __call__(self, *inputs: Array) -> Sequence[Array]:
        # The exporter drops inputs that a module does not use.
        feed = {name: inputs[int(name.removeprefix("input"))] for name in self._names}
        outputs: list[Array] = self._session.run(None, feed)
        return outputs
