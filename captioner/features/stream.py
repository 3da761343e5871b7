"""Works through pictures in batches on every core, in order, with bounded memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from captioner.data.pictures import PictureError, PictureSource, load_pixels
from captioner.runtime.options import cpu_cores

T = TypeVar("T")
R = TypeVar("R")

# More threads than this would mostly wait for Python's lock, or for the one GPU.
_MOST_THREADS = {"cpu": 32}
_BATCH = {"cpu": 16}


def map_batches(
    work: Callable[[Sequence[T]], Iterable[R]], items: Sequence[T], device: str
) -> Iterator[R]:
    """Apply `work` to batches of `items`, a thread a core, so one loads as another infers."""
    threads = min(cpu_cores(), _MOST_THREADS.get(device, 8))
    size = max(1, min(_BATCH.get(device, 32), len(items) // threads))
    pending: deque[Future[Iterable[R]]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for start in range(0, len(items), size):
            pending.append(pool.submit(work, items[start : start + size]))
            if len(pending) > 2 * threads:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def map_readable(
    work: Callable[[list[NDArray[np.uint8]]], Iterable[R]],
    sources: Sequence[PictureSource],
    size: int,
) -> list[R | PictureError]:
    """Give `work` the pixels of the pictures that load. Each of the others yields its error."""
    loaded: list[NDArray[np.uint8] | PictureError] = []
    for source in sources:
        try:
            loaded.append(load_pixels(source, size))
        except PictureError as error:
            loaded.append(PictureError(source, error.cause))  # without the frames' pixels
    readable = [pixels for pixels in loaded if not isinstance(pixels, PictureError)]
    results = iter(work(readable) if readable else ())
    return [item if isinstance(item, PictureError) else next(results) for item in loaded]
