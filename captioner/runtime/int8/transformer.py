"""8 bits for a vision transformer, whose trouble is a few large channels and a few large tokens.

What a product reads is centred, and evened out against the product's other side (SmoothQuant; Xiao
et al., 2023). A calibration holds the `.shift` and `.scale` that bring it within -1 to 1. Only
GELU's output is rounded token by token, each within its own range.

Shapes: N tokens of one picture, R channels.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from captioner.models.encoder import Trunk
from captioner.runtime.int8.rewrite import TOP_LEVEL, Calibration
from captioner.runtime.int8.token_merging import TokenMerge, Tokens

# GELU never falls below -0.17. So with a range of at least 1.2, an eighth of the levels hold that.
_GELU_RANGE, _GELU_ZERO = 1.2, 32
_UNCLIPPED = 0.999  # of the tokens
_STEP, _ZERO = torch.tensor(1 / TOP_LEVEL), torch.tensor(128, dtype=torch.uint8)


def _rounded(values: Tensor, step: Tensor = _STEP, zero: Tensor = _ZERO) -> Tensor:
    """With one step, or one for each row."""
    return torch.onnx.ops.symbolic(
        "QuantizeLinear", [values, step, zero], {"axis": 0}, dtype=zero.dtype, shape=values.shape
    )


def _product(
    left: Tensor, right: Tensor, steps: Tensor, bias: Tensor | None, zero: Tensor = _ZERO
) -> Tensor:
    """ONNX Runtime's integer kernel: unsigned levels by signed ones, times `steps`."""
    return torch.onnx.ops.symbolic(
        "com.microsoft::MatMulIntegerToFloat",
        [left, right, torch.tensor(1.0), steps, zero, None, bias],
        dtype=torch.float32,
        shape=[*left.shape[:-1], right.shape[-1]],
        version=1,
    )


class _IntegerLinear(nn.Module):
    levels: Tensor
    steps: Tensor
    bias: Tensor

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        steps = weight.abs().amax(1).clamp(min=1e-9) / TOP_LEVEL
        self.register_buffer("levels", (weight.T / steps).round().to(torch.int8).contiguous())
        self.register_buffer("steps", steps)
        self.register_buffer("bias", bias.detach().clone())

    def forward(self, levels: Tensor) -> Tensor:
        """Rounded tokens [N, in] to [N, out]."""
        return _product(levels, self.levels, self.steps * _STEP, self.bias)

    def after_gelu(self, tokens: Tensor) -> Tensor:
        step = tokens.amax(1).clamp(min=_GELU_RANGE) / (255 - _GELU_ZERO)  # [N]
        zeros = torch.full(step.shape, _GELU_ZERO, dtype=torch.uint8)
        products = _product(_rounded(tokens, step, zeros), self.levels, self.steps, None, zeros[0])
        return products * step[:, None] + self.bias


class _IntegerBlock(nn.Module):
    """One of timm's blocks, with its calibration folded into the weights. Only for export."""

    def __init__(self, block: Any, calibration: dict[str, Tensor]) -> None:
        super().__init__()

        def scale_output(weight: Tensor, bias: Tensor, name: str) -> None:
            scale = calibration[f"{name}.scale"]
            bias.sub_(calibration.get(f"{name}.shift", 0)).div_(scale)
            weight.view(len(scale), -1).div_(scale[:, None])

        def scale_input(layer: nn.Linear, name: str) -> None:
            layer.bias.add_(layer.weight @ calibration[f"{name}.shift"])
            layer.weight.mul_(calibration[f"{name}.scale"])

        attention, mlp = block.attn, block.mlp
        for name, layer in _linear_layers(block):
            scale_input(layer, name)
        scale_output(block.norm1.weight, block.norm1.bias, "attention")
        scale_output(block.norm2.weight, block.norm2.bias, "mlp")
        # A query's weights add up to 1, so the values' shift passes through; the keys' cancels.
        parts = list(zip(attention.qkv.weight.chunk(3), attention.qkv.bias.chunk(3), strict=True))
        for part, name in zip(parts, ("query", "key", "value"), strict=True):
            scale_output(*part, name)
        self.query, self.key, self.value = (_IntegerLinear(*part) for part in parts)
        self.output, self.widen, self.narrow = (
            _IntegerLinear(x.weight, x.bias) for x in (attention.proj, mlp.fc1, mlp.fc2)
        )
        self.norm1, self.norm2, self.gelu = block.norm1, block.norm2, mlp.act
        self.heads = attention.num_heads
        reach = calibration["query.scale"][0] * calibration["key.scale"][0]
        self.score_step = float(reach * attention.scale * _STEP**2)
        self.merge = TokenMerge.of(calibration)

    def forward(self, tokens: Tokens) -> Tokens:
        def by_head(values: Tensor) -> Tensor:
            return values.reshape(len(values), self.heads, -1).transpose(0, 1)  # [heads, N, width]

        levels = _rounded(self.norm1(tokens.vectors))
        queries = by_head(_rounded(self.query(levels)))
        keys = by_head(_rounded(self.key(levels), zero=torch.tensor(0, dtype=torch.int8)))
        # A merged token draws the attention of all that it stands for.
        scores = _product(queries, keys.mT, torch.tensor(self.score_step), tokens.sizes.log())
        attended = (scores.softmax(-1) @ by_head(self.value(levels))).transpose(0, 1).flatten(1)
        fewer: Tokens = self.merge(tokens.plus(self.output(_rounded(attended))))
        wide = self.gelu(self.widen(_rounded(self.norm2(fewer.vectors))))
        return fewer.plus(self.narrow.after_gelu(wide))


