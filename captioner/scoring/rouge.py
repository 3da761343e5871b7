"""ROUGE-L (Lin 2004), with precision and recall each taken from its own best reference."""

from collections.abc import Sequence

_BETA = 1.2


def rouge_l(candidate: Sequence[str], references: Sequence[Sequence[str]]) -> float:
    places: dict[str, int] = {}
    for position, word in enumerate(candidate):
        places[word] = places.get(word, 0) | 1 << position
    everywhere = (1 << len(candidate)) - 1
    longest, recall = 0, 0.0
    for reference in references:
        # Hyyrö's bit-parallel longest common subsequence: each zero bit is one word of it.
        row = everywhere
        for word in reference:
            if word in places:
                matched = row & places[word]
                row = (row + matched) | (row - matched)
        if common := len(candidate) - (row & everywhere).bit_count():
            longest, recall = max(longest, common), max(recall, common / len(reference))
    if not longest:
        return 0.0
    precision = longest / len(candidate)
    return (1 + _BETA**2) * precision * recall / (recall + _BETA**2 * precision)
