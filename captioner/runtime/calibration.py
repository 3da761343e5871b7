"""Makes the encoder's 8-bit calibration: python -m captioner.runtime.calibration FILE PHOTO...

Nearest rounding of the weights does most of the harm in this network. So channels are first
rescaled to even out their ranges, and each weight's rounding error is then made up for by the
weights not yet rounded (GPTQ; Frantar et al., 2023).
"""

import lzma
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import onnx
import safetensors.numpy
import torch
from onnx import helper, numpy_helper
from torch import Tensor
from torch.nn import functional

from captioner.data.encoder_files import CLIP
from captioner.data.pictures import load_pixels
from captioner.runtime.quantization import Calibration, Layer, layers, nearest_levels, rescale
from captioner.runtime.torch_encoder import export_trunk, load_encoder

_DAMPING = 0.02
_PATCHES = 16_000  # for each convolution's input statistics
_BLOCK = 128
_BINS = 16_384


class Calibrator:
    def __init__(self, graph: onnx.GraphProto, pixels: Tensor) -> None:
        """`pixels` [photos, 3, height, width] are scaled as the first convolution takes them."""
        self.layers = list(layers(graph))
        self.constants = {c.name: torch.tensor(numpy_helper.to_array(c)) for c in graph.initializer}
        self.pixels = pixels
        self.result: Calibration = {}

    def run(self) -> Calibration:
        self._even_out_channels()
        self._walk(self._round_activation(self.pixels, "pixels"), self._round_layer)
        return self.result

    def _walk(self, start: Tensor, visit: Callable[[Layer, list[Tensor]], Tensor]) -> None:
        """Pass the photos through the layers, keeping only the activations still to be read."""
        values = {self.layers[0].node.input[0]: start}
        unread = Counter(source for layer in self.layers for source in layer.node.input)
        for layer in self.layers:
            inputs = [values.get(name, self.constants.get(name)) for name in layer.node.input]
            values[layer.node.output[0]] = visit(layer, [x for x in inputs if x is not None])
            unread.subtract(layer.node.input)
            values = {name: value for name, value in values.items() if unread[name]}

    def _even_out_channels(self) -> None:
        # Activations joined by anything but a convolution have to share their channels' factors.
        family = {self.layers[0].node.input[0]: "pixels"}
        for layer in self.layers:
            node = layer.node
            family[node.output[0]] = layer.name if node.op_type == "Conv" else family[node.input[0]]
            if node.op_type == "Add":
                joined = family[node.input[1]]
                family = {x: family[node.input[0]] if f == joined else f for x, f in family.items()}
        activation_ranges: dict[str, list[Tensor]] = defaultdict(list)
        weight_ranges: dict[str, list[Tensor]] = defaultdict(list)

        def measure(layer: Layer, inputs: list[Tensor]) -> Tensor:
            output = _apply(layer.node, inputs)
            if layer.node.op_type == "Conv":
                weight_ranges[family[layer.node.input[0]]].append(inputs[1].abs().amax((0, 2, 3)))
            if layer.rounds_output:
                activation_ranges[family[layer.node.output[0]]].append(output.abs().amax((0, 2, 3)))
            return output

        self._walk(self.pixels, measure)
        factors = {"pixels": np.ones(3, np.float32)}
        for name, ranges in activation_ranges.items():
            ratio = _widest(ranges) / _widest(weight_ranges[name])
            factors[name] = (ratio / ratio.median()).sqrt().numpy()
        for layer in self.layers:
            if layer.node.op_type == "Conv":
                self.result[f"{layer.name}.reads"] = factors[family[layer.node.input[0]]]
                self.result[f"{layer.name}.writes"] = factors[family[layer.node.output[0]]]
        self.result["grid.reads"] = factors[family[self.layers[-1].node.output[0]]]

    def _round_layer(self, layer: Layer, inputs: list[Tensor]) -> Tensor:
        name, result = layer.name, self.result
        if layer.node.op_type != "Conv":
            output = _apply(layer.node, inputs)
        else:
            weight = torch.from_numpy(rescale(inputs[1].numpy(), name, result))
            # Without VNNI two products are summed in 16 bits, which the pixels, dense and far from
            # their zero point, would overflow. Activations after a ReLU are mostly small.
            top = 63 if layer is self.layers[0] else 127
            steps = weight.abs().amax((1, 2, 3)).clamp(min=1e-6) / top
            result[f"{name}.steps"] = steps.numpy()
            exact = (weight / steps[:, None, None, None]).flatten(1)
            moments = _patch_moments(inputs[0], layer.node, weight.shape[-1])
            levels = _gptq(exact, moments, top).view_as(weight)
            nearest = nearest_levels(inputs[1].numpy(), name, result)
            result[f"{name}.nudges"] = (levels.numpy() - nearest).clip(-127, 127).astype(np.int8)
            rounded = levels * steps[:, None, None, None]
            mean_input = inputs[0].mean(0, keepdim=True)
            mean_error = _apply(layer.node, [mean_input, rounded - weight]).mean((0, 2, 3))
            bias = inputs[2] / torch.from_numpy(result[f"{name}.writes"]) - mean_error
            result[f"{name}.bias"] = bias.numpy()
            output = _apply(layer.node, [inputs[0], rounded, bias])
        return self._round_activation(output, name) if layer.rounds_output else output

    def _round_activation(self, values: Tensor, name: str) -> Tensor:
        """Round to the 256 levels that give the least squared error, clipping the rare extremes."""
        low, high = min(0.0, float(values.min())), float(values.max())
        # Every value is counted: a few huge ones matter, and a sample would miss them.
        counts = values.histc(_BINS, low, high)
        centres = low + (torch.arange(_BINS) + 0.5) * (high - low) / _BINS
        zero = round(-low / (high - low) * 255)

        def rounded(exact: Tensor, step: float) -> Tensor:
            return torch.fake_quantize_per_tensor_affine(exact, step, zero, 0, 255)

        steps = [share * (high - low) / 255 for share in np.geomspace(0.4, 1, 12).tolist()]
        step = min(steps, key=lambda step: float(counts @ (rounded(centres, step) - centres) ** 2))
        self.result[f"{name}.levels"] = np.array([step, zero], np.float32)
        return rounded(values, step)


