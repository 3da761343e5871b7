"""Refuses a recipe that cannot fit. The estimate is low, so that none that would fit is refused."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil
import torch
from torch import Tensor, nn

from captioner.errors import CaptionerError
from captioner.runtime.encoder import EncoderRunner
from captioner.training.objective import batch_size
from captioner.training.recipe import Recipe

_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def require_memory(
    recipe: Recipe,
    build: Callable[[], nn.Module],
    encoder: EncoderRunner,
    examples: int,
    values: int,
) -> None:
    """For the network that `build` makes, which keeps so many `values` for an example."""
    with torch.device("meta"):
        weights = sum(x.nbytes for x in build().parameters())
    stages = [stage for stage in recipe.stages if stage.epochs]
    is_tuned = any(stage.encoder_learning_rate for stage in stages)
    tuning = _encoder_sizes(encoder) if is_tuned else (0, 0)
    needed, present = 0, _memory(encoder.device)
    for stage in stages:
        tuned_weights, tuned_values = tuning if stage.encoder_learning_rate else (0, 0)
        copies = 4 if stage.optimizer == "adamw" else 2  # with gradients, and Adam's two moments
        batch = batch_size(stage, examples) / int(os.environ.get("WORLD_SIZE", "1"))
        step = int(2 * (values + tuned_values) * batch)  # in 16 bits
        needed = max(needed, copies * (weights + tuned_weights) + step)
    if needed > present:
        raise CaptionerError(
            f"The recipe needs at least {needed / 1e9:.1f} GB of memory, and there are "
            f"{present / 1e9:.1f} GB. Lower its batch_size, or the model's or the encoder's sizes."
        )


def _encoder_sizes(encoder: EncoderRunner) -> tuple[int, int]:
    """The bytes of its weights, and how many activations it keeps of a picture for the gradient."""
    kept: list[Tensor] = []
    pixels = torch.zeros(1, encoder.spec.size, encoder.spec.size, 3, dtype=torch.uint8)
    trunk = encoder.module().trunk
    with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(kept.append, lambda x: x):
        trunk(pixels)
    # By storage, since a linear layer keeps its weights as a transposed view.
    sizes = {x.untyped_storage().data_ptr(): x.untyped_storage().nbytes() // 4 for x in kept}
    for weight in trunk.state_dict().values():
        sizes.pop(weight.untyped_storage().data_ptr(), None)
    return sum(x.nbytes for x in trunk.parameters()), sum(sizes.values())


def _memory(device: str) -> int:
    if device.startswith("cuda"):
        return int(torch.cuda.get_device_properties(device).total_memory)
    limits = [psutil.virtual_memory().total]
    for path in _CGROUP_LIMITS:  # a container's
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    if hasattr(psutil, "RLIMIT_AS"):  # ulimit's
        limits += [psutil.Process().rlimit(x)[0] for x in (psutil.RLIMIT_AS, psutil.RLIMIT_DATA)]
    return min(limit for limit in limits if limit > 0)
