"""N-gram counts of many sentences as flat arrays, shared by BLEU and CIDEr-D.

An n-gram is named by a 64-bit hash that is the same in every process, so that sets of sentences
counted apart, or on another day, can be compared without a common vocabulary.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from itertools import chain, count
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Integer = TypeVar("Integer", bound=np.integer[Any])
Integers = NDArray[np.integer[Any]]
Floats = NDArray[np.float64]
Hashes = NDArray[np.uint64]

LONGEST = 4
_BLOCK = 20_000  # sentences counted at once, which bounds the working memory
# Saved document frequencies and the paraphrase index depend on this and on `word_hashes`.
MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class WordHashes(dict[str, int]):
    def __missing__(self, word: str) -> int:
        digest = blake2b(word.encode(errors="surrogatepass"), digest_size=8).digest()
        self[word] = value = int.from_bytes(digest, "little")
        return value


def word_hashes(words: Iterable[str]) -> Hashes:
    return np.fromiter(map(WordHashes().__getitem__, words), np.uint64)


def numbered(sentences: Iterable[Sequence[str]]) -> tuple[list[str], Integers]:
    """The distinct words, and (all words,) each one's place among them."""
    numbers: dict[str, int] = defaultdict(count().__next__)
    words = np.fromiter(map(numbers.__getitem__, chain.from_iterable(sentences)), np.int64)
    return list(numbers), words


def lengths_of(items: Sequence[Sequence[object]]) -> Integers:
    return np.fromiter(map(len, items), np.int64, len(items))


def offsets_of(sizes: Integers) -> Integers:
    """Where each of several runs starts when they are laid end to end, and where the last ends."""
    return np.concatenate([[0], np.cumsum(sizes)])


def expand(offsets: Integers, runs: Integers) -> tuple[Integers, Integers]:
    """For each member of the given runs: its run's place in `runs`, and its own index."""
    starts = offsets[runs].astype(np.int64)
    sizes = offsets[runs + 1] - starts
    return np.repeat(np.arange(len(runs)), sizes), ranges(starts, sizes)


def ranges(starts: Integers, sizes: Integers) -> Integers:
    """`range(start, start + size)` for each start and size, end to end."""
    shifts: Integers = np.repeat(starts + sizes - np.cumsum(sizes), sizes)
    return shifts + np.arange(len(shifts))


def join(left: Integers, right: Integers) -> tuple[Integers, Integers]:
    """Every pair of indices at which the two arrays hold the same value."""
    left_order, right_order = np.argsort(left), np.argsort(right)
    left, right = left[left_order], right[right_order]
    starts = np.searchsorted(right, left)
    sizes = np.searchsorted(right, left, "right") - starts
    return np.repeat(left_order, sizes), right_order[ranges(starts, sizes)]


def find(table: Integers, values: Integers) -> tuple[Integers, Integers]:
    """The indices of those `values` that are in the sorted `table`, and their places there."""
    places = np.searchsorted(table, values)
    found = np.flatnonzero(table.take(places, mode="clip") == values) if len(table) else places[:0]
    return found, places[found]


def sorted_set(values: NDArray[Integer]) -> NDArray[Integer]:
    """The distinct values in order. Quickest where they come in sorted runs."""
    ordered = np.sort(values, kind="stable")
    return ordered[_edges(ordered)[:-1]]


def runs_of(values: Integers) -> tuple[Integers, Integers]:
    """Where each run of equal values starts, and its size."""
    edges = np.flatnonzero(_edges(values))
    return edges[:-1], edges[1:] - edges[:-1]


def _edges(values: Integers) -> NDArray[np.bool_]:
    """(values + 1,) whether a run starts or ends before each value, and after the last."""
    is_edge = np.ones(len(values) + 1, bool)
    np.not_equal(values[1:], values[:-1], out=is_edge[1:-1])
    return is_edge


@dataclass(frozen=True)
class Counts:
    """A sparse sentences x n-grams matrix for one n, its entries ordered by row and column."""

    hashes: Hashes  # (n-grams,) sorted
    offsets: Integers  # (sentences + 1,) into the entries
    ngrams: Integers  # (entries,) indices into `hashes`
    counts: Integers  # (entries,)

    def sentences(self) -> Integers:
        """(entries,) the row of each entry."""
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))


