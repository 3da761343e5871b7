"""Features computed once. The key is picture content, encoder, projection and precision."""

import hashlib
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from captioner.cache import cache_folder, cache_key
from captioner.data.listing import PictureFile
from captioner.data.model_file import Projection, tensor_digest
from captioner.data.pictures import PictureError
from captioner.features.store import VectorStore
from captioner.features.stream import map_batches, map_readable
from captioner.progress import progress
from captioner.runtime.encoder import EncoderRunner

_MIRRORED = b" mirrored"


def content_keys(files: Sequence[PictureFile]) -> list[bytes | PictureError]:
    """A digest of each file's bytes, which are read only if the file is new or has changed."""
    known = VectorStore(cache_folder("features") / "digests.sqlite")
    new: list[tuple[bytes, bytes]] = []
    keys: list[bytes | PictureError] = []
    for file in progress(files, label="Checking", unit="pictures"):
        try:
            on_disk = file if isinstance(file, Path) else Path(str(file.root.filename))
            status = on_disk.stat()
            stamp = f"{file}|{status.st_ino}|{status.st_size}|{status.st_mtime_ns}"
            stamp_key = f"{stamp}|{status.st_ctime_ns}".encode(errors="backslashreplace")
            key = known.get(stamp_key)
            if key is None:
                key = hashlib.sha256(file.read_bytes()).digest()[:16]
                new.append((stamp_key, key))
            keys.append(key)
        except (OSError, zipfile.BadZipFile) as error:
            keys.append(PictureError(file, str(error)))
        if len(new) == 4096:
            known.put(new)
            new = []
    known.put(new)
    return keys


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
        pairs = {mirrored(key) if mirror else key: file for key, file in pictures}
        missing = [(key, file) for key, file in pairs.items() if key not in self._store]
        if not missing:
            return {}
        self._encoder.load()

        def encode(pixels: list[NDArray[np.uint8]]) -> list[bytes]:
            raw = self._encoder.raw(picture[:, ::-1] if mirror else picture for picture in pixels)
            grid, pooled = self._encoder.project(raw, self._projection)
            rows = np.concatenate([pooled, grid.reshape(len(grid), -1)], 1).astype(np.float16)
            return [row.tobytes() for row in rows]

        def work(batch: Sequence[tuple[bytes, PictureFile]]) -> list[bytes | PictureError]:
            return map_readable(encode, [file for _, file in batch], self._encoder.spec.size)

        failed, unsaved = {}, []
        rows = map_batches(work, missing, self._encoder.device)
        counted = progress(rows, label="Encoding", unit="pictures", total=len(missing))
        try:
            for (key, _), row in zip(missing, counted, strict=True):
                if isinstance(row, PictureError):
                    failed[key] = row
                else:
                    if key == missing[0][0]:
                        self._store.require_room(len(row) * len(missing))
                    unsaved.append((key, row))
                if len(unsaved) == 256:
                    self._store.put(unsaved)
                    unsaved = []
        finally:
            self._store.put(unsaved)
        return failed

    def read(self, keys: Sequence[bytes]) -> tuple[NDArray[np.float16], NDArray[np.float16]]:
        """The grids [pictures, cells, channels] and pooled vectors [pictures, pooled channels]."""
        rows = self._store.vectors(keys)
        width, channels = len(self._projection.pooled_mean), self._projection.grid_basis.shape[1]
        return rows[:, width:].reshape(len(keys), -1, channels), rows[:, :width]
