"""CIDEr-D (Vedantam et al. 2015), for scores and for the self-critical reward."""

from collections.abc import Sequence

import numpy as np

from captioner.scoring.frequencies import DocumentFrequencies
from captioner.scoring.ngrams import LONGEST, Counts, Floats, Overlap, ReferenceNgrams

_SIGMA = 6.0


class Cider:
    """Prepares pictures x references x tokens once; a call then costs only what its size asks."""

    def __init__(
        self,
        references: Sequence[Sequence[Sequence[str]]] | ReferenceNgrams,
        frequencies: DocumentFrequencies | None = None,
    ) -> None:
        if not isinstance(references, ReferenceNgrams):
            references = ReferenceNgrams(references)
        self._references = references
        self.frequencies = frequencies or DocumentFrequencies.of(references)
        self._norms = [self._weigh(n, counts)[1] for n, counts in enumerate(references.orders)]

    def score(self, candidates: Sequence[Sequence[str]], pictures: Sequence[int]) -> Floats:
        """(candidates,) each candidate's score against the references of `pictures[i]`."""
        if len(candidates) != len(pictures):
            raise ValueError(f"{len(candidates)} candidates for {len(pictures)} pictures")
        return self.of_overlap(
            Overlap(candidates, np.asarray(pictures, np.int64), self._references)
        )

    def of_overlap(self, overlap: Overlap) -> Floats:
        """The same, from n-grams that are already matched."""
        owners = overlap.pair_candidates
        similarity = np.zeros(len(owners))
        for n, shared in enumerate(overlap.orders):
            ours = overlap.candidates.orders[n]
            weights, norms = self._weigh(n, ours)
            clipped = np.minimum(ours.counts[shared.candidate_entries], shared.reference_counts)
            products = weights[shared.candidate_entries] ** 2 * clipped * shared.reference_counts
            scale = norms[owners] * self._norms[n][overlap.pair_references]
            similarity += np.bincount(shared.pairs, products, len(owners)) / np.where(
                scale > 0, scale, 1
            )
        gap = overlap.candidates.lengths[owners] - overlap.reference_lengths
        similarity *= np.exp(-(gap**2) / (2 * _SIGMA**2))
        size = len(overlap.candidates.lengths)
        references = np.maximum(1, np.bincount(owners, minlength=size))
        return np.bincount(owners, similarity, size) / references * (10 / LONGEST)

    def _weigh(self, order: int, counts: Counts) -> tuple[Floats, Floats]:
        """Each entry's inverse document frequency, and each sentence's tf-idf norm."""
        weights = self.frequencies.weights(order, counts.hashes)[counts.ngrams]
        squares = weights * counts.counts
        squares *= squares
        return weights, np.sqrt(np.bincount(counts.sentences(), squares, len(counts.offsets) - 1))
