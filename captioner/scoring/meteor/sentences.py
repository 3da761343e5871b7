"""One side of METEOR's comparison, with every word and known phrase numbered as a term."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain

import numpy as np

from captioner.scoring.meteor.lexicon import lexicon
from captioner.scoring.meteor.normalise import normalise
from captioner.scoring.meteor.paraphrases import LONGEST_PHRASE, paraphrases
from captioner.scoring.meteor.stemmer import stem
from captioner.scoring.ngrams import (
    MULTIPLIER,
    Integers,
    lengths_of,
    numbered,
    offsets_of,
    runs_of,
    word_hashes,
)

# In quarters: delta is 0.75.
_CONTENT_WEIGHT, _FUNCTION_WEIGHT = 3, 1


@lru_cache(maxsize=1 << 18)
def _stem_and_synsets(word: str) -> tuple[str, list[int]]:
    return stem(word), list(map(int, lexicon().synsets(word)))


class Sentences:
    """Terms are numbered in order of length, so the first `len(word_hashes)` are single words."""

    def __init__(self, tokens: Sequence[Sequence[str]]) -> None:
        source = lexicon()
        self.words = [normalise(sentence, source.prefixes) for sentence in tokens]
        self.lengths = lengths_of(self.words)
        self.word_offsets = offsets_of(self.lengths)
        distinct, words = numbered(self.words)

        described = list(map(_stem_and_synsets, distinct))
        stems, synsets = [x[0] for x in described], [x[1] for x in described]
        self.word_hashes, self.stem_hashes = word_hashes(distinct), word_hashes(stems)
        self.synset_words = np.repeat(np.arange(len(synsets)), lengths_of(synsets))
        self.synsets = np.fromiter(chain.from_iterable(synsets), np.int64)
        function = np.array([word in source.function_words for word in distinct], bool)
        # (all words + 1,) the weight of all words before each.
        self.weight_before = offsets_of(
            np.where(function, _FUNCTION_WEIGHT, _CONTENT_WEIGHT)[words]
        )
        self.weights = np.diff(self.weight_before[self.word_offsets])

        found, places = paraphrases().find(self.word_hashes)
        singles = np.full(len(distinct), -1)
        singles[found] = places
        phrases: list[Integers] = [singles]
        term_at = np.full((len(words), LONGEST_PHRASE), -1, np.int32)  # by start and length
        term_at[:, 0] = words
        hashes = single = self.word_hashes[words]
        room = np.repeat(self.word_offsets[1:], self.lengths) - np.arange(len(words))
        for extra in range(1, LONGEST_PHRASE):
            hashes = hashes[:-1] * MULTIPLIER + single[extra:]
            starts = np.flatnonzero(room > extra)
            found, places = paraphrases().find(hashes[starts])
            firsts, sizes = runs_of(places)
            terms = sum(map(len, phrases)) + np.arange(len(firsts))
            term_at[starts[found], extra] = np.repeat(terms, sizes)
            phrases.append(places[firsts])

        # (terms,) the number in the paraphrase table, or -1, and the count of words.
        self.term_phrases = np.concatenate(phrases)
        self.term_lengths = np.repeat(np.arange(LONGEST_PHRASE) + 1, list(map(len, phrases)))
        # (occurrences,) each occurrence's start among all words and its term, by sentence.
        cells = np.flatnonzero(term_at >= 0)
        self.starts, self.terms = cells // LONGEST_PHRASE, term_at.take(cells)
        self.occurrence_offsets = np.searchsorted(self.starts, self.word_offsets)
