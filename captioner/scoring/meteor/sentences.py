"""One side of METEOR's comparison, with every word and known phrase numbered as a term."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from captioner.scoring.meteor.lexicon import lexicon
from captioner.scoring.meteor.normalise import normalise
from captioner.scoring.meteor.paraphrases import LONGEST_PHRASE, paraphrases
from captioner.scoring.meteor.stemmer import stem
from captioner.scoring.ngrams import (
    MULTIPLIER,
    Integers,
    find,
    lengths_of,
    offsets_of,
    word_hashes,
)

# In quarters: delta is 0.75.
_CONTENT_WEIGHT, _FUNCTION_WEIGHT = 3, 1
_BLOCK = 20_000  # sentences whose phrases are looked up at once


class WordTable:
    """What is known of each word, worked out once for references and candidates alike."""

    def __init__(self) -> None:
        self._words: dict[str, tuple[str, list[int]]] = {}

    def describe(self, words: Sequence[str]) -> tuple[list[str], list[list[int]]]:
        """The stem and the synsets of each word."""
        known, source = self._words, lexicon()
        for word in words:
            if word not in known:
                known[word] = stem(word), list(map(int, source.synsets(word)))
        return [known[word][0] for word in words], [known[word][1] for word in words]


class Sentences:
    """Terms are numbered in order of length, so the first `len(word_hashes)` are single words."""

    def __init__(self, tokens: Sequence[Sequence[str]], vocabulary: WordTable) -> None:
        source = lexicon()
        self.words = [normalise(sentence, source.prefixes) for sentence in tokens]
        self.lengths = lengths_of(self.words)
        self.word_offsets = offsets_of(self.lengths)
        distinct = dict.fromkeys(chain.from_iterable(self.words))
        numbers = {word: number for number, word in enumerate(distinct)}
        words = np.fromiter(map(numbers.__getitem__, chain.from_iterable(self.words)), np.int32)

        stems, synsets = vocabulary.describe(list(numbers))
        self.word_hashes, self.stem_hashes = word_hashes(numbers), word_hashes(stems)
        self.synset_offsets = offsets_of(lengths_of(synsets))
        self.synsets = np.fromiter(chain.from_iterable(synsets), np.int64)
        function = np.array([word in source.function_words for word in numbers], bool)
        # (all words + 1,) the weight of all words before each.
        self.weight_before = offsets_of(
            np.where(function, _FUNCTION_WEIGHT, _CONTENT_WEIGHT).astype(np.int8)[words]
        ).astype(np.int32)
        self.weights = np.diff(self.weight_before[self.word_offsets])

        found, places = find(paraphrases().hashes, self.word_hashes)
        singles = np.full(len(numbers), -1)
        singles[found] = places
        phrases, starts, terms = [singles], [np.arange(len(words), dtype=np.int32)], [words]
        firsts = range(0, max(1, len(tokens)), _BLOCK)
        for blocks in zip(*(self._phrases(words, first) for first in firsts), strict=True):
            where, which = map(np.concatenate, zip(*blocks, strict=True))
            known, inverse = np.unique(which, return_inverse=True)
            starts.append(where)
            terms.append((inverse + sum(map(len, phrases))).astype(np.int32))
            phrases.append(known)

        # (terms,) the number in the paraphrase table, or -1, and the count of words.
        self.term_phrases = np.concatenate(phrases)
        self.term_lengths = np.repeat(np.arange(LONGEST_PHRASE) + 1, list(map(len, phrases)))
        # (occurrences,) each occurrence's term and its start among all words, by sentence.
        self.starts = np.concatenate(starts)
        self.terms = np.concatenate(terms)[np.argsort(self.starts, kind="stable")]
        self.starts.sort(kind="stable")
        self.occurrence_offsets = np.searchsorted(self.starts, self.word_offsets.astype(np.int32))

    def _phrases(self, words: Integers, first: int) -> list[tuple[Integers, Integers]]:
        """For each length from 2: where a block's known phrases start, and their numbers."""
        offsets = self.word_offsets[first : first + _BLOCK + 1]
        hashes = single = self.word_hashes[words[offsets[0] : offsets[-1]]]
        room = np.repeat(offsets[1:], np.diff(offsets)) - np.arange(offsets[0], offsets[-1])
        by_length = []
        for extra in range(1, LONGEST_PHRASE):
            hashes = hashes[:-1] * MULTIPLIER + single[extra:]
            starts = np.flatnonzero(room > extra)
            starts = starts[np.argsort(hashes[starts])]  # sorted values are found far sooner
            found, places = find(paraphrases().hashes, hashes[starts])
            by_length.append(((starts[found] + offsets[0]).astype(np.int32), places))
        return by_length
