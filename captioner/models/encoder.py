"""An encoder, in two halves: pixels to a raw grid, and that grid to a decoder's features.

Shapes: P pictures, C cells of the grid, R raw channels, D projected channels, G pooled channels.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional


class Trunk(nn.Module):
    """The network. Scaling the pixels is part of it, so no caller can do that differently."""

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


class AttentionPool(nn.Module):
    """Attention from one query to every cell, at a thirtieth of the usual cost.

    The query is folded into the key weights, and the cells are summed before the value projection.
    """

    def __init__(
        self, heads: int, key: Tensor, value: Tensor, value_bias: Tensor, output: nn.Linear
    ) -> None:
        """`key` and `value` are weights [R, R]."""
        super().__init__()
        self.heads, self.output = heads, output
        by_head = (heads, -1, key.shape[1])
        self.key = nn.Parameter(key.detach().view(by_head) * (len(key) // heads) ** -0.5)
        self.value = nn.Parameter(value.detach().view(by_head).mT.contiguous())
        self.value_bias = nn.Parameter(value_bias.detach())

    def attend(self, query: Tensor, tokens: Tensor) -> Tensor:
        """[P or 1, R] and [P, C, R] to [P, G]."""
        query = query.unflatten(1, (self.heads, -1))  # [P, heads, width]
        probe = (query.transpose(0, 1) @ self.key).transpose(0, 1)  # [P, heads, R]
        summed = (probe @ tokens.mT).softmax(-1) @ tokens  # [P, heads, R]
        values = (summed.transpose(0, 1) @ self.value).transpose(0, 1)  # [P, heads, width]
        pooled: Tensor = self.output(values.flatten(1) + self.value_bias)
        return pooled


class Head(nn.Module):
    """Pools and projects. The projection is an input, so one compiled graph serves every model."""

    def __init__(self, pool: AttentionPool | None, merged_cells: int) -> None:
        super().__init__()
        self.pool, self.merged_cells = pool, merged_cells

    def forward(
        self, raw: Tensor, grid_mean: Tensor, grid_basis: Tensor, pooled_mean: Tensor, gain: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The raw grid [P, rows, columns, R] to the grid [P, C, D] and pooled vector [P, G]."""
        cells = raw.flatten(1, 2)
        pooled = self.pool(cells) if self.pool else cells.mean(1)
        unit = functional.normalize(pooled, dim=-1)
        if self.merged_cells > 1:
            cells = functional.avg_pool2d(raw.permute(0, 3, 1, 2), self.merged_cells).flatten(2).mT
        return (cells - grid_mean) @ grid_basis, (unit - pooled_mean) * gain


class Encoder(nn.Module):
    def __init__(self, trunk: Trunk, head: Head, size: int, *, is_transformer: bool) -> None:
        super().__init__()
        self.trunk, self.head, self.is_transformer = trunk, head, is_transformer
        self.eval()
        self.raw_shape = trunk(torch.zeros(1, size, size, 3)).shape[1:]
        self.pooled_width = head.pool.output.out_features if head.pool else self.raw_shape[-1]

    def forward(self, pixels: Tensor, *projection: Tensor) -> tuple[Tensor, Tensor]:
        grid, pooled = self.head(self.trunk(pixels), *projection)
        return grid, pooled
