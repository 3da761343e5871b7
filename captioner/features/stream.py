"""Works through pictures in batches on every core, in order, with bounded memory."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from captioner.arrays import chunks, equal_parts
from captioner.data.pictures import PictureError, PictureSource, load_pixels
from captioner.runtime.options import cpu_cores

T = TypeVar("T")
R = TypeVar("R")

Pixels = list[NDArray[np.uint8]]  # each [size, size, 3]
_Loaded = NDArray[np.uint8] | PictureError

_MOST_THREADS = 32  # more would mostly wait for Python's lock
_CPU_BATCH, _GPU_BATCH = 16, 32


def map_batches(
    work: Callable[[Sequence[T]], Iterable[R]], items: Sequence[T], device: str
) -> Iterator[R]:
    """Apply `work` to batches of `items`: a thread a core, but on a GPU the caller's thread only.

    Torch aborts if several threads use Apple's GPU.
    """
    if device != "cpu":
        for batch in chunks(items, _GPU_BATCH):
            yield from work(batch)
        return
    threads = min(cpu_cores(), _MOST_THREADS)
    # As many batches for each thread, so that none stands idle at the end.
    count = min(len(items), threads * math.ceil(len(items) / (threads * _CPU_BATCH)))
    pending: deque[Future[Iterable[R]]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for batch in equal_parts(items, count):
            pending.append(pool.submit(work, batch))
            if len(pending) > 2 * threads:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def map_pictures(
    work: Callable[[Pixels], Iterable[R]], sources: Sequence[PictureSource], size: int, device: str
) -> Iterator[R | PictureError]:
    """Give `work` the pixels of the pictures that load. Each of the others yields its error."""

    def load(source: PictureSource) -> _Loaded:
        try:
            return load_pixels(source, size)
        except PictureError as error:
            return PictureError(error.source, error.cause)  # without the frames' pixels

    def finish(loaded: list[_Loaded]) -> list[R | PictureError]:
        readable = [pixels for pixels in loaded if not isinstance(pixels, PictureError)]
        results = iter(work(readable) if readable else ())
        return [item if isinstance(item, PictureError) else next(results) for item in loaded]

    if device == "cpu":
        yield from map_batches(lambda batch: finish(list(map(load, batch))), sources, device)
        return
    ahead = map_batches(lambda batch: list(map(load, batch)), sources, "cpu")
    while loaded := list(islice(ahead, _GPU_BATCH)):
        yield from finish(loaded)
