"""The pictures of one split, with their features in the cache."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from captioner.data.annotations import Entry, read_annotations, select_split
from captioner.data.datasets import Example, load_dataset
from captioner.data.model_file import ModelFile
from captioner.data.pictures import PictureError
from captioner.data.tokenizer import tokenize
from captioner.errors import CaptionerError, UsageError
from captioner.features.cache import FeatureCache, content_keys
from captioner.features.stream import map_batches
from captioner.progress import progress
from captioner.runtime.encoder import EncoderRunner, Features
from captioner.runtime.options import RuntimeOptions, choose_device

log = logging.getLogger(__name__)

R = TypeVar("R")


@dataclass(frozen=True)
class DataSource:
    """A data set, as `load_dataset` takes it."""

    data: str | Path
    images: Path | None = None
    data_folder: Path | None = None
    mirror: str | None = None

    def entries(self) -> list[Entry]:
        """Its captions, whether or not its pictures are here."""
        if self.data != "coco":
            return read_annotations(Path(self.data))
        from captioner.data import coco

        return coco.karpathy_entries(coco.Store(self.data_folder, self.mirror), self.images)


@dataclass(frozen=True)
class Split:
    name: str
    examples: list[Example]  # each has a readable picture, and captions with words
    keys: list[bytes]  # of their pictures' content
    caches: list[FeatureCache]  # one for each model
    device: str
    left_out: int  # pictures that are missing or cannot be read
    training: list[Entry]  # the same data's training split

    @property
    def entries(self) -> list[Entry]:
        return [Entry(x.id, x.name, x.captions, x.split) for x in self.examples]

    def features(self, rows: Sequence[int], model: int = 0) -> Features:
        halves = self.caches[model].read([self.keys[row] for row in rows])
        return Features(*(part.astype(np.float32) for part in halves))

    def map(self, work: Callable[[Sequence[int]], Iterable[R]], label: str) -> list[R]:
        """One result for each picture, from `work` on batches of their places."""
        results = map_batches(work, range(len(self.keys)), self.device)
        return list(progress(results, label=label, unit="pictures", total=len(self.keys)))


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
    examples = load_dataset(**vars(source), limit=most, split=name)[:limit]
    files = [example.picture for example in examples if example.picture is not None]
    if len(files) < len(examples):
        raise CaptionerError(f"{data} names no pictures. If it has their ids, add --images.")

    keys = content_keys(files)
    pairs = [(key, file) for key, file in zip(keys, files, strict=True) if isinstance(key, bytes)]
    device = choose_device(runtime.device, len(files))
    caches = []
    failed: dict[bytes, PictureError] = {}
    for model in models:
        encoder = EncoderRunner(model.header.encoder, model.part("encoder"), device, runtime)
        caches.append(FeatureCache(encoder, model.projection))
        failed |= caches[-1].fill(pairs)

    kept, kept_keys = [], []
    for example, key in zip(examples, keys, strict=True):
        captions = tuple(filter(tokenize, example.captions))
        if isinstance(key, PictureError) or key in failed:
            log.warning("Left out %s", key if isinstance(key, PictureError) else failed[key])
        elif not captions:
            log.warning("Left out %s: its captions have no words", example.name)
        else:
            kept.append(Example(example.name, example.id, example.picture, captions, name))
            kept_keys.append(key)
    if not kept:
        raise CaptionerError(f"{data}: there is no readable picture with a caption to evaluate.")
    captioned = sum(any(map(str.strip, entry.captions)) for entry in wanted)
    left_out = min(captioned, limit or captioned) - len(kept)
    training = [entry for entry in entries if entry.split == "train"]
    return Split(name or "all", kept, kept_keys, caches, device, left_out, training)
