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
from captioner.scoring.ngrams import (
    MULTIPLIER,
    Hashes,
    Integers,
    WordHashes,
    find,
    offsets_of,
    sorted_set,
)

logger = logging.getLogger(__name__)

LONGEST_PHRASE = 7
_TABLE = "data/paraphrase-en.gz"
_ENTRIES_A_BLOCK = 50_000
_SIEVE_BITS = 25


@dataclass(frozen=True)
class Paraphrases:
    hashes: Hashes  # (phrases,) sorted; a phrase's number is its place here
    offsets: Integers  # (phrases + 1,) into `targets`
    targets: Integers  # the numbers of each phrase's paraphrases, in the table's order
    sieve: NDArray[np.uint8]  # a bit for each beginning of a hash: whether any phrase has it

    def find(self, hashes: Hashes) -> tuple[Integers, Integers]:
        """The indices of those `hashes` that are phrases, and their numbers, which rise."""
        beginnings = _beginnings(hashes)
        bits = self.sieve[beginnings >> 3] >> (beginnings.astype(np.uint8) & 7)
        likely = np.flatnonzero((bits & 1).view(bool))
        likely = likely[np.argsort(hashes[likely])]  # sorted values are found far sooner
        found, numbers = find(self.hashes, hashes[likely])
        return likely[found], numbers


def _beginnings(hashes: Hashes) -> Integers:
    return (hashes >> 64 - _SIEVE_BITS).view(np.int64)


def table_checksum() -> str:
    """The CRC-32 that gzip keeps of the table."""
    with data_file(_TABLE).open("rb") as file:
        file.seek(-8, 2)
        return file.read(4)[::-1].hex()


@cache
def paraphrases() -> Paraphrases:
    key = cache_key(table_checksum(), source_key("scoring/ngrams", "scoring/meteor/paraphrases"))
    packed = cached_index(data_file(_TABLE), f"paraphrases-{key}.npy")
    sizes = [2 * packed[0], packed[0] + 1, packed[1]]
    hashes, offsets, targets, sieve = np.split(packed[2:], np.cumsum(sizes))
    return Paraphrases(hashes.view(np.uint64), offsets, targets, sieve.view(np.uint8))


def cached_index(table: Path, name: str) -> NDArray[np.int32]:
    """The counts of phrases and of entries, then the arrays of `Paraphrases` end to end."""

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
    entries = bytearray()  # grows in place
    for block in _hashed_phrases(table):
        entries += block.data
    sides = np.frombuffer(entries, np.uint64).reshape(-1, 2).T
    hashes = sorted_set(np.concatenate([sorted_set(np.sort(side)) for side in sides]))
    sources, targets = (np.searchsorted(hashes, side).astype(np.int32) for side in sides)
    del entries, sides
    offsets = offsets_of(np.bincount(sources, minlength=len(hashes))).astype(np.int32)
    targets = targets[np.argsort(sources, kind="stable")]
    is_there = np.zeros(1 << _SIEVE_BITS, bool)
    is_there[_beginnings(hashes)] = True
    sieve = np.packbits(is_there, bitorder="little").view(np.int32)
    counts = np.array([len(hashes), len(targets)], np.int32)
    return np.concatenate([counts, hashes.view(np.int32), offsets, targets, sieve])


def _hashed_phrases(table: Path) -> Iterator[Hashes]:
    """In blocks. An entry is three lines: a probability, then a phrase and its paraphrase."""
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
            yield np.add.reduceat(words * powers[after], ends - sizes + 1)
            bar.update(raw.tell() - bar.n)