class Ngrams:
    """The counts of some sentences' 1- to 4-grams."""

    def __init__(self, sentences: Sequence[Sequence[str]]) -> None:
        self.lengths = lengths_of(sentences)
        firsts = range(0, max(1, len(sentences)), _BLOCK)
        blocks = [list(_counted(sentences[at : at + _BLOCK])) for at in firsts]
        # Popped, so that one order's memory serves the next.
        self.orders = [_merged([block.pop(0) for block in blocks]) for _ in range(LONGEST)]


def _counted(sentences: Sequence[Sequence[str]]) -> Iterable[Counts]:
    """For each n in turn."""
    lengths = lengths_of(sentences)
    sentence_of_word = np.repeat(np.arange(len(sentences)), lengths)
    vocabulary, numbers = numbered(sentences)
    table, columns = np.unique(word_hashes(vocabulary), return_inverse=True)
    columns = columns[numbers]
    hashes = words = table[columns]
    room = np.repeat(np.cumsum(lengths), lengths) - np.arange(len(words))
    for n in range(1, LONGEST + 1):
        starts = np.flatnonzero(room >= n)
        if n > 1:
            hashes = hashes[:-1] * MULTIPLIER + words[n - 1 :]
            table, columns = np.unique(hashes[starts], return_inverse=True)
        cells = np.sort(sentence_of_word[starts] << 32 | columns, kind="stable")  # nearly sorted
        firsts, counts = runs_of(cells)
        yield Counts(
            table,
            offsets_of(np.bincount(cells[firsts] >> 32, minlength=len(sentences))),
            cells[firsts].astype(np.int32),
            counts.astype(np.min_scalar_type(counts.max(initial=0))),
        )


def _merged(parts: Sequence[Counts]) -> Counts:
    if len(parts) == 1:
        return parts[0]
    table = sorted_set(np.concatenate([part.hashes for part in parts]))
    return Counts(
        table,
        offsets_of(np.concatenate([np.diff(part.offsets) for part in parts])),
        np.concatenate(
            [np.searchsorted(table, x.hashes).astype(np.int32)[x.ngrams] for x in parts]
        ),
        np.concatenate([part.counts for part in parts]),
    )


class ReferenceNgrams(Ngrams):
    """The same for pictures x references x tokens."""

    def __init__(self, references: Sequence[Sequence[Sequence[str]]]) -> None:
        super().__init__(list(chain.from_iterable(references)))
        self.picture_offsets = offsets_of(lengths_of(references))


@dataclass(frozen=True)
class Shared:
    """One row for each n-gram that a candidate and one of its references both have."""

    pairs: Integers
    candidate_entries: Integers
    reference_counts: Integers


class Overlap:
    """Every pair of a candidate and a reference of its picture, and the n-grams that they share."""

    def __init__(
        self, candidates: Sequence[Sequence[str]], pictures: Integers, references: ReferenceNgrams
    ) -> None:
        self.candidates = Ngrams(candidates)
        # Both (pairs,), ordered by candidate.
        self.pair_candidates, self.pair_references = expand(references.picture_offsets, pictures)
        self.reference_lengths = references.lengths[self.pair_references]
        self.orders = list(map(self._shared, self.candidates.orders, references.orders))

    def _shared(self, ours: Counts, theirs: Counts) -> Shared:
        # Both tables are sorted by hash, so renumbering our n-grams keeps our entries sorted.
        known, places = find(theirs.hashes, ours.hashes)
        renumbered = np.full(len(ours.hashes), -1)
        renumbered[known] = places
        columns = renumbered[ours.ngrams]
        entries = np.flatnonzero(columns >= 0)
        width = len(theirs.hashes)
        cells = (ours.sentences() * width + columns)[entries]

        pairs, their_entries = expand(theirs.offsets, self.pair_references)
        hits, places = find(
            cells, self.pair_candidates[pairs] * width + theirs.ngrams[their_entries]
        )
        return Shared(pairs[hits], entries[places], theirs.counts[their_entries[hits]])
