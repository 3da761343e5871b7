"""Every way in which words of a candidate may match words of a reference.

Related terms are found once for each pair of distinct terms, and only then placed in sentences.
"""

from dataclasses import dataclass

import numpy as np

from captioner.scoring.meteor.paraphrases import paraphrases
from captioner.scoring.meteor.sentences import Sentences
from captioner.scoring.ngrams import Integers, expand, join, offsets_of, ranges

EXACT, STEM, SYNONYM, PARAPHRASE_OF_REFERENCE, PARAPHRASE_OF_CANDIDATE = range(5)
_MODULE_WEIGHTS = np.array([5, 3, 4, 3, 3])  # in fifths
_SIEVE = 1 << 20


@dataclass(frozen=True)
class Matches:
    """(matches,) arrays, by pair and reference start, then in the order that settles ties."""

    pairs: Integers
    exact: np.typing.NDArray[np.bool_]
    candidate_starts: Integers
    candidate_lengths: Integers
    candidate_weights: Integers  # in twentieths
    reference_starts: Integers
    reference_lengths: Integers
    reference_weights: Integers


class WordMatcher:
    """Relates the terms of `candidates` to those of the reference sentences in `wanted`."""

    def __init__(self, candidates: Sentences, references: Sentences, wanted: Integers) -> None:
        self._ours, self._theirs = ours, theirs = candidates, references
        is_wanted = np.bincount(wanted, minlength=len(theirs.lengths)) > 0
        is_there = np.zeros(len(theirs.term_phrases), bool)
        is_there[theirs.terms[np.repeat(is_wanted, np.diff(theirs.occurrence_offsets))]] = True
        their_terms = np.flatnonzero(is_there)
        our_terms = np.arange(len(ours.term_phrases))
        modules = [
            *_word_relations(ours, theirs, their_terms[their_terms < len(theirs.word_hashes)]),
            _paraphrase_relations(theirs, their_terms, ours, our_terms)[::-1],
            _paraphrase_relations(ours, our_terms, theirs, their_terms),
        ]
        sources, targets = np.concatenate(modules, axis=1)
        # Within a module, relations are numbered by phrase length and then in the table's order.
        self._ranks = np.argsort(sources, kind="stable")
        self._offsets = offsets_of(np.bincount(sources, minlength=len(our_terms)))
        self._targets = targets[self._ranks].astype(np.int32)
        sizes = [len(module[0]) for module in modules]
        self._modules = np.repeat(np.arange(len(modules)), sizes)[self._ranks]

    def matches(self, candidates: Integers, owners: Integers, references: Integers) -> Matches:
        """For the pairs of sentences `candidates[owners[i]]` and `references[i]`."""
        ours, theirs = self._ours, self._theirs
        pairs, here, there, relations = self._occurring(candidates, owners, references)
        modules = self._modules[relations]
        sentences = zip(candidates[owners].tolist(), references.tolist(), strict=True)
        identical = np.array([ours.words[a] == theirs.words[b] for a, b in sentences])
        kept = np.flatnonzero((modules == EXACT) | ~identical[pairs])

        our_starts = ours.starts[here] - ours.word_offsets[candidates[owners]][pairs]
        their_starts = theirs.starts[there] - theirs.word_offsets[references][pairs]
        ranks, by_rank = self._ranks[relations], modules == PARAPHRASE_OF_REFERENCE
        span, count = int(ours.lengths[candidates].max()), len(self._ranks)
        slots = offsets_of(theirs.lengths[references])[pairs] + their_starts
        within = np.where(by_rank, ranks * span + our_starts, our_starts * count + ranks)
        keys = (slots * len(_MODULE_WEIGHTS) + modules) * (span * count) + within
        order = kept[np.argsort(keys[kept])]

        modules = modules[order]
        return Matches(
            pairs[order],
            modules == EXACT,
            our_starts[order],
            *_extent(ours, here[order], modules),
            their_starts[order],
            *_extent(theirs, there[order], modules),
        )

    def _occurring(
        self, candidates: Integers, owners: Integers, references: Integers
    ) -> tuple[Integers, Integers, Integers, Integers]:
        """Each match's pair, candidate occurrence, reference occurrence and relation."""
        ours, theirs = self._ours, self._theirs
        width = len(theirs.term_phrases) | 1
        pairs, there = expand(theirs.occurrence_offsets, references)
        present = owners[pairs] * width + theirs.terms[there]
        owner, here = expand(ours.occurrence_offsets, candidates)
        terms = ours.terms[here]
        sizes = self._offsets[terms + 1] - self._offsets[terms]
        relations = ranges(self._offsets[terms], sizes)
        sought = np.repeat(owner * width, sizes) + self._targets[relations]
        # Few related terms are in the references, and a sieve is far cheaper than a search.
        sieve = np.zeros(_SIEVE, bool)
        sieve[present & (_SIEVE - 1)] = True
        likely = np.flatnonzero(sieve[sought & (_SIEVE - 1)])
        hits, places = join(sought[likely], present)
        here = np.repeat(here, sizes)[likely[hits]]
        return pairs[places], here, there[places], relations[likely[hits]]


def _extent(side: Sentences, occurrences: Integers, modules: Integers) -> tuple[Integers, Integers]:
    starts, lengths = side.starts[occurrences], side.term_lengths[side.terms[occurrences]]
    weights = side.weight_before[starts + lengths] - side.weight_before[starts]
    return lengths, weights * _MODULE_WEIGHTS[modules]


def _word_relations(
    ours: Sentences, theirs: Sentences, words: Integers
) -> list[tuple[Integers, Integers]]:
    """Our words and theirs that are equal, that share a stem, and that share a synset."""

    def different(a: Integers, b: Integers) -> tuple[Integers, Integers]:
        differ = ours.word_hashes[a] != theirs.word_hashes[words[b]]
        return a[differ], words[b[differ]]

    a, b = join(ours.word_hashes, theirs.word_hashes[words])
    equal = a, words[b]
    stems = different(*join(ours.stem_hashes, theirs.stem_hashes[words]))
    our_words, _ = expand(ours.synset_offsets, np.arange(len(ours.word_hashes)))
    their_words, synsets = expand(theirs.synset_offsets, words)
    a, b = join(ours.synsets, theirs.synsets[synsets])
    cells = np.sort(our_words[a] * len(words) + their_words[b])
    synonyms = different(*np.divmod(cells[np.diff(cells, prepend=-1) > 0], max(1, len(words))))
    return [equal, stems, synonyms]


def _paraphrase_relations(
    source: Sentences, source_terms: Integers, target: Sentences, target_terms: Integers
) -> tuple[Integers, Integers]:
    """Terms of `source`, and the terms of `target` that the table gives for them."""
    table = paraphrases()
    source_terms = source_terms[source.term_phrases[source_terms] >= 0]
    target_terms = target_terms[target.term_phrases[target_terms] >= 0]
    term_after = np.zeros(len(table.hashes), np.int32)  # one more than the term, so 0 is none
    term_after[target.term_phrases[target_terms]] = target_terms + 1
    places, entries = expand(table.offsets, source.term_phrases[source_terms])
    terms = term_after[table.targets[entries]]
    found = np.flatnonzero(terms)
    return source_terms[places[found]], terms[found] - 1
