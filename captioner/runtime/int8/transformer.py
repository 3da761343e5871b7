"""8 bits for a vision transformer, whose trouble is a few large channels and a few large tokens.

Each layer norm's channels are centred and evened out against the weights that read them
(SmoothQuant; Xiao et al., 2023), and each token is rounded within its own range. A calibration
holds each norm's `.shift` and `.scale`.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from timm.models.vision_transformer import Block
from torch import Tensor, nn

from captioner.models.encoder import Trunk
from captioner.runtime.int8.rewrite import TOP_LEVEL, Calibration

# GELU never falls below -0.17. So with a range of at least 1.2, an eighth of the levels hold that.
_GELU_RANGE, _GELU_ZERO = 1.2, 32


class _IntegerLinear(nn.Module):
    """Only for export: it stands for ONNX Runtime's integer kernel."""

    levels: Tensor
    steps: Tensor

    def __init__(self, layer: nn.Linear, *, after_gelu: bool) -> None:
        super().__init__()
        steps = layer.weight.abs().amax(1).clamp(min=1e-9) / TOP_LEVEL
        self.register_buffer("steps", steps)
        self.register_buffer("levels", (layer.weight.T / steps).round().to(torch.int8).contiguous())
        self.bias, self.after_gelu = layer.bias, after_gelu

    def forward(self, tokens: Tensor) -> Tensor:
        """[1, tokens, in] to [1, tokens, out]."""
        zero, least = (_GELU_ZERO, _GELU_RANGE) if self.after_gelu else (128, 1e-6)
        reach = (tokens if self.after_gelu else tokens.abs()).amax(-1, True).clamp(min=least)
        rounding = torch.tensor(1 / (255 - zero)), torch.tensor(zero, dtype=torch.uint8)
        operator = torch.onnx.ops.symbolic
        levels = operator(
            "QuantizeLinear",
            [tokens * (1 / reach), *rounding],
            dtype=torch.uint8,
            shape=tokens.shape,
        )
        products = operator(
            "com.microsoft::MatMulIntegerToFloat",
            [levels, self.levels, rounding[0], self.steps, rounding[1]],
            dtype=torch.float32,
            shape=[*tokens.shape[:-1], len(self.steps)],
            version=1,
        )
        return products * reach + self.bias


def _norms(trunk: Trunk) -> Iterator[tuple[str, Any, Any]]:
    """Each block's layer norms, with the layer that reads each."""
    for number, block in enumerate(x for x in trunk.modules() if isinstance(x, Block)):
        yield f"{number}.attention", block.norm1, block.attn.qkv
        yield f"{number}.mlp", block.norm2, block.mlp.fc1


@torch.no_grad()
def calibrate(trunk: Trunk, pixels: Tensor) -> Calibration:
    """From the bytes [photos, height, width, 3] of a few dozen photos."""
    result: Calibration = {}

    def note(name: str, layer: nn.Linear, inputs: tuple[Tensor]) -> None:
        tokens = inputs[0].flatten(0, 1)
        reach = (tokens - tokens.mean(0)).abs().amax(0).clamp(min=1e-3)
        result[f"{name}.shift"] = tokens.mean(0).numpy()
        result[f"{name}.scale"] = (reach / layer.weight.norm(dim=0)).sqrt().numpy()

    with ExitStack() as hooks:
        for name, _, layer in _norms(trunk):
            hooks.enter_context(layer.register_forward_pre_hook(partial(note, name)))
        trunk(pixels)
    return result


@torch.no_grad()
def quantize(trunk: Trunk, calibration: Calibration) -> Trunk:
    """Changes `trunk` into one that can only be exported."""
    for name, norm, layer in _norms(trunk):
        shift, scale = (torch.tensor(calibration[f"{name}.{x}"]) for x in ("shift", "scale"))
        norm.bias.sub_(shift).div_(scale)
        norm.weight.div_(scale)
        layer.bias += layer.weight @ shift
        layer.weight *= scale
    for name, layer in list(trunk.named_modules()):
        if isinstance(layer, nn.Linear):
            trunk.set_submodule(name, _IntegerLinear(layer, after_gelu=name.endswith("fc2")))
    return trunk
