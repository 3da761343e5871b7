"""Calibrates a CNN for 8 bits.

This network magnifies small errors. So its channels are first rescaled and its activations' ranges
chosen by how much each matters to the features, and each weight's rounding error is then made up
for by the weights not yet rounded (GPTQ; Frantar et al., 2023).
"""

from collections import Counter
from collections.abc import Callable

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor
from torch.nn import functional

from captioner.runtime.int8.plan import Survey, plan_rounding
from captioner.runtime.int8.rewrite import (
    TOP_LEVEL,
    Calibration,
    Layer,
    layers,
    nearest_levels,
    rescale,
)

_DAMPING = 0.02
_PATCHES = 16_000  # for each convolution's input statistics
_BLOCK = 128
_PHOTOS_FOR_WEIGHTS = 96  # these pass through each layer together

Readout = Callable[[Tensor], Tensor]  # from the last activation to what should be kept


class Calibrator:
    def __init__(self, graph: onnx.GraphProto, pixels: Tensor, features: Readout) -> None:
        """`pixels` [photos, 3, height, width] are scaled as the first convolution takes them."""
        self.layers = list(layers(graph))
        self.constants = {c.name: torch.tensor(numpy_helper.to_array(c)) for c in graph.initializer}
        self.pixels, self.features = pixels, features
        self.result: Calibration = {}

    def run(self) -> Calibration:
        self.result = plan_rounding(self.layers, self.constants, self._surveys())
        self._walk(self.pixels[:_PHOTOS_FOR_WEIGHTS], self._round_layer)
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

    def _surveys(self) -> dict[str, Survey]:
        """Written in place: small tensors left among the large ones would fragment the heap."""
        count = len(self.pixels)
        whole = {
            name: Survey._make(values.new_empty(count, values.shape[1]) for values in survey)
            for name, survey in self._survey(self.pixels[:1]).items()
        }
        for place in range(count):
            for name, survey in self._survey(self.pixels[place, None]).items():
                for rows, [row] in zip(whole[name], survey, strict=True):
                    rows[place] = row
        return whole

    @torch.enable_grad()
    def _survey(self, pixels: Tensor) -> dict[str, Survey]:
        activations: dict[str, Tensor] = {}

        def keep(layer: Layer, inputs: list[Tensor]) -> Tensor:
            return activations.setdefault(layer.node.output[0], _apply(layer.node, inputs))

        self._walk(pixels.clone().requires_grad_(), keep)
        # Along a random direction, the squared gradient is on average that of all the features.
        features = self.features(activations[self.layers[-1].node.output[0]])
        gradients = torch.autograd.grad(
            features, [*activations.values()], torch.randn_like(features)
        )
        return {
            name: Survey.of(values.detach(), gradient)
            for (name, values), gradient in zip(activations.items(), gradients, strict=True)
        }

    def _round_layer(self, layer: Layer, inputs: list[Tensor]) -> Tensor:
        if layer.node.op_type == "Conv":
            inputs = [inputs[0], *self._round_weights(layer, *inputs)]
        output = _apply(layer.node, inputs)
        if not layer.rounds_output:
            return output
        step, zero = self.result[f"{layer.name}.levels"].tolist()
        return torch.fake_quantize_per_tensor_affine(output, step, int(zero), 0, 255)

    def _round_weights(
        self, layer: Layer, values: Tensor, published: Tensor, bias: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The weight and bias that a convolution will have, given the `values` that it reads."""
        name, result = layer.name, self.result
        weight = torch.from_numpy(rescale(published.numpy(), name, result))
        bias = bias / torch.from_numpy(result[f"{name}.writes"])
        if layer.rounds_weights:
            steps = weight.abs().amax((1, 2, 3), keepdim=True).clamp(min=1e-6) / TOP_LEVEL
            result[f"{name}.steps"] = steps.flatten().numpy()
            moments = _patch_moments(values, layer.node, weight.shape[-1])
            levels = _gptq((weight / steps).flatten(1), moments).view_as(weight)
            nearest = nearest_levels(published.numpy(), name, result)
            result[f"{name}.nudges"] = (levels.numpy() - nearest).clip(-127, 127).astype(np.int8)
            mean_error = _apply(layer.node, [values.mean(0, keepdim=True), levels * steps - weight])
            weight, bias = levels * steps, bias - mean_error.mean((0, 2, 3))
        result[f"{name}.bias"] = bias.numpy()
        return weight, bias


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


def _gptq(exact: Tensor, moments: Tensor) -> Tensor:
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
            levels[column] = exact[column].round().clamp(-TOP_LEVEL, TOP_LEVEL)
            errors[column] = (exact[column] - levels[column]) / spread[column, column]
            exact[column + 1 : end] -= spread[column + 1 : end, column, None] * errors[column]
        exact[end:] -= spread[end:, start:end] @ errors[start:end]
    return levels[order.argsort()].T.contiguous()
