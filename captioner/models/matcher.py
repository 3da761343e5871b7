"""The interface under every model that matches words to pictures.

A picture becomes R regions and a text T parts, all in one joint space of width J. Their score is
each part's best dot product with a region, summed. Whole pictures have R = 1, whole texts T = 1.
Shapes: P pictures, S texts, C cells, D channels of a cell, G pooled channels, X text channels.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor, nn

from captioner.models.regions import Proposer


@dataclass(frozen=True)
class MatcherSettings:
    channels: int  # D
    pooled: int  # G
    text: int  # X
    side: int  # of the grid
    regions: int  # R, the whole picture included; 1 for a model of whole pictures
    joint: int  # J
    hidden: int  # 0 for linear maps
    dropout: float
    decoder: dict[str, Any] | None = None  # the settings of a decoder that captions regions


class Matcher(nn.Module, ABC):
    by_word: ClassVar[bool] = False  # whether the parts of a text are its words

    def __init__(self, settings: MatcherSettings) -> None:
        super().__init__()
        self.settings = settings
        if settings.regions > 1:
            self.proposer = Proposer(settings.channels, settings.side)

    @abstractmethod
    def see(
        self, grid: Tensor, pooled: Tensor, boxes: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """From [P, C, D] and [P, G]: boxes [P, R, 4], its own unless given, and [P, R, J]."""

    @abstractmethod
    def read(self, parts: Tensor, is_part: Tensor) -> Tensor:
        """CLIP's vectors [S, T, X], padded as `is_part` [S, T] says, to [S, T, J]; padding is 0."""

    def learn_only(self, part: nn.Module) -> None:
        self.requires_grad_(False)
        part.requires_grad_(True)

    def train(self, mode: bool = True) -> "Matcher":
        """A part that is not learning behaves as it will in use."""
        for part in self.children():
            part.train(mode and any(weight.requires_grad for weight in part.parameters()))
        self.training = mode
        return self
