"""The encoder as torch modules, and their export."""

from collections.abc import Mapping
from pathlib import Path

import onnx
import timm
import torch
from msgspec.structs import replace
from safetensors.torch import load_file
from timm.layers.attention_pool2d import AttentionPool2d
from torch import Tensor, nn

from captioner.arrays import Floats
from captioner.data.encoders import CATALOGUE, CatalogueEntry, EncoderSpec, file_sha256
from captioner.data.model_file import Projection
from captioner.errors import CaptionerError
from captioner.files import AnyPath
from captioner.models.clip import ClipPool, ClipText
from captioner.models.encoder import AttentionPool, Encoder, Head, Trunk
from captioner.models.siglip import SiglipPool, SiglipText, SiglipVision
from captioner.runtime.int8 import rewrite, transformer
from captioner.runtime.torch_graphs import export


def describe_encoder(name: str, size: int, folder: AnyPath | None) -> EncoderSpec:
    """From the catalogue; else look up a timm CNN, and pin its weights by checksum."""
    if entry := CATALOGUE.get(name):
        if entry.family == "siglip" and size != entry.size:
            raise CaptionerError(f"{name} takes pictures of {entry.size} pixels only.")
        return entry.spec(size)
    if name not in timm.list_pretrained(name):
        raise CaptionerError(
            f"No encoder is named {name!r}. Name {' or '.join(CATALOGUE)}, or a timm CNN such as "
            "resnet152.tv_in1k."
        )
    published = timm.get_pretrained_cfg(name)
    assert published is not None
    spec = EncoderSpec(name, "", size, published.mean, published.std)
    return replace(spec, sha256=file_sha256(spec.entry.fetch(spec.entry.weights, folder)))


def load_encoder(spec: EncoderSpec, folder: AnyPath | None, tuned: Mapping[str, Floats]) -> Encoder:
    """The published encoder, under the fine-tuned weights that a model file may hold."""
    entry = spec.entry
    weights = load_file(entry.fetch(entry.weights, folder))
    network: nn.Module
    pool: AttentionPool | None = None
    if is_transformer := entry.family == "siglip":
        network, pool = SiglipVision(weights), SiglipPool(weights)
    else:
        network = timm.create_model(spec.name).eval()
        network.load_state_dict(weights)
        if isinstance(head := getattr(network, "head", None), AttentionPool2d):
            side = Trunk(network, spec.mean, spec.std)(torch.zeros(1, spec.size, spec.size, 3))
            network.head, pool = nn.Identity(), ClipPool(head, side.shape[1])
        else:
            network.reset_classifier(0)  # type: ignore[operator]
    trunk = Trunk(network, spec.mean, spec.std)
    if tuned:
        trunk.load_state_dict({name: torch.tensor(value) for name, value in tuned.items()})
    return Encoder(trunk, Head(pool, entry.merged_cells), spec.size, is_transformer=is_transformer)


def load_text_tower(entry: CatalogueEntry, folder: AnyPath | None) -> ClipText | SiglipText:
    assert entry.text
    weights = load_file(entry.fetch(entry.text.weights, folder))
    return SiglipText(weights) if entry.family == "siglip" else ClipText(weights)


@torch.no_grad()
def cell_map(encoder: Encoder, projection: Projection) -> tuple[Tensor, Tensor]:
    """The weight [X, D] and bias [X] that take a projected cell into the text tower's space.

    They undo the projection, then apply the value and output layers of the attention pool.
    """
    pool = encoder.head.pool
    assert pool is not None
    values = pool.value.transpose(0, 1).flatten(1)  # [raw channels, raw channels]
    undone = torch.linalg.pinv(torch.from_numpy(projection.grid_basis))
    bias = pool.output(torch.from_numpy(projection.grid_mean) @ values + pool.value_bias)
    return pool.output.weight @ (undone @ values).T, bias


def export_trunk(encoder: Encoder, size: int, calibration: Path | None = None) -> onnx.ModelProto:
    """For one picture at a time, whose activations stay in the CPU's cache."""
    arguments = [torch.zeros(1, size, size, 3, dtype=torch.uint8)], [list[int]()]
    if calibration is None:
        return export(encoder.trunk, *arguments)
    tensors = rewrite.read_calibration(calibration)
    if encoder.is_transformer:
        return export(transformer.quantize(encoder.trunk, tensors), *arguments)
    return rewrite.quantize(export(encoder.trunk, *arguments), tensors)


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
