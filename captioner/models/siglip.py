"""SigLIP's two towers (Zhai et al., 2023), from timm's layers and transformers' weight file."""

import re
from collections.abc import Mapping

import torch
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn
from torch.nn import functional

from captioner.models.encoder import AttentionPool

# From the published names to timm's, applied in order.
_RENAMED = {
    r"embeddings\.patch_embedding": "patch_embed.proj",
    r"embeddings\.position_embedding\.weight": "pos_embed",
    r"encoder\.layers": "blocks",
    r"layer_norm(\d)": r"norm\1",
    r"self_attn\.out_proj": "attn.proj",
    r"self_attn\.q_proj": "attn.qkv",
    r"post_layernorm|final_layer_norm": "norm",
}


def _under(prefix: str, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {k.removeprefix(prefix): value for k, value in weights.items() if k.startswith(prefix)}


def _linear(name: str, weights: Mapping[str, Tensor]) -> nn.Linear:
    outputs, inputs = weights[f"{name}.weight"].shape
    layer = nn.Linear(inputs, outputs, device="meta")
    layer.load_state_dict(_under(f"{name}.", weights), assign=True)
    return layer


def _transformer(weights: Mapping[str, Tensor]) -> VisionTransformer:
    """One tower's blocks. Its sizes are those of its `weights`, so any SigLIP of this form fits."""
    state = {}
    for name, value in weights.items():
        if "q_proj" in name:
            value = torch.cat([weights[name.replace("q_proj", f"{x}_proj")] for x in "qkv"])
        for pattern, replacement in _RENAMED.items():
            name = re.sub(pattern, replacement, name)
        state[name] = value
    positions, width = state["pos_embed"].shape
    state["pos_embed"] = state["pos_embed"][None]
    patch = state["patch_embed.proj.weight"].shape[-1] if "patch_embed.proj.weight" in state else 1
    with torch.device("meta"):
        tower = VisionTransformer(
            img_size=patch * round(positions**0.5),
            patch_size=patch,
            num_classes=0,
            global_pool="",
            embed_dim=width,
            depth=sum(name.endswith("norm1.bias") for name in state),
            num_heads=width // 64,
            class_token=False,
            act_layer="gelu_tanh",
            weight_init="skip",
        )
    if patch == 1:
        tower.patch_embed = nn.Identity()
    tower.load_state_dict({name: state[name] for name in tower.state_dict()}, assign=True)
    return tower


class SiglipVision(nn.Module):
    """Gives its tokens as a grid, as timm's CNNs do."""

    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.tower = _transformer(_under("vision_model.", weights))

    def forward_features(self, pixels: Tensor) -> Tensor:
        """[P, 3, height, width] to [P, R, rows, columns]."""
        tokens: Tensor = self.tower.forward_features(pixels)
        return tokens.mT.reshape(len(tokens), tokens.shape[2], round(tokens.shape[1] ** 0.5), -1)


class SiglipPool(AttentionPool):
    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        weights = _under("vision_model.head.", weights)
        query, key, value = weights["attention.in_proj_weight"].chunk(3)
        query_bias, _, value_bias = weights["attention.in_proj_bias"].chunk(3)
        output = _linear("attention.out_proj", weights)
        super().__init__(len(key) // 64, key, value, value_bias, output)
        self.query = nn.Parameter(functional.linear(weights["probe"][0], query, query_bias))
        norm = nn.LayerNorm(len(key), 1e-6)
        norm.load_state_dict(_under("layernorm.", weights))
        widen, narrow = _linear("mlp.fc1", weights), _linear("mlp.fc2", weights)
        self.mlp = nn.Sequential(norm, widen, nn.GELU("tanh"), narrow)

    def forward(self, cells: Tensor) -> Tensor:
        """[P, C, R] to [P, G]."""
        attended = self.attend(self.query, cells)
        return attended.add(self.mlp(attended))


class SiglipText(nn.Module):
    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        super().__init__()
        weights = _under("text_model.", weights)
        self.token_embedding = nn.Embedding.from_pretrained(
            weights["embeddings.token_embedding.weight"]
        )
        self.tower = _transformer(weights)
        self.head = _linear("head", weights)
        self.eval()

    def forward(self, pieces: Tensor) -> Tensor:
        """Word pieces [sentences, 64] to unit vectors. It reads the last place: padding counts."""
        tokens = self.tower.blocks(self.token_embedding(pieces).float() + self.tower.pos_embed)
        return functional.normalize(self.head(self.tower.norm(tokens[:, -1])).float(), dim=-1)
