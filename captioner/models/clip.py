"""CLIP's attention pool and text tower (Radford et al., 2021). Shapes are named in encoder.py."""

from collections.abc import Mapping

import torch
from timm.layers.attention_pool2d import AttentionPool2d
from timm.layers.pos_embed import resample_abs_pos_embed
from torch import Tensor, nn
from torch.nn import functional

from captioner.models.encoder import AttentionPool

_HEAD_WIDTH = 64


class ClipPool(AttentionPool):
    def __init__(self, pool: AttentionPool2d, side: int) -> None:
        query, key, value, output = (getattr(pool, name) for name in ("q", "k", "v", "proj"))
        super().__init__(pool.num_heads, key.weight, value.weight, value.bias, output)
        self.query = query
        positions = resample_abs_pos_embed(pool.pos_embed[None], [side, side], list(pool.feat_size))
        self.positions = nn.Parameter(positions[0].detach())  # [1 + C, R]

    def forward(self, cells: Tensor) -> Tensor:
        """[P, C, R] to [P, G]."""
        tokens = torch.cat([cells.mean(1, keepdim=True), cells], 1) + self.positions
        return self.attend(self.query(tokens[:, 0]), tokens)


class _Block(nn.Module):
    """Attribute names follow the published weights."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.ln_1, self.ln_2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attn = nn.MultiheadAttention(width, width // _HEAD_WIDTH)
        self.mlp = nn.ModuleDict(
            {"c_fc": nn.Linear(width, 4 * width), "c_proj": nn.Linear(4 * width, width)}
        )

    def forward(self, tokens: Tensor) -> Tensor:
        """[sentences, T, width] to the same."""
        mixed = functional.linear(
            self.ln_1(tokens), self.attn.in_proj_weight, self.attn.in_proj_bias
        )
        query, key, value = mixed.unflatten(-1, (3, -1, _HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
        seen = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        attended: Tensor = self.attn.out_proj(seen.transpose(1, 2).flatten(2))
        tokens = tokens + attended
        wide = self.mlp["c_fc"](self.ln_2(tokens))
        change: Tensor = self.mlp["c_proj"](wide * torch.sigmoid(1.702 * wide))
        return tokens + change


class ClipText(nn.Module):
    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        """Build the tower from open_clip's `weights`, which may hold the vision tower too."""
        super().__init__()
        pieces, width = weights["token_embedding.weight"].shape
        layers = sum(x.startswith("transformer.") and x.endswith("ln_1.bias") for x in weights)
        with torch.device("meta"):
            self.token_embedding = nn.Embedding(pieces, width)
            self.positional_embedding = nn.Parameter(weights["positional_embedding"])
            blocks = nn.Sequential(*(_Block(width) for _ in range(layers)))
            self.transformer = nn.ModuleDict({"resblocks": blocks})
            self.ln_final = nn.LayerNorm(width)
            self.text_projection = nn.Parameter(weights["text_projection"])
        self.load_state_dict({name: weights[name] for name in self.state_dict()}, assign=True)
        self.eval()

    def forward(self, pieces: Tensor) -> Tensor:
        """Word pieces [sentences, T], padded with zeros, to unit vectors [sentences, G].

        The tower is causal, so T need only cover the longest sentence.
        """
        tokens = self.token_embedding(pieces) + self.positional_embedding[: pieces.shape[1]]
        tokens = self.transformer["resblocks"](tokens)
        ends = pieces.argmax(-1)  # the end marker has the highest number
        last = tokens.gather(1, ends[:, None, None].expand(-1, 1, tokens.shape[-1]))[:, 0]
        return functional.normalize((self.ln_final(last) @ self.text_projection).float(), dim=-1)
