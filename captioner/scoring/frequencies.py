"""CIDEr's document frequencies: in how many pictures' references each n-gram occurs."""

from dataclasses import dataclass

import numpy as np

from captioner.scoring.ngrams import Floats, Hashes, Integers, ReferenceNgrams, find


@dataclass(frozen=True)
class DocumentFrequencies:
    """One sorted table of n-gram hashes, with their counts, for each n."""

    pictures: int
    hashes: tuple[Hashes, ...]
    counts: tuple[Integers, ...]

    @classmethod
    def of(cls, references: ReferenceNgrams) -> "DocumentFrequencies":
        sizes = np.diff(references.picture_offsets)
        picture_of_sentence = np.repeat(np.arange(len(sizes)), sizes)
        hashes, counts = [], []
        for order in references.orders:
            width = max(1, len(order.hashes))
            cells = np.sort(picture_of_sentence[order.sentences()] * width + order.ngrams)
            frequency = np.bincount(cells[np.diff(cells, prepend=-1) > 0] % width)
            common = np.flatnonzero(frequency > 1)  # seen once weighs the same as never seen
            hashes.append(order.hashes[common])
            counts.append(frequency[common].astype(np.int32))
        return cls(len(sizes), tuple(hashes), tuple(counts))

    def weights(self, order: int, hashes: Hashes) -> Floats:
        """The inverse document frequency of n-grams of `order` + 1 words."""
        found, places = find(self.hashes[order], hashes)
        frequency = np.ones(len(hashes))
        frequency[found] = self.counts[order][places]
        return np.log(self.pictures / frequency)
