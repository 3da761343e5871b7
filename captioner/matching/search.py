"""Finds the pictures that fit a sentence or a picture, and the sentences that fit a picture."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from captioner.arrays import Floats, largest
from captioner.cache import cache_key
from captioner.data.folders import PICTURE_SUFFIXES
from captioner.data.pictures import PictureError, PictureSource
from captioner.errors import CaptionerError, UsageError
from captioner.features.stream import map_readable
from captioner.matching.engine import Engine, check_count
from captioner.matching.index import Index, Indexer
from captioner.runtime.options import choose_device

_INDEX_VERSION = "0.3.0"  # the last to change what an index holds; a large one is slow to rebuild


@dataclass(frozen=True)
class PictureMatch:
    picture: Path
    score: float  # a cosine


@dataclass(frozen=True)
class Found:
    matches: list[PictureMatch]  # best first
    problems: list[str]  # one message for each picture or subfolder that cannot be read


@dataclass(frozen=True)
class SentenceMatch:
    text: str
    score: float


class Searcher(Engine):
    """A model of pictures and sentences."""

    job = "search"

    def index(self, folder: str | os.PathLike[str]) -> Index:
        """Encode whatever is new or changed in the folder, as every search does first."""
        if not Path(folder).is_dir():
            raise CaptionerError(f"{folder}: no such folder.")
        key = cache_key(_INDEX_VERSION, self.model.digest, self._runtime.precision == "float32")
        width, device = self.model.header.settings["joint"], self._runtime.device
        indexer = Indexer(key, width, self._embed, lambda count: choose_device(device, count))
        return indexer.index(Path(folder))

    def search(
        self, folder: str | os.PathLike[str], query: str | PictureSource, top: int = 10
    ) -> Found:
        """The best pictures for a sentence or, for a Path or an image, the others most like it."""
        check_count(top)
        [wanted] = self._read_query(query) if isinstance(query, str) else self._look(query).vectors
        index = self.index(folder)
        matches = [
            PictureMatch(index.folder / index.names[row], score)
            for row, score in _best(index.scores(wanted), top + 1)
        ]
        if isinstance(query, Path):
            matches = [x for x in matches if x.picture.resolve() != query.resolve()]
        return Found(matches[:top], index.problems)

    def sentences(
        self, picture: PictureSource | str, sentences: Sequence[str], top: int = 10
    ) -> list[SentenceMatch]:
        """The distinct sentences that fit the picture best."""
        check_count(top)
        distinct = list(dict.fromkeys(filter(None, map(str.strip, sentences))))
        if not distinct:
            raise UsageError("There are no sentences to choose from.")
        [seen] = self._look(picture).vectors
        scores = self._read(distinct).vectors @ seen
        return [SentenceMatch(distinct[row], score) for row, score in _best(scores, top)]

    def _embed(self, files: Sequence[Path], device: str) -> list[Floats | PictureError]:
        return map_readable(
            lambda pixels: self._runner.see(self._features(pixels, device)).vectors[:, 0],
            files,
            self.model.header.encoder.size,
        )


def as_query(text: str) -> str | Path:
    """A command line's query: a picture if it ends as a picture file's name does, else words."""
    return Path(text) if Path(text).suffix.lower() in PICTURE_SUFFIXES else text


def read_sentences(path: Path) -> list[str]:
    """One on each line."""
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise CaptionerError(f"{path} is neither a folder nor UTF-8 text with a sentence a line.")
    return text.splitlines()


def _best(scores: Floats, count: int) -> list[tuple[int, float]]:
    values, rows = largest(scores, count) if len(scores) else (scores, np.empty(0, int))
    return sorted(zip(rows.tolist(), values.tolist(), strict=True), key=lambda x: (-x[1], x[0]))
