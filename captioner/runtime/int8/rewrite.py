"""Rewrites a CNN's float graph for 8-bit kernels, from a calibration that ships with it.

A calibration holds, under each convolution's name:
  .reads, .writes  a factor for each input and output channel, which evens out their ranges
  .steps           the weights' step for each output channel
  .nudges          each weight's difference from nearest rounding, found by GPTQ
  .bias            the bias, corrected for the mean error of rounding
and under each rounded activation's name, `.levels`: its step and its zero point. The first
convolution stays in float, and has no steps or nudges.
"""

import lzma
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import safetensors.numpy
from numpy.typing import NDArray
from onnx import helper, numpy_helper

Calibration = dict[str, NDArray[Any]]

TOP_LEVEL = 127  # of a weight, on either side of zero


@dataclass(frozen=True)
class Layer:
    """An operation of the CNN, under a name that does not depend on the exporter's version."""

    name: str
    node: onnx.NodeProto
    rounds_weights: bool
    rounds_output: bool


def layers(graph: onnx.GraphProto) -> Iterator[Layer]:
    """The operations from the first convolution to the last activation, in order."""
    names: dict[str, str] = {}
    readers = {source: node.op_type for node in graph.node for source in node.input}
    body = [node for node in graph.node if node.op_type in ("Conv", "Relu", "Add", "AveragePool")]
    for node in body:
        if node.op_type == "Conv":
            name = node.input[1].partition("cnn.")[2].removesuffix(".weight")
        else:
            name = f"{names[node.input[0]]}.{node.op_type.lower()}"
        names[node.output[0]] = name
        # A ReLU is rounded in place of its input. The last one's output leaves in float.
        rounds_output = readers[node.output[0]] != "Relu" and node is not body[-1]
        # The first is small, and the network magnifies any error in the pixels that it reads.
        yield Layer(name, node, node.op_type == "Conv" and node is not body[0], rounds_output)


def rescale(weight: NDArray[Any], name: str, calibration: Calibration) -> NDArray[Any]:
    """A convolution's weight [out, in, height, width] between its rescaled channels."""
    factors = calibration[f"{name}.reads"] / calibration[f"{name}.writes"][:, None]
    rescaled: NDArray[Any] = weight * factors[:, :, None, None]
    return rescaled


def nearest_levels(weight: NDArray[Any], name: str, calibration: Calibration) -> NDArray[Any]:
    steps = calibration[f"{name}.steps"][:, None, None, None]
    levels: NDArray[Any] = np.rint(rescale(weight, name, calibration) / steps)
    return levels


def read_calibration(path: Path) -> Calibration:
    return safetensors.numpy.load(lzma.decompress(path.read_bytes()))


def quantize(model: onnx.ModelProto, calibration: Calibration) -> onnx.ModelProto:
    """Wrap each layer in the rounding operations that ONNX Runtime fuses into integer kernels."""
    graph = model.graph
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    by_output = {layer.node.output[0]: layer for layer in layers(graph)}
    channels = {
        value.name: value.type.tensor_type.shape.dim[1].dim_value
        for value in graph.value_info
        if value.name in by_output
    }
    last = list(by_output)[-1]
    steps: dict[str, NDArray[Any]] = {}  # of each rounded activation
    nodes: list[onnx.NodeProto] = []

    def add(operation: str, inputs: list[str | NDArray[Any]], output: str, **more: Any) -> str:
        names = [x if isinstance(x, str) else f"{output}.{i}" for i, x in enumerate(inputs)]
        constants.update((n, x) for n, x in zip(names, inputs, strict=True) if n is not x)  # type: ignore[misc]
        nodes.append(helper.make_node(operation, names, [output], **more))
        return output

    def add_integers(levels: NDArray[Any], step: NDArray[Any], name: str) -> str:
        zeros = np.zeros(len(levels), levels.dtype)
        return add("DequantizeLinear", [levels, step, zeros], name, axis=0)

    def add_rounding(source: str, name: str, output: str) -> str:
        step, zero = calibration[f"{name}.levels"]
        steps[output] = np.array(step)
        scale = [steps[output], np.array(zero, np.uint8)]
        integers = add("QuantizeLinear", [source, *scale], f"{output}.integers")
        return add("DequantizeLinear", [integers, *scale], output)

    for node in graph.node:
        output = node.output[0]
        layer = by_output.get(output)
        if layer and node.op_type == "Conv" and not layer.rounds_weights:
            constants[node.input[1]] = rescale(constants[node.input[1]], layer.name, calibration)
            constants[node.input[2]] = calibration[f"{layer.name}.bias"]
        elif layer and node.op_type == "Conv":
            name = layer.name
            levels = nearest_levels(constants[node.input[1]], name, calibration)
            levels = levels + calibration[f"{name}.nudges"]
            levels = levels.clip(-TOP_LEVEL, TOP_LEVEL).astype(np.int8)
            node.input[1] = add_integers(levels, calibration[f"{name}.steps"], f"{name}.int8")
            bias_step = calibration[f"{name}.steps"] * steps[node.input[0]]
            bias = np.rint(calibration[f"{name}.bias"] / bias_step).astype(np.int32)
            node.input[2] = add_integers(bias, bias_step, f"{name}.int32")
        elif layer and node.op_type == "AveragePool":
            # The integer kernel for pooling is several times slower than that for a convolution.
            ones = np.ones((channels[node.input[0]], 1, 2, 2), np.int8)
            quarters = add_integers(ones, np.full(len(ones), 0.25, np.float32), f"{output}.mean")
            inputs = [node.input[0], quarters]
            node = helper.make_node("Conv", inputs, [output], group=len(ones), strides=[2, 2])
        nodes.append(node)
        if layer and layer.rounds_output:
            node.output[0] = f"{output}.exact"
            add_rounding(node.output[0], layer.name, output)
        elif output == last:
            node.output[0] = f"{output}.rescaled"
            add("Mul", [node.output[0], calibration["grid.reads"][:, None, None]], output)

    used = dict.fromkeys(source for node in nodes for source in node.input if source in constants)
    kept = [numpy_helper.from_array(constants[name], name) for name in used]
    rewritten = helper.make_graph(nodes, graph.name, graph.input, graph.output, kept)
    return helper.make_model(
        rewritten, opset_imports=model.opset_import, ir_version=model.ir_version
    )
