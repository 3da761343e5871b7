"""Features computed once. The key is picture content, encoder, projection and precision."""

import hashlib
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from captioner.arrays import Floats
from captioner.cache import cache_folder, cache_key
from captioner.data.datasets import Item
from captioner.data.listing import PictureFile
from captioner.data.model_file import Projection, tensor_digest
from captioner.data.pictures import PictureError
from captioner.features.store import VectorStore
from captioner.features.stream import Pixels, map_pictures
from captioner.progress import progress
from captioner.runtime.encoder import EncoderRunner

_MOST_SAMPLED = 12_000

Encode = Callable[[list[PictureFile]], Iterable[bytes | PictureError]]


def content_keys(files: Sequence[PictureFile]) -> list[bytes | PictureError]:
    """A digest of each file's bytes, which are read only if the file is new or has changed."""
    known = VectorStore(cache_folder("features") / f"digests-{cache_key('sha256')}.sqlite")
    keys: list[bytes | PictureError] = []

    def new_digests() -> Iterator[tuple[bytes, bytes]]:
        for file in progress(files, label="Checking", unit="pictures"):
            try:
                on_disk = file if isinstance(file, Path) else file.archive.path
                status = on_disk.stat()
                stamp = f"{file}|{status.st_ino}|{status.st_size}|{status.st_mtime_ns}"
                stamp_key = f"{stamp}|{status.st_ctime_ns}".encode(errors="backslashreplace")
                if (key := known.get(stamp_key)) is None:
                    yield stamp_key, (key := hashlib.sha256(file.read_bytes()).digest()[:16])
                keys.append(key)
            except OSError as error:
                keys.append(PictureError(file, str(error)))

    known.put(new_digests())
    return keys


def _encode_missing(
    store: VectorStore, pictures: Mapping[bytes, PictureFile], encode: Encode
) -> dict[bytes, PictureError]:
    """Store a vector under each content key that lacks one. Returns the unreadable pictures."""
    missing = [key for key in pictures if store.get(key) is None]
    failed = {}

    def made() -> Iterator[tuple[bytes, bytes]]:
        rows = encode([pictures[key] for key in missing])
        counted = progress(rows, label="Encoding", unit="pictures", total=len(missing))
        for key, row in zip(missing, counted, strict=True):
            if isinstance(row, PictureError):
                failed[key] = row
                continue
            if key == missing[0]:
                store.require_room(len(row) * len(missing))
            yield key, row

    if missing:
        store.put(made())
    return failed


def encode_files(
    store: VectorStore, files: Sequence[PictureFile], encode: Encode
) -> list[bytes | PictureError]:
    """Each file's key, under which `store` then has its vector, or why it cannot be read."""
    pairs = list(zip(content_keys(files), files, strict=True))
    failed = _encode_missing(store, {k: file for k, file in pairs if isinstance(k, bytes)}, encode)
    # A failure may be under the name of a copy.
    return [PictureError(file, failed[k].cause) if k in failed else k for k, file in pairs]


def mirrored(key: bytes) -> bytes:
    """The key of the same picture flipped left to right."""
    return key + b" mirrored"


class FeatureCache:
    def __init__(self, encoder: EncoderRunner, projection: Projection) -> None:
        self.encoder, self._projection = encoder, projection
        name = cache_key(encoder.key, tensor_digest(projection._asdict()))
        self._store = VectorStore(cache_folder("features") / f"{name}.sqlite")

    def fill(self, items: Sequence[Item], *, mirror: bool = False) -> dict[bytes, PictureError]:
        """Encode the pictures that are not here yet; return those that cannot be read."""
        pictures = {mirrored(x.key) if mirror else x.key: x.picture for x in items if x.picture}
        return _encode_missing(self._store, pictures, partial(self._encode, mirror=mirror))

    def read(self, keys: Sequence[bytes]) -> tuple[NDArray[np.float16], NDArray[np.float16]]:
        """The grids [pictures, cells, channels] and pooled vectors [pictures, pooled channels]."""
        rows = self._store.vectors(keys)
        width, channels = len(self._projection.pooled_mean), self._projection.grid_basis.shape[1]
        return rows[:, width:].reshape(len(keys), -1, channels), rows[:, :width]

    def pooled(self, items: Sequence[Item]) -> Floats:
        """[pictures, G], read one by one so that their grids are never all in memory."""
        return np.concatenate([self.read([x.key])[1].astype(np.float32) for x in items])

    def sample_pooled(self, items: Sequence[Item]) -> Floats:
        """The same, of evenly spaced `items` if there are many."""
        return self.pooled(items[:: math.ceil(len(items) / _MOST_SAMPLED)])

    def unit_vectors(self, files: Sequence[PictureFile]) -> list[Floats | PictureError]:
        """Each one's pooled vector [G] as the encoder gave it, or why it cannot be read."""
        gain, mean = self._projection.gain, self._projection.pooled_mean
        return [
            np.asarray(self.read([key])[1][0] / gain + mean) if isinstance(key, bytes) else key
            for key in encode_files(self._store, files, self._encode)
        ]

    def readable(self, files: Sequence[PictureFile]) -> list[Floats]:
        """The same, where a picture that cannot be read is an error."""
        vectors = []
        for vector in self.unit_vectors(files):
            if isinstance(vector, PictureError):
                raise vector
            vectors.append(vector)
        return vectors

    def _encode(
        self, files: list[PictureFile], *, mirror: bool = False
    ) -> Iterator[bytes | PictureError]:
        def rows(pixels: Pixels) -> list[bytes]:
            raw = self.encoder.raw(picture[:, ::-1] if mirror else picture for picture in pixels)
            grid, pooled = self.encoder.project(raw, self._projection)
            joined = np.concatenate([pooled, grid.reshape(len(grid), -1)], 1).astype(np.float16)
            return [row.tobytes() for row in joined]

        return map_pictures(rows, files, self.encoder.spec.size, self.encoder.device)
