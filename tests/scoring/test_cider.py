import math
import random
from collections import Counter

import numpy as np
import pytest

from captioner.scoring.cider import Cider


def ngrams(tokens, n):
    return Counter(tuple(tokens[i : i + n]) for i in range(len(tokens) - n + 1))


def by_definition(candidate, picture, references):
    total = 0
    for n in range(1, 5):
        seen = Counter(g for each in references for g in {g for r in each for g in ngrams(r, n)})

        def vector(tokens, n=n, seen=seen):
            return {
                gram: count * math.log(len(references) / max(1, seen[gram]))
                for gram, count in ngrams(tokens, n).items()
            }

        ours = vector(candidate)
        for reference in references[picture]:
            theirs = vector(reference)
            dot = sum(min(weight, ours.get(gram, 0)) * weight for gram, weight in theirs.items())
            norms = math.hypot(*ours.values()) * math.hypot(*theirs.values())
            total += dot / (norms or 1) * math.exp(-((len(candidate) - len(reference)) ** 2) / 72)
    return 10 * total / 4 / len(references[picture])


def test_candidates_in_any_order_score_by_the_definition():
    rng = random.Random(0)
    words = ["a", "b", "c", "d", "e", "f", "<end>", "two words", ""]
    references = [
        [rng.choices(words, k=rng.randint(1, 9)) for _ in range(rng.randint(1, 4))]
        for _ in range(12)
    ]
    pictures = rng.choices(range(12), k=40)
    candidates = [rng.choices([*words, "unseen"], k=rng.randint(0, 9)) for _ in pictures]
    expected = [by_definition(c, p, references) for c, p in zip(candidates, pictures, strict=True)]
    assert max(expected) > 1
    np.testing.assert_allclose(Cider(references).score(candidates, pictures), expected, atol=1e-12)


def test_a_perfect_three_word_caption_has_no_four_gram():
    cider = Cider([[["a", "red", "bus"]], [["two", "cats"]]])
    assert cider.score([["a", "red", "bus"], []], [0, 0]) == pytest.approx([7.5, 0])
    assert cider.score([], []).shape == (0,)


def test_counts_beyond_a_byte_do_not_wrap():
    references = [[["a"] * 300], [["b"]]]
    candidate = ["a"] * 299
    expected = by_definition(candidate, 0, references)
    assert Cider(references).score([candidate], [0]) == pytest.approx([expected])