class _IntegerBlocks(nn.Sequential):
    def forward(self, vectors: Tensor) -> Tensor:
        """[1, N, R] to the same."""
        tokens: Tokens = super().forward(Tokens.of(vectors[0]))  # type: ignore[no-untyped-call]
        return tokens.unmerged()[None]


def _tower(trunk: Trunk) -> Any:
    return trunk.cnn.tower


def _linear_layers(block: Any) -> Iterator[tuple[str, Any]]:
    """Those whose inputs have a fixed range, by the names of those inputs."""
    yield from (("attention", block.attn.qkv), ("value", block.attn.proj), ("mlp", block.mlp.fc1))


@torch.no_grad()
def calibrate(trunk: Trunk, pixels: Tensor) -> Calibration:
    """From the bytes [photos, height, width, 3] of a few dozen photos."""
    result: dict[str, Tensor] = {}

    def reach(tokens: Tensor) -> Tensor:
        return tokens.abs().amax(0).clamp(min=1e-3)  # [R]

    def widest(tokens: Tensor) -> Tensor:
        return tokens.abs().amax(1).quantile(_UNCLIPPED)

    def note_input(name: str, layer: nn.Linear, inputs: tuple[Tensor]) -> None:
        tokens = inputs[0].flatten(0, 1)
        result[f"{name}.shift"] = shift = tokens.mean(0)
        even = (reach(tokens - shift) / layer.weight.norm(dim=0)).sqrt()
        result[f"{name}.scale"] = even * widest((tokens - shift) / even)

    def note_scores(number: int, _layer: nn.Linear, _inputs: object, output: Tensor) -> None:
        queries, keys, _ = output.flatten(0, 1).chunk(3, 1)
        result[f"{number}.key.shift"] = shift = keys.mean(0)
        even = (reach(queries) / reach(keys - shift)).sqrt()
        result[f"{number}.query.scale"] = even * widest(queries / even)
        result[f"{number}.key.scale"] = widest((keys - shift) * even) / even

    with ExitStack() as hooks:
        for number, block in enumerate(_tower(trunk).blocks):
            hooks.enter_context(block.attn.qkv.register_forward_hook(partial(note_scores, number)))
            for name, layer in _linear_layers(block):
                hook = partial(note_input, f"{number}.{name}")
                hooks.enter_context(layer.register_forward_pre_hook(hook))
        trunk(pixels)
    return {name: value.numpy() for name, value in result.items()}


@torch.no_grad()
def quantize(trunk: Trunk, calibration: Calibration) -> Trunk:
    """Changes `trunk` into one that can only be exported, for one picture at a time."""

    def of_block(number: int) -> dict[str, Tensor]:
        own = (name for name in calibration if name.startswith(f"{number}."))
        return {name.partition(".")[2]: torch.tensor(calibration[name]) for name in own}

    tower = _tower(trunk)
    tower.blocks = _IntegerBlocks(
        *(_IntegerBlock(x, of_block(n)) for n, x in enumerate(tower.blocks))
    )
    return trunk
