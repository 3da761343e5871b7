"""The CNN encoder, in two halves: pixels to a raw grid, and that grid to a decoder's features.

Shapes: P pictures, C cells of the grid, R raw channels, D projected channels, G pooled channels.
"""

from collections.abc import Sequence

import timm
import torch
from timm.layers.attention_pool2d import AttentionPool2d
from timm.layers.pos_embed import resample_abs_pos_embed
from torch import Tensor, nn
from torch.nn import functional


class Trunk(nn.Module):
    """The convolutions. Scaling the pixels is part of it, so no caller can do that differently."""

    mean: Tensor
    std: Tensor

    def __init__(self, cnn: nn.Module, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.cnn = cnn
        self.register_buffer("mean", 255 * torch.tensor(mean), persistent=False)
        self.register_buffer("std", 255 * torch.tensor(std), persistent=False)

    def scale(self, pixels: Tensor) -> Tensor:
        width = pixels.shape[2]  # whole rows at a time are far faster than three values at a time
        rows = (pixels.flatten(2).float() - self.mean.repeat(width)) / self.std.repeat(width)
        return rows.view(pixels.shape).permute(0, 3, 1, 2)

    def forward(self, pixels: Tensor) -> Tensor:
        """Bytes [P, height, width, 3] to the raw grid [P, rows, columns, R]."""
        grid: Tensor = self.cnn.forward_features(self.scale(pixels))  # type: ignore[operator]
        return grid.permute(0, 2, 3, 1)


class ClipPool(nn.Module):
    """CLIP's attention pool for its one query, at a thirtieth of the usual cost.

    The query is folded into the key weights, and the cells are summed before the value projection.
    """

    def __init__(self, pool: AttentionPool2d, side: int) -> None:
        super().__init__()
        assert pool.q is not None
        assert pool.k is not None
        assert pool.v is not None
        self.heads = pool.num_heads
        self.query, self.output = pool.q, pool.proj
        by_head = (self.heads, -1, pool.k.in_features)
        self.key = nn.Parameter(pool.k.weight.detach().view(by_head) * pool.scale)
        self.value = nn.Parameter(pool.v.weight.detach().view(by_head).mT.contiguous())
        self.value_bias = pool.v.bias
        positions = resample_abs_pos_embed(pool.pos_embed[None], [side, side], list(pool.feat_size))
        self.positions = nn.Parameter(positions[0].detach())  # [1 + C, R]

    def forward(self, cells: Tensor) -> Tensor:
        """[P, C, R] to [P, G]."""
        tokens = torch.cat([cells.mean(1, keepdim=True), cells], 1) + self.positions
        query = self.query(tokens[:, 0]).unflatten(1, (self.heads, -1))  # [P, heads, width]
        probe = (query.transpose(0, 1) @ self.key).transpose(0, 1)  # [P, heads, R]
        summed = (probe @ tokens.mT).softmax(-1) @ tokens  # [P, heads, R]
        values = (summed.transpose(0, 1) @ self.value).transpose(0, 1)  # [P, heads, width]
        pooled: Tensor = self.output(values.flatten(1) + self.value_bias)
        return pooled


class Head(nn.Module):
    """Pools and projects. The projection is an input, so one compiled graph serves every model."""

    def __init__(self, pool: ClipPool | None) -> None:
        super().__init__()
        self.pool = pool

    def forward(
        self, raw: Tensor, grid_mean: Tensor, grid_basis: Tensor, pooled_mean: Tensor, gain: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The raw grid [P, rows, columns, R] to the grid [P, C, D] and pooled vector [P, G]."""
        cells = raw.flatten(1, 2)
        pooled = self.pool(cells) if self.pool else cells.mean(1)
        unit = functional.normalize(pooled, dim=-1)
        return (cells - grid_mean) @ grid_basis, (unit - pooled_mean) * gain


class Encoder(nn.Module):
    def __init__(
        self,
        name: str,
        size: int,
        mean: Sequence[float],
        std: Sequence[float],
        weights: dict[str, Tensor],
    ) -> None:
        """Build the timm model `name` on its published `weights`."""
        super().__init__()
        cnn = timm.create_model(name).eval()
        cnn.load_state_dict(weights)
        self.trunk = Trunk(cnn, mean, std)
        self.raw_shape = self.trunk(torch.zeros(1, size, size, 3)).shape[1:]
        pool = getattr(cnn, "head", None)
        is_clip = isinstance(pool, AttentionPool2d)
        self.head = Head(ClipPool(pool, self.raw_shape[0]) if is_clip else None)  # type: ignore[arg-type]
        self.pooled_width: int = cnn.num_classes if is_clip else self.raw_shape[-1]  # type: ignore[assignment]
        if is_clip:
            cnn.head = nn.Identity()
        else:
            cnn.reset_classifier(0)  # type: ignore[operator]
        self.eval()

    def forward(self, pixels: Tensor, *projection: Tensor) -> tuple[Tensor, Tensor]:
        grid, pooled = self.head(self.trunk(pixels), *projection)
        return grid, pooled
