"""The processes of a run: one, or those that torchrun started."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

import msgspec
import torch
from torch import distributed, nn

T = TypeVar("T")


@dataclass(frozen=True)
class Team:
    device: str
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def share(self, items: Sequence[T]) -> Sequence[T]:
        return items[self.rank :: self.size]

    def wait(self) -> None:
        self.sum([0])

    def sum(self, values: Sequence[float]) -> list[float]:
        totals = torch.tensor(values, dtype=torch.float64)
        if self.size > 1:
            distributed.all_reduce(totals)
        return totals.tolist()

    def from_leader(self, work: Callable[[], T], kind: type[T]) -> T:
        """Only the leader does the work; all get its result. As JSON, since torch would pickle."""
        if self.size == 1:
            return work()
        message = bytearray(msgspec.json.encode(work()) if self.leads else b"")
        [length] = self.sum([len(message)])
        message = message.ljust(int(length))
        distributed.broadcast(torch.frombuffer(message, dtype=torch.uint8), 0)
        return msgspec.json.decode(message, type=kind)

    def synchronized(self, module: nn.Module, *, may_idle: bool) -> nn.Module:
        """`module` with its gradients averaged. `may_idle`: some batches leave weights unused."""
        if self.size == 1:
            return module
        return nn.parallel.DistributedDataParallel(module, find_unused_parameters=may_idle)


@contextmanager
def join_team(device: str) -> Iterator[Team]:
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield Team(device)
        return
    if device == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        device = f"cuda:{torch.cuda.current_device()}"
    backend = "gloo" if device == "cpu" else "cpu:gloo,cuda:nccl"
    # The others wait while one process downloads or validates.
    distributed.init_process_group(backend, timeout=timedelta(hours=24))
    try:
        yield Team(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
