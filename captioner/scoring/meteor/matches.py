"""Every way in which words of a candidate may match words of a reference.

Related terms are found once for each pair of distinct terms, and only then placed in sentences.
"""

from dataclasses import dataclass

import numpy as np

from captioner.scoring.meteor.paraphrases import paraphrases
from captioner.scoring.meteor.sentences import Sentences
from captioner.scoring.ngrams import Integers, expand, join, offsets_of, ranges, sorted_set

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
    """Relates the terms of `candidates` to those of `references`."""

    def __init__(self, candidates: Sentences, references: Sentences) -> None:
        self._ours, self._theirs = ours, theirs = candidates, references
        modules = [
            *_word_relations(ours, theirs),
            _paraphrase_relations(theirs, ours)[::-1],
            _paraphrase_relations(ours, theirs),
        ]
        sources, targets = np.concatenate(modules, axis=1)
        # Within a module, relations are numbered by phrase length and then in the table's order.
        self._ranks = np.argsort(sources, kind="stable")
        self._offsets = offsets_of(np.bincount(sources, minlength=len(ours.term_phrases)))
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


def _word_relations(ours: Sentences, theirs: Sentences) -> list[tuple[Integers, Integers]]:
    """Our words and theirs that are equal, that share a stem, and that share a synset."""

    def different(a: Integers, b: Integers) -> tuple[Integers, Integers]:
        differ = ours.word_hashes[a] != theirs.word_hashes[b]
        return a[differ], b[differ]

    a, b = join(ours.synsets, theirs.synsets)
    synonyms = sorted_set(ours.synset_words[a] << 32 | theirs.synset_words[b])
    return [
        join(ours.word_hashes, theirs.word_hashes),
        different(*join(ours.stem_hashes, theirs.stem_hashes)),
        different(synonyms >> 32, synonyms & 0xFFFFFFFF),
    ]


def _paraphrase_relations(source: Sentences, target: Sentences) -> tuple[Integers, Integers]:
    """Terms of `source`, and the terms of `target` that the table gives for them."""
    table = paraphrases()
    source_terms, target_terms = (np.flatnonzero(x.term_phrases >= 0) for x in (source, target))
    term_after = np.zeros(len(table.hashes), np.int32)  # one more than the term, so 0 is none
    term_after[target.term_phrases[target_terms]] = target_terms + 1
    places, entries = expand(table.offsets, source.term_phrases[source_terms])
    terms = term_after[table.targets[entries]]
    found = np.flatnonzero(terms)
    return source_terms[places[found]], terms[found] - 1
