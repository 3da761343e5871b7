"""A stage's whole state in one safetensors file, replaced atomically."""

from pathlib import Path
from typing import Any

import msgspec
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import nn

from captioner.errors import CaptionerError
from captioner.files import atomic_path


class Position(msgspec.Struct):
    """How far a stage has come. Randomness needs no record: it follows from the seed and these."""

    origin: str  # the digest of the model that the stage began with
    epoch: int = 0  # whole epochs done
    step: int = 0  # steps done in the next one
    steps: int = 0  # in all
    seconds: float = 0.0
    totals: dict[str, float] = {}  # this epoch's figures, summed over its examples
    first: dict[str, float] = {}  # the first step's figures, for one example
    best_merit: float | None = None
    best_epoch: int = 0
    history: list[dict[str, Any]] = []


def read_position(path: Path, origin: str) -> Position:
    """Where to go on. A stage whose starting model has changed begins again."""
    if not path.exists():
        return Position(origin)
    try:
        with safe_open(path, "pt") as file:
            position = msgspec.json.decode(file.metadata()["position"], type=Position)
    except (SafetensorError, msgspec.DecodeError, KeyError, TypeError) as error:
        raise CaptionerError(f"{path} is damaged: {error}. Delete it to redo its stage.") from error
    return position if position.origin == origin else Position(origin)


def save_checkpoint(
    path: Path, position: Position, module: nn.Module, optimizer: torch.optim.Optimizer
) -> None:
    tensors = {f"weights.{name}": value for name, value in module.state_dict().items()}
    for number, state in optimizer.state_dict()["state"].items():
        tensors |= {f"optimizer.{number}.{name}": value for name, value in state.items()}
    tensors = {name: value.contiguous() for name, value in tensors.items()}
    try:
        with atomic_path(path) as partial:
            save_file(tensors, partial, {"position": msgspec.json.encode(position).decode()})
    except (OSError, SafetensorError) as error:
        raise CaptionerError(
            f"Cannot write {path}: {error}. The last checkpoint is whole; make room and run the "
            "same command again."
        ) from error


def restore_checkpoint(path: Path, module: nn.Module, optimizer: torch.optim.Optimizer) -> None:
    weights, state = {}, optimizer.state_dict()
    for key, value in load_file(path).items():
        part, _, name = key.partition(".")
        if part == "weights":
            weights[name] = value
        else:
            number, _, name = name.partition(".")
            state["state"].setdefault(int(number), {})[name] = value.clone()
    module.load_state_dict(weights)
    optimizer.load_state_dict(state)
