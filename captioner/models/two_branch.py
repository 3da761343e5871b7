"""Deep Structure-Preserving Image-Text Embeddings (Wang, Li and Lazebnik, 2016), and CCA.

Shapes are named in matcher.py and regions.py.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from captioner.models.matcher import Matcher, MatcherSettings
from captioner.models.regions import candidates, region_features

_CANDIDATE_OVERLAP = 0.65


class Branch(nn.Module):
    """The paper's two layers, beside a linear short cut that starts in CLIP's own space."""

    centre: Tensor

    def __init__(self, inputs: int, settings: MatcherSettings) -> None:
        super().__init__()
        hidden, joint = settings.hidden, settings.joint
        self.register_buffer("centre", torch.zeros(inputs))
        keeps_space = hidden and inputs == joint
        self.shortcut = nn.Identity() if keeps_space else nn.Linear(inputs, joint)
        # Whole pictures are few, and the layers soon learn them by heart.
        self.input_dropout = nn.Dropout(settings.dropout if settings.regions == 1 else 0)
        self.layers = None
        if hidden:
            last = nn.Linear(hidden, joint)
            nn.init.zeros_(last.weight)
            nn.init.zeros_(last.bias)
            self.layers = nn.Sequential(
                nn.Linear(inputs, hidden, bias=False),
                nn.BatchNorm1d(hidden),
                nn.ReLU(),
                nn.Dropout(settings.dropout),
                last,
            )

    @torch.no_grad()
    def start_from(self, centre: Tensor, weight: Tensor, bias: Tensor | float = 0.0) -> None:
        """Set the short cut. `weight` may leave out the last outputs and the last inputs."""
        self.centre.copy_(centre)
        if isinstance(self.shortcut, nn.Linear):
            self.shortcut.weight.zero_()[: weight.shape[0], : weight.shape[1]] = weight
            self.shortcut.bias[:] = bias

    def forward(self, features: Tensor) -> Tensor:
        """[N, inputs] to unit vectors [N, J]."""
        centred = features - self.centre.to(features)
        joint = self.shortcut(centred)
        if self.layers:
            self.layers[1].train(self.training and len(features) > 1)  # one row has no variance
            joint = joint + self.layers(self.input_dropout(centred))
        return functional.normalize(joint, dim=-1)


class TwoBranch(Matcher):
    """For pictures and sentences, or for regions and phrases. With no hidden layer it is CCA's."""

    def __init__(self, settings: MatcherSettings) -> None:
        super().__init__(settings)
        seen = region_features(settings.channels) if settings.regions > 1 else settings.pooled
        self.picture, self.text = Branch(seen, settings), Branch(settings.text, settings)

    def features(self, grid: Tensor, pooled: Tensor, boxes: Tensor | None) -> tuple[Tensor, Tensor]:
        """The boxes, and what the picture branch reads of each."""
        if self.settings.regions == 1:
            return pooled.new_tensor([0, 0, 1, 1]).expand(pooled.shape[0], 1, 4), pooled[:, None]
        proposals = self.proposer(grid)
        if boxes is None:
            boxes = candidates(proposals, self.settings.regions, _CANDIDATE_OVERLAP)
        return boxes, self.proposer.describe(grid, proposals, boxes)

    def see(
        self, grid: Tensor, pooled: Tensor, boxes: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        boxes, features = self.features(grid, pooled, boxes)
        return boxes, self.picture(features.flatten(0, 1)).view(*boxes.shape[:2], -1)

    def read(self, parts: Tensor, is_part: Tensor) -> Tensor:
        vectors: Tensor = self.text(parts[:, 0] * self.settings.text**0.5)  # of unit variance
        return vectors[:, None]


def distances(these: Tensor, those: Tensor) -> Tensor:
    """Euclidean, not squared, between unit vectors [..., N, J] and [..., M, J]: [..., N, M]."""
    return (2 - 2 * (these @ those.mT).float()).clamp(min=1e-6).sqrt()


def ranking_loss(
    apart: Tensor, is_match: Tensor, is_negative: Tensor, margin: float, worst: int
) -> Tensor:
    """Each row's matches should be `margin` closer to it than its negatives are.

    All are [anchors, others]. Sums the hinge over the `worst` negatives of each matching pair.
    """
    negatives = apart.masked_fill(~is_negative, torch.inf)
    nearest = negatives.topk(min(worst, apart.shape[1]), largest=False).values
    anchors, matches = is_match.nonzero(as_tuple=True)
    return (margin + apart[anchors, matches, None] - nearest[anchors]).relu().sum()


def structure_loss(vectors: Tensor, is_neighbour: Tensor, margin: float, worst: int) -> Tensor:
    """Within one view [N, J], neighbours [N, N] should be closer than all the others."""
    itself = torch.eye(len(vectors), dtype=torch.bool, device=vectors.device)
    apart = distances(vectors, vectors)
    return ranking_loss(apart, is_neighbour & ~itself, ~is_neighbour & ~itself, margin, worst)


def canonical_maps(
    covariance: Tensor, first: int, joint: int, ridge: float, power: float
) -> tuple[Tensor, Tensor]:
    """CCA from the covariance of two views side by side, the `first` columns being one view.

    Returns each view's map [J, its width], with directions scaled by their correlation to `power`.
    """
    whitenings = []
    for view in (covariance[:first, :first], covariance[first:, first:]):
        variances, directions = torch.linalg.eigh(view.double())
        floor = ridge * variances.mean() + 1e-12
        whitenings.append(directions / (variances.clamp(min=0) + floor).sqrt())
    left, right = whitenings
    across = left.T @ covariance[:first, first:].double() @ right
    u, correlations, v = torch.linalg.svd(across, full_matrices=False)
    scale = (correlations[:joint, None] / correlations[0].clamp(min=1e-12)) ** power
    return (scale * (left @ u).T[:joint]).float(), (scale * (v @ right.T)[:joint]).float()
