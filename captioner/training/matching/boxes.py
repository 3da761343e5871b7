"""Learning to propose boxes around the things that captions name."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou, generalized_box_iou_loss

from captioner.arrays import Ints, chunks
from captioner.data.datasets import Item
from captioner.evaluation.localization import RIGHT_OVERLAP
from captioner.matching.boxes import overlaps
from captioner.models.regions import Proposals
from captioner.training.matching.base import CHUNK, MatchingObjective
from captioner.training.objective import Validation

_BOX_WEIGHT, _OBJECTNESS_WEIGHT = 2.0, 4.0
_FEW = 10


class Boxes(MatchingObjective):
    def set_up(self) -> None:
        super().set_up()
        if self.obstacle() is None:
            self.network.learn_only(self.network.proposer)

    def usable(self, items: list[Item]) -> list[Item]:
        return [item for item in items if item.phrases and self.network.settings.regions > 1]

    def forward(self, examples: Ints, seeds: list[int]) -> tuple[Tensor, dict[str, float]]:
        proposer = self.network.proposer
        proposals = proposer(self.features(examples)[0])
        truth, owners = self._true_boxes(examples)
        loss = proposal_loss(proposals, truth, owners, proposer.anchors_for(truth))
        return loss, {"loss": float(loss.detach())}

    def _true_boxes(self, examples: Ints) -> tuple[Tensor, Tensor]:
        """The pictures' distinct boxes [N, 4], and whose each is [N]."""
        pairs = ((p.box, at) for at, x in enumerate(examples) for p in self.items[x].phrases)
        boxes, owners = zip(*dict.fromkeys(pairs), strict=True)
        return torch.tensor(boxes).float().to(self.device), torch.tensor(owners).to(self.device)

    @torch.no_grad()
    def validate(self) -> Validation:
        """The share of phrases with a right box among the first few candidates, and among all."""
        found = []
        for chunk in chunks([x for x in self.corpus.val if x.phrases] or self.items, CHUNK):
            proposed = self.network.see(*self.inputs(chunk))[0].cpu().numpy()
            for item, boxes in zip(chunk, proposed, strict=True):
                truth = np.array([phrase.box for phrase in item.phrases], np.float32)
                found.append(overlaps(truth, boxes) >= RIGHT_OVERLAP)
        is_right = np.concatenate(found)
        few, every = (float(is_right[:, :most].any(1).mean()) for most in (_FEW, None))
        return Validation({f"among_{_FEW}": few, "upper_bound": every}, few + every)


def proposal_loss(proposals: Proposals, truth: Tensor, owners: Tensor, anchors: Tensor) -> Tensor:
    """For the true boxes [N, 4], each with its picture [N] and the anchors that answer for it."""
    refined = proposals.boxes[owners[:, None], anchors]  # [N, anchors, 4]
    box_loss = generalized_box_iou_loss(refined, truth[:, None].expand_as(refined)).sum()

    # Objectness learns the overlap that a refined box reaches, and dwells on its false alarms.
    reached = box_iou(refined.detach(), truth[:, None]).flatten()
    places = (owners[:, None] * proposals.boxes.shape[1] + anchors).flatten()
    logits = proposals.objectness.flatten()
    targets = torch.zeros_like(logits).scatter_reduce(0, places, reached, "amax")
    weights = (targets - logits.detach().sigmoid()).square()
    missed = functional.binary_cross_entropy_with_logits(logits, targets, weights, reduction="sum")
    loss: Tensor = (_BOX_WEIGHT * box_loss + _OBJECTNESS_WEIGHT * missed) / anchors.shape[1]
    return loss
