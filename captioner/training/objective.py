"""What the training loop needs from a thing to be learnt."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector

from captioner.arrays import Ints
from captioner.data.datasets import Item
from captioner.data.model_file import ModelFile
from captioner.training.batches import Inputs
from captioner.training.corpus import Corpus
from captioner.training.stages import Stage

_FEWEST_STEPS, _SMALLEST_BATCH = 20, 8


@dataclass(frozen=True)
class Validation:
    scores: dict[str, float]
    merit: float  # the higher the better: picks the epoch to keep
    samples: list[str] = field(default_factory=list)


class Objective(nn.Module, ABC):
    """Holds all that is trained: the `network`, and the encoder in `inputs` if that is tuned."""

    load_network: Callable[[ModelFile], nn.Module]
    items: list[Item]  # the one that each example comes from
    mean_weights: Tensor  # a buffer, so that checkpoints keep it

    def __init__(self, model: ModelFile, inputs: Inputs, corpus: Corpus, stage: Stage) -> None:
        super().__init__()
        self.model, self.corpus, self.stage = model, corpus, stage
        self.network, self.inputs = self.load_network(model), inputs
        self.max_length = model.header.habits.max_length
        if stage.average:
            self.register_buffer("mean_weights", self._weights())
        self.set_up()

    @abstractmethod
    def set_up(self) -> None:
        """Choose the `items`, and the weights that learn."""

    @abstractmethod
    def plan(self, epoch: int, random: np.random.Generator) -> list[Ints]:
        """The epoch's batches, each a list of example numbers."""

    @abstractmethod
    def forward(self, examples: Ints, seeds: list[int]) -> tuple[Tensor, dict[str, float]]:
        """The loss and the figures to report, both summed over one process's share of a batch."""

    @abstractmethod
    def validate(self) -> Validation: ...

    def obstacle(self) -> str | None:
        """Why this objective cannot use the run's data, if it cannot."""
        return None

    def rates(self) -> list[tuple[list[nn.Parameter], float]]:
        """The network's weights, grouped by learning rate."""
        return [(list(self.network.parameters()), self.stage.learning_rate)]

    def optimizer(self) -> torch.optim.Optimizer:
        """Each group has the `peak` of its learning rate. Only the network's matrices decay."""
        stage, rates = self.stage, self.rates()
        tuned = [weight for weight in self.inputs.parameters() if weight.requires_grad]
        parts = [([w for w in some if w.ndim > 1], lr, stage.weight_decay) for some, lr in rates]
        parts += [([w for w in some if w.ndim <= 1], lr, 0.0) for some, lr in rates]
        parts.append((tuned, stage.encoder_learning_rate, 0.0))
        groups = [{"params": w, "peak": lr, "weight_decay": decay} for w, lr, decay in parts if w]
        if stage.optimizer == "sgd":
            return torch.optim.SGD(groups)
        return torch.optim.AdamW(groups, betas=stage.betas, fused=True)

    def has_diverged(self, epoch: dict[str, float], first: dict[str, float]) -> bool:
        """By an epoch's figures, and those of the stage's first step."""
        return epoch["loss"] > 20 * max(first["loss"], 1)

    @contextmanager
    def averaged(self, earlier: int) -> Iterator[None]:
        """Add the weights to the mean of the `earlier` ones, and use that within the block."""
        if not self.stage.average:
            yield
            return
        own = self._weights()
        self._set_weights(self.mean_weights.lerp_(own, 1 / (earlier + 1)))
        yield
        self._set_weights(own)

    def _weights(self) -> Tensor:
        return parameters_to_vector(self.network.parameters()).detach()

    def _set_weights(self, vector: Tensor) -> None:
        """In place, since the optimizer and the other processes hold these very tensors."""
        weights = list(self.network.parameters())
        for weight, values in zip(weights, vector.split([x.numel() for x in weights]), strict=True):
            weight.data.copy_(values.view_as(weight))

    def model_file(self) -> ModelFile:
        parts = {"network": self.network}
        if self.inputs.encoder:
            parts["encoder"] = self.inputs.encoder.trunk
        model = self.model
        for name, module in parts.items():
            model = model.with_part(
                name, {k: v.cpu().numpy() for k, v in module.state_dict().items()}
            )
        return model


def batch_size(stage: Stage, examples: int) -> int:
    """The recipe's, or less where an epoch would otherwise have only a few steps."""
    return min(stage.batch_size, max(_SMALLEST_BATCH, examples // _FEWEST_STEPS))


def cut(examples: Ints, size: int) -> list[Ints]:
    """Batches of at most `size` and nearly equal, so that no step rests on a few leftovers."""
    return np.array_split(examples, -(-len(examples) // size)) if len(examples) else []
