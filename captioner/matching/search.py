"""Finds the pictures that fit a sentence or a picture, and the sentences that fit a picture."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from captioner.arrays import Floats, largest
from captioner.cache import cache_key, source_key
from captioner.data.pictures import PictureError, PictureSource
from captioner.errors import CaptionerError, UsageError
from captioner.features.stream import Pixels, map_pictures
from captioner.files import AnyPath
from captioner.matching.engine import Engine, check_count
from captioner.matching.index import Index, Indexer

_SOURCES = ("models/matcher", "models/two_branch", "matching/index")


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

    def index(self, folder: AnyPath, exclude: Sequence[str] = ()) -> Index:
        """Encode whatever is new or changed in the folder, as every search does first."""
        if not Path(folder).is_dir():
            raise CaptionerError(f"{folder}: no such folder.")
        # A GPU's vectors serve with the CPU's, so that the size of an update never matters.
        key = cache_key(self._encoder("cpu").key, self.model.digest, source_key(*_SOURCES))
        indexer = Indexer(key, self.model.header.settings["joint"], self._embed)
        return indexer.index(Path(folder), exclude)

    def search(
        self, folder: AnyPath, query: PictureSource, top: int = 10, exclude: Sequence[str] = ()
    ) -> Found:
        """The best pictures for a sentence or, for a Path or an image, the others most like it."""
        check_count(top)
        [wanted] = self._read_query(query) if isinstance(query, str) else self._look(query).vectors
        index = self.index(folder, exclude)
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

    def _embed(self, files: Sequence[PictureSource]) -> Iterator[Floats | PictureError]:
        encoder = self._encoder(self._runtime.choose_device(len(files)))

        def vectors(pixels: Pixels) -> Floats:
            features = encoder.project(encoder.raw(pixels), self.model.projection)
            return self._runner.see(features).vectors[:, 0]

        return map_pictures(vectors, files, encoder.spec.size, encoder.device)


def _best(scores: Floats, count: int) -> list[tuple[int, float]]:
    values, rows = largest(scores, count) if len(scores) else (scores, np.empty(0, int))
    return sorted(zip(rows.tolist(), values.tolist(), strict=True), key=lambda x: (-x[1], x[0]))
