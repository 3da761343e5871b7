"""The one training loop. It takes an objective through a stage, and can be stopped at any step."""

import logging
import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from tqdm import tqdm

from captioner.arrays import Ints
from captioner.errors import CaptionerError
from captioner.progress import progress
from captioner.runtime.torch_graphs import mixed_precision
from captioner.training.checkpoint import Position, restore_checkpoint, save_checkpoint
from captioner.training.distributed import World
from captioner.training.objective import Objective, Validation
from captioner.training.run_folder import RunFolder

log = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 120
_WARM_UP_STEPS = 100
_DIVERGED = "Training has diverged. Lower the recipe's learning rate, and choose another --out."


@dataclass
class Loop:
    objective: Objective
    number: int  # of the stage, from 1
    position: Position
    folder: RunFolder
    world: World
    seed: int
    full_precision: bool

    def __post_init__(self) -> None:
        objective = self.objective.to(self.world.device)
        self.stage, self.optimizer = objective.stage, objective.optimizer()
        if self.position.steps:
            restore_checkpoint(self.folder.checkpoint(self.number), objective, self.optimizer)
        self.is_tuning = bool(objective.inputs.encoder)
        self.synchronized = self.world.synchronized(objective, may_idle=self.is_tuning)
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
                    if self.is_tuning and (coming := position.step + 1) < len(plan):
                        examples, seeds, _ = self._shard(plan[coming], coming)
                        items = [self.objective.items[example] for example in examples]
                        self.objective.inputs.prefetch(items, seeds)
                    self._step(batch, (position.epoch + position.step / len(plan)) / stage.epochs)
                position.epoch, position.step = position.epoch + 1, 0
                self._validate()
            self._save()
        if self.signals:
            signal.raise_signal(self.signals[0])

    def _random(self, step: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.number, self.position.epoch, step])

    def _precision(self) -> torch.autocast:
        return mixed_precision(self.world.device, enabled=not self.full_precision)

    def _shard(self, batch: Ints, step: int) -> tuple[Ints, list[int], int]:
        """This process's examples, their seeds, and its seed for torch."""
        # Every process draws the whole batch's seeds, so that their number changes nothing.
        seeds = self._random(1 + step).integers(2**62, size=len(batch) + 1)
        mine = list(self.world.shard(range(len(batch)))) or [0]
        return batch[mine], seeds[mine].tolist(), int(seeds[-1]) + self.world.rank

    def _step(self, batch: Ints, done: float) -> None:
        position, world = self.position, self.world
        examples, seeds, torch_seed = self._shard(batch, position.step)
        torch.manual_seed(torch_seed)
        weight = float(world.rank < len(batch))  # an idle process must still join in the mean
        self.objective.train()
        with self._precision():
            loss, figures = self.synchronized(examples, seeds)
        (loss * weight * world.size / len(batch)).backward()
        norm = nn.utils.clip_grad_norm_(self.objective.parameters(), self.stage.max_gradient_norm)
        if not math.isfinite(norm):
            raise CaptionerError(_DIVERGED)
        self._set_rates(done)
        self.optimizer.step()
        self.optimizer.zero_grad()

        *sums, signalled = world.sum([*(weight * x for x in figures.values()), len(self.signals)])
        for name, value in zip([*figures, "examples"], [*sums, len(batch)], strict=True):
            position.totals[name] = position.totals.get(name, 0.0) + value
        if not position.first:
            position.first = {k: x / len(batch) for k, x in zip(figures, sums, strict=True)}
        position.step, position.steps = position.step + 1, position.steps + 1
        if signalled or time.monotonic() - self.saved_at > CHECKPOINT_SECONDS:
            self._save()
        if signalled:
            world.barrier()
            log.info("Stopped, with nothing lost. The same command goes on from here.")
            raise SystemExit(128 + (self.signals or [signal.SIGTERM])[0])

    def _set_rates(self, done: float) -> None:
        """After the share `done` of the stage."""
        warmth = min(1.0, max((self.position.steps + 1) / _WARM_UP_STEPS, 10 * done))
        factor = warmth * (1 - done if self.stage.schedule == "linear" else 1)
        for group in self.optimizer.param_groups:
            group["lr"] = factor * group["peak"]

    def _validate(self) -> None:
        with self.objective.averaged(len(self.position.history)):
            self._record_epoch()

    def _record_epoch(self) -> None:
        position = self.position
        self.objective.eval()
        with self._precision():
            result = self.world.from_main(self.objective.validate, Validation)
        self._count_time()
        examples = position.totals.pop("examples", 0)
        figures = {name: total / examples for name, total in position.totals.items()}
        figures |= result.scores
        if not all(map(math.isfinite, figures.values())) or (
            examples and position.first and self.objective.has_diverged(figures, position.first)
        ):
            raise CaptionerError(_DIVERGED)
        row = {"stage": self.number, "epoch": position.epoch, "seconds": round(position.seconds, 1)}
        position.totals = {}
        position.history.append(row | figures)
        best_merit = -math.inf if position.best_merit is None else position.best_merit
        is_best = result.merit > best_merit + self.stage.min_gain
        if is_best:
            position.best_merit, position.best_epoch = result.merit, position.epoch
        if self.world.is_main:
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
        if self.world.is_main:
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
