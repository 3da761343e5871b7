"""The pictures of one split, with their features in the cache."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from captioner.data.annotations import Entry, select_split
from captioner.data.datasets import Item
from captioner.data.model_file import ModelFile
from captioner.data.pictures import PictureError
from captioner.errors import CaptionerError, UsageError
from captioner.evaluation.items import DataSource, usable_items, without_unreadable
from captioner.features.cache import FeatureCache
from captioner.features.stream import map_batches
from captioner.progress import progress
from captioner.runtime.encoder import EncoderRunner, Features
from captioner.runtime.options import RuntimeOptions

R = TypeVar("R")


@dataclass(frozen=True)
class Split:
    name: str
    examples: list[Item]  # each has a readable picture
    caches: list[FeatureCache]  # one for each model
    device: str
    left_out: int  # pictures that are missing or cannot be read
    training: list[Entry]  # the same data's training split

    @property
    def entries(self) -> list[Entry]:
        return [x.entry for x in self.examples]

    def features(self, rows: Sequence[int], model: int = 0) -> Features:
        halves = self.caches[model].read([self.examples[row].key for row in rows])
        return Features(*(part.astype(np.float32) for part in halves))

    def map(self, work: Callable[[Sequence[int]], Iterable[R]], label: str) -> list[R]:
        """One result for each picture, from `work` on batches of their places."""
        results = map_batches(work, range(len(self.examples)), self.device)
        return list(progress(results, label=label, unit="pictures", total=len(self.examples)))


def load_split(
    source: DataSource,
    models: Sequence[ModelFile],
    runtime: RuntimeOptions,
    *,
    name: str | None = None,
    limit: int | None = None,
) -> Split:
    """The split `name`; by default test, or else val, or else all of a set that has no splits."""
    if limit is not None and limit < 1:
        raise UsageError(f"The limit must be at least 1, not {limit}.")
    data, entries = source.data, source.entries()
    names = {entry.split for entry in entries}
    if name is None and names != {None}:
        name = "val" if "val" in names and "test" not in names else "test"
    wanted = select_split(entries, name) if name else entries
    name = wanted[0].split
    # A data set's limit counts training pictures, and gives each other split a fifth as many.
    most = limit and limit * (1 if name in (None, "train") else 5)
    examples = source.examples(most, name, entries)[:limit]
    if any(example.picture is None for example in examples):
        raise CaptionerError(f"{data} names no pictures. If it has their ids, add --images.")

    items = usable_items(examples)
    device = runtime.choose_device(len(items))
    caches = []
    failed: dict[bytes, PictureError] = {}
    for model in models:
        encoder = EncoderRunner.of_file(model, device, runtime)
        caches.append(FeatureCache(encoder, model.projection))
        failed |= caches[-1].fill(items)
    kept = without_unreadable(items, failed)
    if not kept:
        raise CaptionerError(f"{data}: there is no readable picture with a caption to evaluate.")
    captioned = sum(any(map(str.strip, entry.captions)) for entry in wanted)
    left_out = min(captioned, limit or captioned) - len(kept)
    training = [entry for entry in entries if entry.split == "train"]
    return Split(name or "all", kept, caches, device, left_out, training)
