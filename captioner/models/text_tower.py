"""CLIP's text tower, whose vectors lie in one space with the encoder's pooled vector."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_WIDTH, _HEADS, _LAYERS, _PIECES, _POSITIONS, _OUTPUT = 512, 8, 12, 49408, 77, 1024


class _Block(nn.Module):
    """Attribute names follow the published weights."""

    def __init__(self) -> None:
        super().__init__()
        self.ln_1, self.ln_2 = nn.LayerNorm(_WIDTH), nn.LayerNorm(_WIDTH)
        self.attn = nn.MultiheadAttention(_WIDTH, _HEADS)
        self.mlp = nn.ModuleDict(
            {"c_fc": nn.Linear(_WIDTH, 4 * _WIDTH), "c_proj": nn.Linear(4 * _WIDTH, _WIDTH)}
        )

    def forward(self, tokens: Tensor) -> Tensor:
        """[sentences, T, width] to the same."""
        mixed = functional.linear(
            self.ln_1(tokens), self.attn.in_proj_weight, self.attn.in_proj_bias
        )
        query, key, value = mixed.unflatten(-1, (3, _HEADS, -1)).permute(2, 0, 3, 1, 4)
        seen = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        attended: Tensor = self.attn.out_proj(seen.transpose(1, 2).flatten(2))
        tokens = tokens + attended
        wide = self.mlp["c_fc"](self.ln_2(tokens))
        change: Tensor = self.mlp["c_proj"](wide * torch.sigmoid(1.702 * wide))
        return tokens + change


class TextTower(nn.Module):
    def __init__(self, weights: dict[str, Tensor]) -> None:
        """Build the tower from open_clip's `weights`, which may hold the vision tower too."""
        super().__init__()
        with torch.device("meta"):
            self.token_embedding = nn.Embedding(_PIECES, _WIDTH)
            self.positional_embedding = nn.Parameter(torch.empty(_POSITIONS, _WIDTH))
            blocks = nn.Sequential(*(_Block() for _ in range(_LAYERS)))
            self.transformer = nn.ModuleDict({"resblocks": blocks})
            self.ln_final = nn.LayerNorm(_WIDTH)
            self.text_projection = nn.Parameter(torch.empty(_WIDTH, _OUTPUT))
        self.load_state_dict({name: weights[name] for name in self.state_dict()}, assign=True)
        self.eval()

    def forward(self, pieces: Tensor) -> Tensor:
        """Word pieces [sentences, T], padded with zeros, to unit vectors [sentences, 1024].

        The tower is causal, so T need only cover the longest sentence.
        """
        tokens = self.token_embedding(pieces) + self.positional_embedding[: pieces.shape[1]]
        tokens = self.transformer["resblocks"](tokens)
        ends = pieces.argmax(-1)  # the end marker has the highest number
        last = tokens.gather(1, ends[:, None, None].expand(-1, 1, _WIDTH))[:, 0]
        return functional.normalize((self.ln_final(last) @ self.text_projection).float(), dim=-1)
