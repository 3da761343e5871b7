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

from captioner.errors import UsageError
from captioner.runtime.options import cpu_cores

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class World:
    device: str
    rank: int = 0
    size: int = 1

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def shard(self, items: Sequence[T]) -> Sequence[T]:
        return items[self.rank :: self.size]

    def barrier(self) -> None:
        self.sum([0])

    def share_out(self, fill: Callable[[Sequence[T]], R], items: Sequence[T]) -> R:
        """Fill a cache with `items`, each process its shard."""
        fill(self.shard(items))
        self.barrier()
        # Finds the others' failures, and their share too on a machine with a cache of its own.
        return fill(items)

    def sum(self, values: Sequence[float]) -> list[float]:
        totals = torch.tensor(values, dtype=torch.float64)
        if self.size > 1:
            distributed.all_reduce(totals)
        return totals.tolist()

    def from_main(self, work: Callable[[], T], kind: type[T]) -> T:
        """Only the main process works; all get its result. As JSON, since torch would pickle."""
        if self.size == 1:
            return work()
        message = bytearray(msgspec.json.encode(work()) if self.is_main else b"")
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
def init_world(device: str) -> Iterator[World]:
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield World(device)
        return
    if device == "mps":
        raise UsageError("Several processes cannot train on MPS. Start one, or add --device cpu.")
    if device == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        device = f"cuda:{torch.cuda.current_device()}"
    if os.environ.get("OMP_NUM_THREADS", "1") == "1":  # torchrun's default, whatever the machine
        os.environ.pop("OMP_NUM_THREADS", None)
        share = max(1, cpu_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", "1")))
        os.environ["OMP_NUM_THREADS"] = str(share)
        torch.set_num_threads(share)
    has_nccl = device != "cpu" and distributed.is_nccl_available()
    backend = "cpu:gloo,cuda:nccl" if has_nccl else "gloo"
    # The others wait while one process downloads or validates.
    distributed.init_process_group(backend, timeout=timedelta(hours=24))
    try:
        yield World(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
