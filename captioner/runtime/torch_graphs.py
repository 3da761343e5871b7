"""Torch's side of a graph: running a module on a device, and exporting it."""

import logging
import warnings
from collections.abc import Callable, Sequence

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from captioner.arrays import Array


def mixed_precision(device: str, *, enabled: bool = True) -> torch.autocast:
    """bfloat16 where the hardware has it, since it needs no loss scaling; else float32."""
    kind = torch.device(device).type
    if kind == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = kind == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(kind if native else "cpu", torch.bfloat16, enabled=native and enabled)


class TorchGraph:
    """Runs a module on `device`, where its outputs stay."""

    def __init__(self, module: Callable[..., Tensor | Sequence[Tensor]], device: str) -> None:
        self._module = module
        self._device = device

    @torch.no_grad()
    def __call__(self, *inputs: Array) -> Sequence[Array]:
        tensors = [torch.tensor(x) if isinstance(x, np.ndarray) else x for x in inputs]
        outputs = self._module(*(tensor.to(self._device) for tensor in tensors))
        return [outputs] if isinstance(outputs, Tensor) else outputs


class _Positional(nn.Module):
    """Gives every module the same signature, for naming its free axes."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, inputs: list[Tensor]) -> object:
        return self.module(*inputs)


def export(
    module: nn.Module, examples: Sequence[Tensor], free_axes: Sequence[Sequence[int]]
) -> onnx.ModelProto:
    """Export `module`. Each input's `free_axes` may take any size; give them 2 or more here."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _Positional(module).eval(),
            ([example.clone() for example in examples],),
            input_names=[f"input{place}" for place in range(len(examples))],
            dynamic_shapes=([dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in free_axes],),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    return program.model_proto
