"""METEOR's table of five million paraphrases, as an index that is built once and then mapped."""

import gzip
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from captioner.cache import CacheError, cache_folder, cache_key, cached, source_key
from captioner.scoring.meteor.lexicon import data_file
from captioner.scoring.ngrams import MULTIPLIER, Hashes, Integers, WordHashes, offsets_of

logger = logging.getLogger(__name__)

LONGEST_PHRASE = 7
_TABLE = "data/paraphrase-en.gz"
_ENTRIES_A_BLOCK = 50_000


@dataclass(frozen=True)
class Paraphrases:
    hashes: Hashes  # (phrases,) sorted; a phrase's number is its place here
    offsets: Integers  # (phrases + 1,) into `targets`
    targets: Integers  # the numbers of each phrase's paraphrases, in the table's order


def table_checksum() -> str:
    """The CRC-32 that gzip keeps of the table."""
    with data_file(_TABLE).open("rb") as file:
        file.seek(-8, 2)
        return file.read(4)[::-1].hex()


@cache
def paraphrases() -> Paraphrases:
    key = cache_key(table_checksum(), source_key("scoring/ngrams", "scoring/meteor/paraphrases"))
    packed = cached_index(data_file(_TABLE), f"paraphrases-{key}.npy")
    hashes, offsets, targets = np.split(packed[2:], [2 * packed[0], 3 * packed[0] + 1])
    return Paraphrases(hashes.view(np.uint64), offsets, targets)


def cached_index(table: Path, name: str) -> NDArray[np.int32]:
    """The count of phrases, a zero, then the arrays of `Paraphrases` end to end."""

    def write(path: Path) -> None:
        with path.open("wb") as file:
            np.save(file, _index(table))

    try:
        entry = cache_folder("meteor") / name
        return np.asarray(cached(entry, write, lambda path: np.load(path, mmap_mode="r")))
    except CacheError as error:
        logger.warning("%s", error)
        return _index(table)


def _index(table: Path) -> NDArray[np.int32]:
    logger.info("Indexing METEOR's paraphrases for later runs.")
    sources, targets = map(np.asarray, np.concatenate(list(_hashed_entries(table)), axis=1))
    hashes = np.concatenate([sources, targets])
    hashes.sort()
    hashes = hashes[np.append(True, hashes[1:] != hashes[:-1])]
    numbers = np.searchsorted(hashes, sources).astype(np.int32)
    offsets = offsets_of(np.bincount(numbers, minlength=len(hashes))).astype(np.int32)
    targets = np.searchsorted(hashes, targets).astype(np.int32)[np.argsort(numbers, kind="stable")]
    return np.concatenate(
        [np.array([len(hashes), 0], np.int32), hashes.view(np.int32), offsets, targets]
    )


def _hashed_entries(table: Path) -> Iterator[Hashes]:
    """(2, entries) blocks. An entry is three lines: a probability, a phrase and its paraphrase."""
    from tqdm import tqdm

    from captioner.progress import progress

    known = WordHashes({"\n": 0})
    powers = MULTIPLIER ** np.arange(64, dtype=np.uint64)
    bar: tqdm[None] = progress(label="Paraphrases", unit="B", total=table.stat().st_size)
    with (
        table.open("rb") as raw,
        gzip.open(raw, "rt", encoding="utf-8", newline="\n") as file,
        bar,
    ):
        while lines := list(islice(file, 3 * _ENTRIES_A_BLOCK)):
            del lines[::3]
            text = "".join(lines).replace("\n", " \n ")
            words = np.fromiter(map(known.__getitem__, text.split(" ")[:-1]), np.uint64)
            ends = np.flatnonzero(words == 0)
            sizes = np.diff(ends, prepend=-1)
            after = np.repeat(ends, sizes) - np.arange(len(words)) - 1
            yield np.add.reduceat(words * powers[after], ends - sizes + 1).reshape(-1, 2).T
            bar.update(raw.tell() - bar.n)