def _widest(ranges: list[Tensor]) -> Tensor:
    """Each channel's range, with a floor for channels that these photos happen not to excite."""
    widest = torch.stack(ranges).amax(0)
    return widest.clamp(min=0.02 * float(widest.max()))


def _geometry(node: onnx.NodeProto) -> dict[str, list[int]]:
    return {field.name: helper.get_attribute_value(field) for field in node.attribute}


def _apply(node: onnx.NodeProto, inputs: list[Tensor]) -> Tensor:
    geometry = _geometry(node)
    if node.op_type == "Conv":
        bias = inputs[2] if len(inputs) > 2 else None
        return functional.conv2d(*inputs[:2], bias, geometry["strides"], geometry["pads"][:2])  # type: ignore[call-overload, no-any-return]
    if node.op_type == "AveragePool":
        return functional.avg_pool2d(inputs[0], geometry["kernel_shape"], geometry["strides"])
    return inputs[0].relu() if node.op_type == "Relu" else inputs[0] + inputs[1]


def _patch_moments(values: Tensor, node: onnx.NodeProto, kernel: int) -> Tensor:
    """The covariance [in x kernel x kernel, the same] of the patches that a convolution reads."""
    geometry = _geometry(node)
    chosen = []
    for photo in values:
        patches = functional.unfold(photo, kernel, 1, geometry["pads"][0], geometry["strides"][0])
        chosen.append(patches[:, torch.randperm(patches.shape[1])[: _PATCHES // len(values)]])
    return torch.cat(chosen, 1).cov()


def _gptq(exact: Tensor, moments: Tensor, top: int) -> Tensor:
    """Round [out, in] column by column, busiest input first, passing each error to the rest."""
    order = moments.diagonal().argsort(descending=True)
    exact, moments = exact[:, order].T.contiguous(), moments[order][:, order]
    moments.diagonal().add_(_DAMPING * moments.diagonal().mean())
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(moments))
    spread = torch.linalg.cholesky(inverse)  # [in, in], lower triangular
    levels, errors = torch.empty_like(exact), torch.empty_like(exact)
    for start in range(0, len(exact), _BLOCK):
        end = min(start + _BLOCK, len(exact))
        for column in range(start, end):
            levels[column] = exact[column].round().clamp(-top, top)
            errors[column] = (exact[column] - levels[column]) / spread[column, column]
            exact[column + 1 : end] -= spread[column + 1 : end, column, None] * errors[column]
        exact[end:] -= spread[end:, start:end] @ errors[start:end]
    return levels[order.argsort()].T.contiguous()


@torch.no_grad()
def calibrate(photos: Sequence[Path], target: Path) -> None:
    torch.manual_seed(0)
    encoder = load_encoder(CLIP, None, {})
    pixels = torch.tensor(np.stack([load_pixels(photo, CLIP.size) for photo in photos]))
    graph = export_trunk(encoder, CLIP.size).graph
    calibration = Calibrator(graph, encoder.trunk.scale(pixels)).run()
    target.write_bytes(lzma.compress(safetensors.numpy.save(calibration)))


if __name__ == "__main__":
    calibrate([Path(photo) for photo in sys.argv[2:]], Path(sys.argv[1]))
