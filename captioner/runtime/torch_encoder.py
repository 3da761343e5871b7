"""The encoder as torch modules, and their export."""

from collections.abc import Mapping
from pathlib import Path

import onnx
import timm
import torch
from safetensors.torch import load_file
from torch import Tensor

from captioner.arrays import Floats
from captioner.data.encoders import VISION_FILE, EncoderSpec, encoder_file, file_sha256
from captioner.data.model_file import Projection
from captioner.errors import CaptionerError
from captioner.models.encoder import Encoder
from captioner.runtime.torch_graphs import export


def describe_encoder(name: str, size: int, folder: Path | None) -> EncoderSpec:
    """Look up a timm CNN's preprocessing, and pin its weights by checksum."""
    if name not in timm.list_pretrained(name):
        raise CaptionerError(f"timm has no weights named {name!r}; try resnet152.tv_in1k.")
    published = timm.get_pretrained_cfg(name)
    assert published is not None
    checksum = file_sha256(encoder_file(name, VISION_FILE, None, folder))
    return EncoderSpec(name, checksum, size, published.mean, published.std)


def load_encoder(spec: EncoderSpec, folder: Path | None, tuned: Mapping[str, Floats]) -> Encoder:
    """The published encoder, under the fine-tuned weights that a model file may hold."""
    published = load_file(encoder_file(spec.name, VISION_FILE, spec.sha256, folder))
    encoder = Encoder(spec.name, spec.size, spec.mean, spec.std, published)
    if tuned:
        encoder.trunk.load_state_dict({name: torch.tensor(value) for name, value in tuned.items()})
    return encoder


@torch.no_grad()
def cell_map(encoder: Encoder, projection: Projection) -> tuple[Tensor, Tensor]:
    """The weight [X, D] and bias [X] that take a projected cell into the text tower's space.

    They undo the projection, then apply the value and output layers of CLIP's attention pool.
    """
    pool = encoder.head.pool
    assert pool is not None
    values = pool.value.transpose(0, 1).flatten(1)  # [raw channels, raw channels]
    undone = torch.linalg.pinv(torch.from_numpy(projection.grid_basis))
    bias = pool.output(torch.from_numpy(projection.grid_mean) @ values + pool.value_bias)
    return pool.output.weight @ (undone @ values).T, bias


def export_trunk(encoder: Encoder, size: int) -> onnx.ModelProto:
    """For one picture at a time, whose activations stay in the CPU's cache."""
    return export(encoder.trunk, [torch.zeros(1, size, size, 3, dtype=torch.uint8)], [[]])


def export_head(encoder: Encoder) -> onnx.ModelProto:
    raw = torch.zeros(2, *encoder.raw_shape)
    channels = raw.shape[-1]
    width = encoder.pooled_width
    projection = [
        torch.zeros(channels),
        torch.zeros(channels, 2),
        torch.zeros(width),
        torch.ones(1),
    ]
    return export(encoder.head, [raw, *projection], [[0], [], [1], [], []])
