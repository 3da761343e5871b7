"""Features computed once. The key is picture content, encoder, projection and precision."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from captioner.cache import cache_folder, cache_key
from captioner.data.listing import PictureFile
from captioner.data.model_file import Projection, tensor_digest
from captioner.data.pictures import PictureError
from captioner.features.store import VectorStore
from captioner.features.stream import Pixels, map_pictures
from captioner.progress import progress
from captioner.runtime.encoder import EncoderRunner

_MIRRORED = b" mirrored"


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


def encode_missing(
    store: VectorStore,
    pictures: Mapping[bytes, PictureFile],
    encode: Callable[[list[PictureFile]], Iterable[bytes | PictureError]],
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


def mirrored(key: bytes) -> bytes:
    """The key of the same picture flipped left to right."""
    return key + _MIRRORED


class FeatureCache:
    def __init__(self, encoder: EncoderRunner, projection: Projection) -> None:
        self._encoder, self._projection = encoder, projection
        name = cache_key(encoder.key, tensor_digest(projection._asdict()))
        self._store = VectorStore(cache_folder("features") / f"{name}.sqlite")

    def fill(
        self, pictures: Sequence[tuple[bytes, PictureFile]], *, mirror: bool = False
    ) -> dict[bytes, PictureError]:
        """Encode the (content key, file) pairs not here yet; return those that cannot be read."""
        encoder = self._encoder

        def rows(pixels: Pixels) -> list[bytes]:
            raw = encoder.raw(picture[:, ::-1] if mirror else picture for picture in pixels)
            grid, pooled = encoder.project(raw, self._projection)
            joined = np.concatenate([pooled, grid.reshape(len(grid), -1)], 1).astype(np.float16)
            return [row.tobytes() for row in joined]

        return encode_missing(
            self._store,
            {mirrored(key) if mirror else key: file for key, file in pictures},
            lambda files: map_pictures(rows, files, encoder.spec.size, encoder.device),
        )

    def read(self, keys: Sequence[bytes]) -> tuple[NDArray[np.float16], NDArray[np.float16]]:
        """The grids [pictures, cells, channels] and pooled vectors [pictures, pooled channels]."""
        rows = self._store.vectors(keys)
        width, channels = len(self._projection.pooled_mean), self._projection.grid_basis.shape[1]
        return rows[:, width:].reshape(len(keys), -1, channels), rows[:, :width]
