"""Spares a vision transformer's later blocks the tokens that others can stand for.

As in Token Merging (Bolya et al., 2023), but a token's likeness to another is weighed against how
much the pooled vector depends on it. A calibration holds, for each block that merges, how many
tokens it keeps (`.merge.kept`), and a linear estimate of that dependence (`.merge.weight`).

Shapes: C cells of the grid, N tokens that stand for them, M tokens after a merge, R channels.
"""

from typing import NamedTuple

import numpy as np
import torch
from timm.models.vision_transformer import Block
from torch import Tensor, nn
from torch.nn import functional

from captioner.models.encoder import Encoder
from captioner.runtime.int8.rewrite import Calibration

# The share of the tokens that is kept, by twelfths of the depth. Earlier merges cost far more.
_KEPT = {5: 0.8, 6: 0.64, 7: 0.52, 8: 0.43}
_RIDGE = 1.3
_SOFTENING = 0.8  # of the weights, since the grid needs the other tokens too
_PHOTOS_A_PASS = 4


class Tokens(NamedTuple):
    vectors: Tensor  # [N, R]
    sizes: Tensor  # [N], how many cells each stands for
    owners: Tensor  # [C], each cell's token
    offsets: Tensor  # [C, R], how each cell differed from its token

    @staticmethod
    def of(cells: Tensor) -> "Tokens":
        return Tokens(cells, torch.ones(len(cells)), torch.arange(len(cells)), torch.zeros(()))

    def plus(self, change: Tensor) -> "Tokens":
        return self._replace(vectors=self.vectors + change)

    def unmerged(self) -> Tensor:
        """[C, R]."""
        return self.vectors.index_select(0, self.owners) + self.offsets


class TokenMerge(nn.Module):
    weight: Tensor

    def __init__(self, weight: Tensor, kept: int) -> None:
        super().__init__()
        self.register_buffer("weight", weight)
        self.kept = kept

    @staticmethod
    def of(calibration: dict[str, Tensor]) -> nn.Module:
        if "merge.kept" not in calibration:
            return nn.Identity()
        return TokenMerge(calibration["merge.weight"], int(calibration["merge.kept"]))

    def forward(self, tokens: Tokens) -> Tokens:
        vectors, sizes, owners, offsets = tokens
        units = functional.normalize(vectors, dim=1)
        worth, likeness = sizes * (units @ self.weight).exp(), units @ units.T  # [N], [N, N]
        # A token is measured against worthier ones only, so that one of two twins stays.
        nearest = likeness.where(worth > worth[:, None], -1).amax(1)
        kept = (worth * (1 - nearest)).topk(self.kept).indices
        places = likeness.index_select(1, kept).argmax(1)  # [N]

        def sums(values: Tensor) -> Tensor:
            """[N, any] to [M, any]."""
            return values.new_zeros(self.kept, values.shape[1]).index_add(0, places, values)

        # Of two equal tokens that are kept, one gets no member.
        merged_sizes = sums(sizes[:, None])[:, 0].clamp(min=1e-6)
        merged = sums(vectors * (sizes / merged_sizes[places])[:, None])
        offsets = offsets + (vectors - merged.index_select(0, places)).index_select(0, owners)
        return Tokens(merged, merged_sizes, places.index_select(0, owners), offsets)


def calibrate(encoder: Encoder, pixels: Tensor) -> Calibration:
    """Fits each merge to the pooled vector's gradients, on bytes [photos, height, width, 3]."""
    blocks, pool = [x for x in encoder.modules() if isinstance(x, Block)], encoder.head.pool
    assert pool
    shares = {len(blocks) * twelfths // 12: share for twelfths, share in _KEPT.items()}
    seen: list[Tensor] = []  # [photos, C, R] before each merging block's MLP
    hooks = [
        blocks[number].norm2.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
        for number in shares
    ]
    units, dependences = [], []
    for some in pixels.split(_PHOTOS_A_PASS):
        seen.clear()
        with torch.enable_grad():
            vectors = functional.normalize(pool(encoder.trunk(some).flatten(1, 2)))
            gradients = torch.autograd.grad(vectors, seen, torch.randn_like(vectors))
        tokens = torch.stack(seen).detach()  # [merges, photos, C, R]
        units.append(functional.normalize(tokens, dim=-1))
        dependences.append((torch.stack(gradients).norm(dim=-1) * tokens.norm(dim=-1)).log())
    for hook in hooks:
        hook.remove()

    result: Calibration = {}
    fitted = zip(shares.items(), torch.cat(units, 1), torch.cat(dependences, 1), strict=True)
    for (number, share), unit, dependence in fitted:
        # Tokens compete within a photo, so each photo's mean is of no use.
        inputs = (unit - unit.mean(1, keepdim=True)).flatten(0, 1)
        prior = _RIDGE * torch.eye(inputs.shape[1])
        weight = torch.linalg.solve(inputs.T @ inputs + prior, inputs.T @ dependence.flatten())
        result[f"{number}.merge.weight"] = (_SOFTENING * weight).numpy()
        result[f"{number}.merge.kept"] = np.array(round(share * unit.shape[1]))
    return result
