"""Candidate boxes and their features, from the grid that one pass of the CNN gives.

Shapes: P pictures, C cells, D channels of a cell, A anchors, R regions, F features of a region.
A box is left, top, right and bottom, as shares of the picture's sides.
"""

from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import box_iou, nms, roi_align

_SIZES, _STRETCHES = (0.12, 0.24, 0.45, 0.8), (0.65, 1.0, 1.5)
_WIDTH = 144
_SURROUND, _SURROUND_CHANNELS = 1.8, 192
_GEOMETRY = 10
_ANCHORS_FOR_A_BOX = 8


class Proposals(NamedTuple):
    boxes: Tensor  # [P, A, 4]
    objectness: Tensor  # [P, A], the logit of how well a box fits something that people name
    context: Tensor  # [P, C, width], each cell in the light of the whole grid


class Proposer(nn.Module):
    """Scores and refines twelve anchors on each cell. Untrained, it proposes the anchors."""

    anchors: Tensor

    def __init__(self, channels: int, side: int) -> None:
        super().__init__()
        self.side = side
        self.reduce = nn.Linear(channels, _WIDTH)
        self.places = nn.Parameter(0.1 * torch.randn(side * side, _WIDTH))
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.GroupNorm(1, _WIDTH),
                nn.ReLU(),
                nn.Conv2d(_WIDTH, _WIDTH, 3, padding=reach, dilation=reach),
            )
            for reach in (1, 2, 1)
        )
        self.norm = nn.LayerNorm(_WIDTH)
        self.dropout = nn.Dropout(0.15)
        self.predict = nn.Linear(_WIDTH, 5 * len(_SIZES) * len(_STRETCHES))
        nn.init.zeros_(self.predict.weight)
        nn.init.zeros_(self.predict.bias)
        centres = [(place + 0.5) / side for place in range(side)]
        anchors = [
            (x, y, size * stretch, size / stretch)
            for y, x, size, stretch in product(centres, centres, _SIZES, _STRETCHES)
        ]
        self.register_buffer("anchors", torch.tensor(anchors), persistent=False)

    def forward(self, grid: Tensor) -> Proposals:
        cells = self.dropout(self.reduce(self.dropout(grid)))
        planes = (cells + self.places.to(cells)).unflatten(1, (self.side, -1)).permute(0, 3, 1, 2)
        for block in self.blocks:
            planes = planes + block(planes)
        context = self.norm(planes.permute(0, 2, 3, 1).flatten(1, 2)).relu()
        predicted = self.predict(context).float().unflatten(2, (-1, 5)).flatten(1, 2)  # [P, A, 5]
        centres, sizes = self.anchors[:, :2], self.anchors[:, 2:]
        centres = centres + 0.3 * sizes * predicted[..., :2]
        sizes = sizes * (0.5 * predicted[..., 2:4]).clamp(-2.0, 2.0).exp()
        return Proposals(_corners(centres, sizes), predicted[..., 4] - 3, context)

    def anchors_for(self, truth: Tensor) -> Tensor:
        """The anchors [boxes, 8] that answer for each true box: those most like it, and near."""
        centres, sizes = self.anchors[:, :2], self.anchors[:, 2:]
        offsets = (centres - (truth[:, None, :2] + truth[:, None, 2:]) / 2).norm(dim=-1)
        likeness = box_iou(truth, _corners(centres, sizes).clamp(0.0, 1.0)) - 0.5 * offsets
        places: Tensor = likeness.topk(_ANCHORS_FOR_A_BOX).indices
        return places

    def pooling(self, boxes: Tensor) -> Tensor:
        """Each cell's share [P, R, C] in the mean over each of the boxes [P, R, 4].

        `roi_align` is linear and slow, so it pools one indicator plane for each cell, and a matrix
        product then pools any number of channels.
        """
        cells = self.side**2
        indicators = torch.eye(cells, device=boxes.device).view(1, cells, self.side, self.side)
        on_first_plane = functional.pad(boxes.flatten(0, 1) * self.side, (1, 0))
        shares: Tensor = roi_align(indicators, on_first_plane, 1, sampling_ratio=0, aligned=True)
        return shares.view(*boxes.shape[:2], cells)

    def describe(self, grid: Tensor, proposals: Proposals, boxes: Tensor) -> Tensor:
        """Features [P, R, F] of any boxes [P, R, 4]. The first D are the grid's mean in the box."""
        centres, sizes = (boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]
        inside = self.pooling(boxes)
        around = self.pooling(_corners(centres, _SURROUND * sizes + 1 / self.side).clamp(0.0, 1.0))
        overlaps = box_iou(boxes, _in_picture(proposals.boxes))  # [P, R, A]
        support = overlaps.square().square() * proposals.objectness.sigmoid()[:, None]
        geometry = [
            4 * boxes - 2,
            4 * sizes - 2,
            sizes.clamp(min=0.01).log() + 1,
            8 * support.amax(-1, keepdim=True) - 2,
            2 * support.sum(-1, keepdim=True).log1p() - 2,
        ]
        parts = [
            inside @ grid,
            (around - inside) @ grid[..., :_SURROUND_CHANNELS],
            inside @ proposals.context,
        ]
        return torch.cat([*parts, 2 * torch.cat(geometry, -1).to(parts[0])], -1)


def region_features(channels: int) -> int:
    """F, for a grid of D `channels`."""
    return channels + min(channels, _SURROUND_CHANNELS) + _WIDTH + _GEOMETRY


def candidates(proposals: Proposals, count: int, overlap: float) -> Tensor:
    """[P, count, 4]: the whole picture, then the best boxes that `nms` leaves at `overlap`."""
    chosen = []
    for boxes, objectness in zip(_in_picture(proposals.boxes), proposals.objectness, strict=True):
        boxes = torch.cat([boxes.new_tensor([[0, 0, 1, 1]]), boxes])
        scores = functional.pad(objectness.sigmoid(), (1, 0), value=2.0)
        # Suppressed boxes go last but stay, so that every picture has the same number.
        ranks = (scores - 3).scatter(0, kept := nms(boxes, scores, overlap), scores[kept])
        chosen.append(boxes[ranks.topk(count).indices])
    return torch.stack(chosen)


def most_regions(side: int) -> int:
    return side * side * len(_SIZES) * len(_STRETCHES)


def _corners(centres: Tensor, sizes: Tensor) -> Tensor:
    return torch.cat([centres - sizes / 2, centres + sizes / 2], -1)


def _in_picture(boxes: Tensor) -> Tensor:
    """Cut to the picture, and never to nothing."""
    return torch.cat([boxes[..., :2].clamp(0.0, 0.98), boxes[..., 2:].clamp(0.02, 1.0)], -1)
