"""CIDEr's document frequencies: in how many pictures' references each n-gram occurs."""

from collections.abc import Callable
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from captioner.errors import CaptionerError
from captioner.files import AnyPath, write_atomically
from captioner.scoring.ngrams import (
    LONGEST,
    Floats,
    Hashes,
    Integers,
    ReferenceNgrams,
    find,
    sorted_set,
)

_FORMAT = {"format": "captioner document frequencies 1"}


@dataclass(frozen=True)
class DocumentFrequencies:
    """One sorted table of n-gram hashes, with their counts, for each n."""

    pictures: int
    hashes: tuple[Hashes, ...]
    counts: tuple[Integers, ...]

    @classmethod
    def of(cls, references: ReferenceNgrams) -> "DocumentFrequencies":
        sizes = np.diff(references.picture_offsets)
        hashes, counts = [], []
        for order in references.orders:
            entries = np.diff(order.offsets[references.picture_offsets])
            cells = sorted_set(np.repeat(np.arange(len(sizes)) << 32, entries) | order.ngrams)
            frequency = np.bincount(cells & 0xFFFFFFFF)
            common = np.flatnonzero(frequency > 1)  # seen once weighs the same as never seen
            hashes.append(order.hashes[common])
            counts.append(frequency[common].astype(np.int32))
        return cls(len(sizes), tuple(hashes), tuple(counts))

    @classmethod
    def load(cls, path: AnyPath) -> "DocumentFrequencies":
        from safetensors import SafetensorError, safe_open

        refusal = f"{path} is not a file of document frequencies, from --save-frequencies."
        try:
            with safe_open(Path(path), "numpy") as file:
                if file.metadata() != _FORMAT:
                    raise CaptionerError(refusal)
                return cls.of_arrays(file.get_tensor)
        except SafetensorError as error:
            raise CaptionerError(refusal) from error

    @classmethod
    def of_arrays(cls, array: Callable[[str], NDArray[Any]]) -> "DocumentFrequencies":
        hashes, counts = (
            tuple(array(f"{name}.{n}") for n in range(LONGEST)) for name in ("hashes", "counts")
        )
        return cls(int(array("pictures").sum()), hashes, counts)

    def save(self, path: AnyPath) -> None:
        """As a safetensors file."""
        from safetensors.numpy import save

        write_atomically(Path(path), save(self.arrays(), _FORMAT))

    def arrays(self) -> dict[str, NDArray[Any]]:
        arrays = {"pictures": np.array([self.pictures])}
        for n in range(LONGEST):
            arrays |= {f"hashes.{n}": self.hashes[n], f"counts.{n}": self.counts[n]}
        return arrays

    def as_if(self, pictures: int) -> "DocumentFrequencies":
        """The same shares among fewer pictures, so that only the common n-grams are left."""
        counts = [np.rint(x * (pictures / self.pictures)).astype(np.int32) for x in self.counts]
        hashes = tuple(x[count > 1] for x, count in zip(self.hashes, counts, strict=True))
        return DocumentFrequencies(pictures, hashes, tuple(x[x > 1] for x in counts))

    def fingerprint(self) -> str:
        """The count of pictures and a checksum, for signatures."""
        content = b"".join(array.tobytes() for array in (*self.hashes, *self.counts))
        return f"{self.pictures}-{sha256(content).hexdigest()[:8]}"

    def weights(self, order: int, hashes: Hashes) -> Floats:
        """The inverse document frequency of sorted, distinct n-grams of `order` + 1 words."""
        if len(hashes) < len(self.hashes[order]):  # both are sorted, so look up the fewer
            found, places = find(self.hashes[order], hashes)
        else:
            places, found = find(hashes, self.hashes[order])
        frequency = np.ones(len(hashes))
        frequency[found] = self.counts[order][places]
        return np.log(self.pictures / frequency)
