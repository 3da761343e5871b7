"""Texts in a matching model's joint space. Shapes are named in models/matcher.py."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from captioner.arrays import Floats, Ints, chunks
from captioner.runtime.matcher import MOST_WORDS, MatcherRunner

ClipText = Callable[[Sequence[str]], Floats]  # to unit vectors [texts, X]

WORD = re.compile(r"\w+(?:[-'’]\w+)*")
_BATCH = 512


class Parts(NamedTuple):
    vectors: Floats  # [the parts of all texts, J]
    starts: Ints  # [texts + 1]: where each text's parts begin

    def of(self, text: int) -> Floats:
        return self.vectors[self.starts[text] : self.starts[text + 1]]


def phrase_prompt(phrase: str) -> str:
    return " ".join(phrase.lower().split())


def prompts(text: str, *, by_word: bool) -> list[str]:
    """What CLIP's text tower reads for each part of a text. There is always one."""
    if not by_word:
        return [text]
    return [f"a photo of {word.lower()}" for word in WORD.findall(text)[:MOST_WORDS] or [text]]


def embed_texts(runner: MatcherRunner, clip: ClipText, texts: Sequence[str]) -> Parts:
    parts = [prompts(text, by_word=runner.by_word) for text in texts]
    distinct, rows = numbered(parts)
    table, vectors = clip(distinct), []
    for numbers in map(padded, chunks(rows, _BATCH)):
        vectors.append(runner.read(table[numbers], numbers >= 0)[numbers >= 0])
    return Parts(np.concatenate(vectors), np.cumsum([0, *map(len, parts)]))


def numbered(lists: Sequence[Sequence[str]]) -> tuple[list[str], list[list[int]]]:
    """The distinct texts of all `lists`, and each list as places among them."""
    places: dict[str, int] = {}
    rows = [[places.setdefault(text, len(places)) for text in some] for some in lists]
    return list(places), rows


def padded(rows: Sequence[Sequence[int]]) -> Ints:
    """[rows, the longest], with -1 after the end of a shorter one."""
    numbers = np.full((len(rows), max(map(len, rows))), -1)
    for target, row in zip(numbers, rows, strict=True):
        target[: len(row)] = row
    return numbers


def pair_scores(regions: Floats, texts: Parts) -> Floats:
    """[P, texts] from regions [P, R, J]: each part's best dot product with a region, summed."""
    step = max(1, 2**24 // (regions.shape[1] * len(texts.vectors)))
    rows = []
    for some in np.split(regions, range(step, len(regions), step)):
        dots = (some.reshape(-1, some.shape[2]) @ texts.vectors.T).reshape(*some.shape[:2], -1)
        rows.append(np.add.reduceat(dots.max(1), texts.starts[:-1], axis=1))
    return np.concatenate(rows)
