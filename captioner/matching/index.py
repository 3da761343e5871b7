"""A folder's pictures as vectors, kept in the cache and brought up to date on every use.

Each vector is stored under its picture's content as soon as it is made, so that a stop, a rename
or a copy costs no second encoding. Each folder also has a snapshot, which a query reads at once.
"""

# Over 100,000 files, os is several times as fast as pathlib.
# ruff: noqa: PTH116, PTH118

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

from captioner.arrays import Floats, Ints
from captioner.cache import cache_folder, cache_key, is_sound, store
from captioner.data.folders import scan_pictures
from captioner.data.listing import PictureFile
from captioner.data.pictures import PictureError
from captioner.features.cache import encode_files
from captioner.features.store import VectorStore

# Fixed point: as small as half precision, more exact for unit vectors, and far faster to convert.
_ONE = 32767
_BLOCK = 128  # rows converted at once, which then stay in the CPU's cache

Levels = NDArray[np.int16]
Embed = Callable[[Sequence[PictureFile]], Iterable[Floats | PictureError]]


@dataclass(frozen=True)
class Index:
    folder: Path  # as it was named
    names: list[str]  # of the pictures, from the folder
    levels: Levels  # [pictures, J]
    problems: list[str]  # one message for each picture or subfolder that cannot be read

    def scores(self, query: Floats) -> Floats:
        """Each picture's cosine with a unit vector [J]."""
        scores = np.empty(len(self.names), np.float32)
        for start in range(0, len(scores), _BLOCK):
            block = slice(start, start + _BLOCK)
            np.dot(self.levels[block].astype(np.float32), query, out=scores[block])
        return scores / np.float32(_ONE)


class Indexer:
    def __init__(self, key: str, width: int, embed: Embed) -> None:
        """`key` tells apart whatever changes the vectors."""
        self._key, self._width, self._embed = key, width, embed

    def index(self, folder: Path, exclude: Sequence[str] = ()) -> Index:
        root = os.path.join(os.path.realpath(folder), "")
        scan = scan_pictures([root], exclude=exclude)
        replace(scan, problems=[]).with_warnings()  # the problems are the caller's to report
        names, stamps = [path[len(root) :] for path in scan.pictures], _stamps(scan.pictures)
        snapshot = (
            cache_folder("search") / f"{cache_key(self._key, root, tuple(exclude))}.safetensors"
        )
        old_names, old_stamps, old_levels = self._read(snapshot)

        places = dict(zip(old_names, range(len(old_names)), strict=True))
        rows = np.array([places.get(name, -1) for name in names])
        is_known = rows >= 0
        is_known[is_known] = (old_stamps[rows[is_known]] == stamps[is_known]).all(1)
        changed = np.flatnonzero(~is_known).tolist()
        made = dict(zip(changed, self._vectors([folder / names[x] for x in changed]), strict=True))
        problems = scan.problems + [str(x) for x in made.values() if isinstance(x, PictureError)]
        fresh = {place: x for place, x in made.items() if not isinstance(x, PictureError)}
        if not fresh and is_known.sum() == len(old_names):
            return Index(folder, old_names, old_levels, problems)

        kept = np.flatnonzero(is_known)
        levels = np.empty((len(kept) + len(fresh), self._width), np.int16)
        old_levels.take(rows[kept], 0, levels[: len(kept)], "clip")
        levels[len(kept) :] = np.frombuffer(b"".join(fresh.values()), np.int16).reshape(
            -1, self._width
        )
        order = [*kept.tolist(), *fresh]
        names = [names[place] for place in order]
        joined = np.frombuffer(os.fsencode("\0".join(names)), np.uint8)
        parts: dict[str, Any] = {"names": joined, "stamps": stamps[order], "levels": levels}
        store(snapshot, lambda path: save_file(parts, path), Path.stat)
        return Index(folder, names, levels, problems)

    def _read(self, snapshot: Path) -> tuple[list[str], Ints, Levels]:
        if not is_sound(snapshot):
            return [], np.empty((0, 4), np.int64), np.empty((0, self._width), np.int16)
        parts: dict[str, Any] = load_file(snapshot)
        names = os.fsdecode(parts["names"].tobytes()).split("\0")[: len(parts["levels"])]
        return names, parts["stamps"], parts["levels"]

    def _vectors(self, files: Sequence[Path]) -> list[bytes | PictureError]:
        if not files:
            return []
        known = VectorStore(cache_folder("search") / f"{self._key}.sqlite")
        keys = encode_files(known, files, lambda new: map(_as_levels, self._embed(new)))
        return [known.vectors([x]).tobytes() if isinstance(x, bytes) else x for x in keys]


def _stamps(paths: Sequence[str]) -> Ints:
    """[files, 4]: what changes when a file does, even if a tool puts its date back."""
    numbers: list[int] = []
    for path in paths:
        try:
            status = os.stat(path)
            numbers += status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
        except OSError:  # the loader will say why
            numbers += -1, -1, -1, -1
    try:
        return np.array(numbers, np.int64).reshape(-1, 4)
    except OverflowError:  # some file systems have wider file numbers, or absurd dates
        return np.array([number % 2**63 for number in numbers]).reshape(-1, 4)


def _as_levels(vector: Floats | PictureError) -> bytes | PictureError:
    if isinstance(vector, PictureError):
        return vector
    return bytes(np.rint(vector.clip(-1, 1) * _ONE).astype(np.int16).data)
