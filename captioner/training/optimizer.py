"""A stage's optimizer and its learning-rate schedule."""

import torch

from captioner.training.objective import Objective
from captioner.training.stages import Stage

_WARM_UP_STEPS = 100


def make_optimizer(objective: Objective) -> torch.optim.Optimizer:
    stage, paces = objective.stage, objective.rates()
    tuned = [weight for weight in objective.inputs.parameters() if weight.requires_grad]
    groups = [
        {"params": params, "peak": rate, "weight_decay": decay}
        for params, rate, decay in [
            *(([w for w in some if w.ndim > 1], rate, stage.weight_decay) for some, rate in paces),
            *(([w for w in some if w.ndim <= 1], rate, 0.0) for some, rate in paces),
            (tuned, stage.encoder_learning_rate, 0.0),
        ]
        if params
    ]
    if stage.optimizer == "sgd":
        return torch.optim.SGD(groups)
    return torch.optim.AdamW(groups, betas=stage.betas, fused=True)


def set_rates(optimizer: torch.optim.Optimizer, stage: Stage, steps: int, done: float) -> None:
    """After `steps` steps, which are the share `done` of the stage."""
    warmth = min(1.0, max((steps + 1) / _WARM_UP_STEPS, 10 * done))
    factor = warmth * (1 - done if stage.schedule == "linear" else 1)
    for group in optimizer.param_groups:
        group["lr"] = factor * group["peak"]
