"""METEOR's beam search for an alignment, run on many sentence pairs at once.

The search moves left to right over the references. Its oddities are METEOR's own, and each changes
scores: gains are rounded down, and a match's distance is charged to the paths that pass it over.
"""

import numpy as np

from captioner.scoring.meteor.matches import Matches
from captioner.scoring.ngrams import Integers, offsets_of, ranges, runs_of

_BEAM = 40
_NO_CHUNK = -1


class _Moves:
    """What a path may do at each slot: a reference position, or the end of a reference.

    A slot's moves are its matches and then, unless its match is forced, a skip. The very last move
    is that of a path which is still inside a phrase: it changes nothing.
    """

    def __init__(
        self, matches: Matches, candidate_lengths: Integers, reference_lengths: Integers
    ) -> None:
        self.first_slots, slots = _slots(matches, reference_lengths)
        words = offsets_of(candidate_lengths)[matches.pairs] + matches.candidate_starts
        forced = _alone(slots, matches.reference_lengths) & _alone(words, matches.candidate_lengths)
        skips = np.ones(self.first_slots[-1], np.int64)
        skips[slots[forced]] = 0
        self.sizes = np.bincount(slots, minlength=len(skips)) + skips
        self.offsets = offsets_of(self.sizes)
        self.stay = int(self.offsets[-1])
        places = np.arange(len(slots)) + offsets_of(skips)[slots]

        def spread(values: Integers, otherwise: int = 0) -> Integers:
            column = np.full((self.stay + 1, *values.shape[1:]), otherwise, values.dtype)
            column[places] = values
            return column

        ours, theirs = matches.candidate_lengths, matches.reference_lengths
        gaps = np.abs(matches.reference_starts - matches.candidate_starts)
        self.gains = spread(np.where(matches.exact, 2, ours // 2 + theirs // 2))
        self.own_distances, self.later_distances = spread(gaps * forced), spread(gaps * ~forced)
        self.starts = spread(matches.candidate_starts, _NO_CHUNK)
        self.ends = spread(matches.candidate_starts + ours, _NO_CHUNK)
        self.reaches = spread(slots + theirs)
        # A match's candidate words as bits, 64 to a lane. A phrase may spill into the next lane.
        ones = ((1 << ours) - 1).astype(np.uint64)
        shifts = (matches.candidate_starts % 64).astype(np.uint64)
        self.lanes = spread(matches.candidate_starts // 64)
        self.bits, self.spills = spread(ones << shifts), spread(ones >> 1 >> (63 - shifts))
        self.tallies = spread(
            np.column_stack([matches.candidate_weights, matches.reference_weights, ours + theirs])
        )


def align(matches: Matches, candidate_lengths: Integers, reference_lengths: Integers) -> Integers:
    """(pairs, 4): matched weight in the candidate and the reference, matched words, and chunks."""
    moves = _Moves(matches, candidate_lengths, reference_lengths)
    count = len(reference_lengths)
    # A path's cost orders it by pair, then by higher gain, then by fewer chunks.
    per_gain = int(reference_lengths.max()) + 1
    per_pair = per_gain * (2 * per_gain + int(candidate_lengths.max()))
    pairs = np.arange(count)
    costs: Integers = (pairs + 1) * per_pair - per_gain
    distances: Integers = np.zeros(count, np.int64)
    reaches: Integers = np.zeros(count, np.int64)
    ends = np.full(count, _NO_CHUNK)  # in the candidate, of the chunk that is open
    is_wide = candidate_lengths.max() > 64
    lanes = int(candidate_lengths.max()) // 64 + 2 if is_wide else 1
    used: Integers = np.zeros(count * lanes, np.uint64)  # (paths x lanes,) candidate words taken
    history = []
    chunks = np.zeros(count, np.int64)

    last_positions = np.diff(moves.first_slots) - 1
    for position in range(last_positions.max() + 1):
        slots = moves.first_slots[pairs] + position
        inside = reaches > slots
        sizes = np.where(inside, 1, moves.sizes[slots])
        taken = ranges(np.where(inside, moves.stay, moves.offsets[slots]), sizes)
        parents = np.repeat(np.arange(len(pairs)), sizes)
        cells = parents * lanes + moves.lanes[taken] if is_wide else parents
        clashes = used[cells] & moves.bits[taken]
        if is_wide:
            clashes |= used[1:][cells] & moves.spills[taken]
        free = np.flatnonzero(clashes == 0)
        parents, taken = parents[free], taken[free]

        passed = offsets_of(moves.later_distances[taken])
        eldest, _ = runs_of(parents)  # every path has a child
        distances = (distances - passed[eldest])[parents] + passed[:-1] + moves.own_distances[taken]
        ends, staying = ends[parents], taken == moves.stay
        closes = (ends != _NO_CHUNK) & (ends != moves.starts[taken]) & ~staying
        costs = costs[parents] - moves.gains[taken] * per_gain + closes

        # Sorting moves paths only within their pair, so `pairs` holds before and after it.
        order = np.argsort(costs * (distances.max() + 1) + distances, kind="stable")
        pairs = pairs[parents]
        firsts, widths = runs_of(pairs)
        over = last_positions[pairs[firsts]] == position
        winners, finished = order[firsts[over]], pairs[firsts[over]]
        chunks[finished] = costs[winners] % per_gain
        kept = order[ranges(firsts[~over], np.minimum(_BEAM, widths[~over]))]
        last_steps = parents[winners]

        pairs, parents, taken = pairs[kept], parents[kept], taken[kept]
        costs, distances, staying = costs[kept], distances[kept], staying[kept]
        ends = np.where(staying, ends[kept], moves.ends[taken])
        reaches = np.maximum(reaches[parents], moves.reaches[taken])
        if is_wide:
            used = used.reshape(-1, lanes).take(parents, 0).ravel()
            cells = np.arange(0, len(used), lanes) + moves.lanes[taken]
            used[cells] |= moves.bits[taken]
            used[cells + 1] |= moves.spills[taken]
        else:
            used = used[parents] | moves.bits[taken]
        history.append((parents, taken, finished, last_steps))

    tallies = np.zeros((count, 3), np.int64)
    pairs = paths = np.empty(0, np.int64)
    for parents, taken, finished, last_steps in reversed(history):
        tallies[pairs] += moves.tallies.take(taken[paths], 0)
        pairs, paths = np.append(pairs, finished), np.append(parents[paths], last_steps)
    return np.column_stack([tallies, chunks])


def _slots(matches: Matches, reference_lengths: Integers) -> tuple[Integers, Integers]:
    """(pairs + 1,) where each pair's slots start, and (matches,) the slot of each match.

    A run of positions that no match covers is one slot, since only its first changes a path.
    """
    firsts = offsets_of(reference_lengths + 1)
    starts = firsts[matches.pairs] + matches.reference_starts
    is_covered = np.zeros(firsts[-1], bool)
    is_covered[ranges(starts, matches.reference_lengths)] = True
    is_slot = is_covered | np.roll(is_covered, -1)  # the last of a run stands for it
    is_slot[firsts[1:] - 1] = True
    numbers = offsets_of(is_slot.view(np.int8))
    return numbers[firsts], numbers[starts]


def _alone(starts: Integers, lengths: Integers) -> np.typing.NDArray[np.bool_]:
    """Whether no other of these spans touches each."""
    covered = offsets_of(np.bincount(ranges(starts, lengths)))
    alone: np.typing.NDArray[np.bool_] = covered[starts + lengths] - covered[starts] == lengths
    return alone
