"""The one training loop. It takes an objective through a stage, and can be stopped at any step."""

import logging
import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import nn
from tqdm import tqdm

from captioner.arrays import Ints
from captioner.errors import CaptionerError
from captioner.progress import progress
from captioner.runtime.torch_graphs import mixed_precision
from captioner.training.checkpoint import Position, restore_checkpoint, save_checkpoint
from captioner.training.distributed import Team
from captioner.training.objective import Objective, Validation
from captioner.training.optimizer import make_optimizer, set_rates
from captioner.training.run_folder import RunFolder

log = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 120


class Loop:
    def __init__(
        self,
        objective: Objective,
        number: int,
        position: Position,
        folder: RunFolder,
        team: Team,
        *,
        seed: int,
        full_precision: bool,
    ) -> None:
        """`number` counts the stages from 1."""
        self.objective, self.stage = objective.to(team.device), objective.stage
        self.number, self.position, self.folder, self.team = number, position, folder, team
        self.seed, self.full_precision = seed, full_precision
        self.optimizer = make_optimizer(objective)
        if position.steps:
            restore_checkpoint(folder.checkpoint(number), objective, self.optimizer)
        self.synchronized = team.synchronized(objective, may_idle=bool(objective.inputs.encoder))
        self.signals: list[int] = []
        self.clock = self.saved_at = time.monotonic()

    def run(self, *, is_trained: bool) -> None:
        """A model that `is_trained` is validated first, so that a stage never makes it worse."""
        position, stage = self.position, self.stage
        with _deferred(self.signals):
            if is_trained and not position.history:
                self._validate()
            while not is_finished(position, stage.epochs, stage.patience):
                plan = self.objective.plan(position.epoch, self._random(0))
                label = f"Stage {self.number}, epoch {position.epoch + 1}/{stage.epochs}"
                done, total = position.epoch * len(plan) + position.step, stage.epochs * len(plan)
                batches = plan[position.step :]
                for batch in progress(batches, label=label, unit="steps", total=total, done=done):
                    self._step(batch, (position.epoch + position.step / len(plan)) / stage.epochs)
                position.epoch, position.step = position.epoch + 1, 0
                self._validate()
            self._save()
        if self.signals:
            signal.raise_signal(self.signals[0])

    def _random(self, step: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.number, self.position.epoch, step])

    def _precision(self) -> torch.autocast:
        return mixed_precision(self.team.device, enabled=not self.full_precision)

    def _step(self, batch: Ints, done: float) -> None:
        position, team = self.position, self.team
        # Every process draws the whole batch's seeds, so that their number changes nothing.
        seeds = self._random(1 + position.step).integers(2**62, size=len(batch) + 1)
        torch.manual_seed(int(seeds[-1]) + team.rank)
        mine = list(team.share(range(len(batch))))
        weight = 1.0 if mine else 0.0  # an idle process must still join in the gradients' mean
        self.objective.train()
        with self._precision():
            loss, figures = self.synchronized(batch[mine or [0]], seeds[mine or [0]].tolist())
        (loss * weight * team.size / len(batch)).backward()
        norm = nn.utils.clip_grad_norm_(self.objective.parameters(), self.stage.max_gradient_norm)
        if not math.isfinite(norm):
            raise CaptionerError("Training has diverged. Lower the recipe's learning rate.")
        set_rates(self.optimizer, self.stage, position.steps, done)
        self.optimizer.step()
        self.optimizer.zero_grad()

        *sums, signalled = team.sum([*(weight * x for x in figures.values()), len(self.signals)])
        for name, value in zip([*figures, "examples"], [*sums, len(batch)], strict=True):
            position.totals[name] = position.totals.get(name, 0.0) + value
        position.step, position.steps = position.step + 1, position.steps + 1
        if signalled or time.monotonic() - self.saved_at > CHECKPOINT_SECONDS:
            self._save()
        if signalled:
            team.wait()
            log.info("Stopped, with nothing lost. The same command goes on from here.")
            raise SystemExit(128 + (self.signals or [signal.SIGTERM])[0])

    def _validate(self) -> None:
        with self.objective.averaged(len(self.position.history)):
            self._record_epoch()

    def _record_epoch(self) -> None:
        position = self.position
        self.objective.eval()
        with self._precision():
            result = self.team.from_leader(self.objective.validate, Validation)
        self._count_time()
        examples = position.totals.pop("examples", 0)
        figures = {name: total / examples for name, total in position.totals.items()}
        figures |= result.scores
        row = {"stage": self.number, "epoch": position.epoch, "seconds": round(position.seconds, 1)}
        position.totals = {}
        position.history.append(row | figures)
        is_best = position.best_merit is None or result.merit > position.best_merit
        if is_best:
            position.best_merit, position.best_epoch = result.merit, position.epoch
        if self.team.leads:
            best = self.objective.model_file() if is_best else None
            self.folder.record_epoch(self.number, position, result.samples, best)

        message = ", ".join(f"{name} {value:.3f}" for name, value in figures.items())
        if 0 < position.epoch < self.stage.epochs:
            left = position.seconds * (self.stage.epochs / position.epoch - 1)
            message += f"; at most {tqdm.format_interval(left)} left in this stage"
        log.info("Stage %d, epoch %d: %s", self.number, position.epoch, message)

    def _count_time(self) -> None:
        now = time.monotonic()
        self.position.seconds += now - self.clock
        self.clock = now

    def _save(self) -> None:
        self._count_time()
        if self.team.leads:
            path = self.folder.checkpoint(self.number)
            save_checkpoint(path, self.position, self.objective, self.optimizer)
            self.folder.draw_curves()
        self.saved_at = time.monotonic()


def is_finished(position: Position, epochs: int, patience: int) -> bool:
    return position.epoch >= epochs or position.epoch - position.best_epoch >= patience


@contextmanager
def _deferred(received: list[int]) -> Iterator[None]:
    """Note Ctrl-C and SIGTERM in `received`, so that the step can finish and be saved."""
    is_main = threading.current_thread() is threading.main_thread()
    previous = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in ([signal.SIGINT, signal.SIGTERM] if is_main else [])
    }
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
