"""A data set's usable examples, as both training and evaluation take them."""

import hashlib
import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from captioner.data.annotations import Entry, read_annotations
from captioner.data.datasets import Item, load_dataset
from captioner.data.pictures import PictureError
from captioner.data.tokenizer import tokenize
from captioner.features.cache import content_keys

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DataSource:
    """A data set, as `load_dataset` takes it."""

    data: str | Path
    images: Path | None = None
    data_folder: Path | None = None
    mirror: str | None = None
    caption_key: str | None = None
    image_key: str | None = None
    exclude: str | Sequence[str] = ()

    def entries(self) -> list[Entry]:
        """Its captions, whether or not its pictures are here."""
        if self.data != "coco":
            return read_annotations(
                self.data,
                caption_key=self.caption_key,
                image_key=self.image_key,
                exclude=self.exclude,
            )
        from captioner.data import coco

        return coco.karpathy_entries(coco.Store(self.data_folder, self.mirror), self.images)

    def examples(
        self, limit: int | None, split: str | None = None, entries: list[Entry] | None = None
    ) -> list[Item]:
        return load_dataset(**vars(self), limit=limit, split=split, entries=entries)


def usable_items(examples: Sequence[Item]) -> list[Item]:
    """Names and leaves out those whose file cannot be opened, or whose captions have no words."""
    keys = iter(content_keys([x.picture for x in examples if x.picture is not None]))
    items = []
    for x in examples:
        captions = tuple(filter(tokenize, x.captions))
        if x.picture is None:
            key: bytes | PictureError = hashlib.sha256(ascii(captions).encode()).digest()[:16]
        else:
            key = next(keys)
        if isinstance(key, PictureError):
            log.warning("Left out %s", key)
        elif not captions:
            log.warning("Left out %s: its captions have no words", x.name)
        else:
            items.append(replace(x, captions=captions, key=key))
    return items


def without_unreadable(items: Iterable[Item], failed: Mapping[bytes, PictureError]) -> list[Item]:
    """Names and leaves out those whose picture the encoder has `failed` to read."""
    kept = []
    for item in items:
        if item.key in failed:
            log.warning("Left out %s", PictureError(item.picture or "", failed[item.key].cause))
        else:
            kept.append(item)
    return kept


def with_pictures(items: Iterable[Item]) -> list[Item]:
    return [item for item in items if item.picture is not None]
