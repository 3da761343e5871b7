"""What a search found: as lines, as JSON, and as a contact sheet."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from captioner.matching.search import PictureMatch, SentenceMatch
from captioner.output_checks import check_replaceable, check_target
from captioner.outputs.gallery import Tile, check_gallery, write_gallery
from captioner.outputs.results import inert_name
from captioner.terminal import printable


@dataclass(frozen=True)
class Result:
    picture: Path
    sentence: str | None  # None where pictures were searched
    score: float

    def as_json(self) -> dict[str, Any]:
        found = {"text": self.sentence} if self.sentence else {"file_name": str(self.picture)}
        return {**found, "score": round(self.score, 4)}

    def as_line(self) -> bytes:
        """In bytes, so that a file's name comes out as it is, whatever its encoding."""
        found = printable(self.sentence or inert_name(str(self.picture)))
        return os.fsencode(f"{found}\t{self.score:.3f}\n")


def of_pictures(matches: Sequence[PictureMatch]) -> list[Result]:
    return [Result(match.picture, None, match.score) for match in matches]


def of_sentences(matches: Sequence[SentenceMatch], picture: Path) -> list[Result]:
    return [Result(picture, match.text, match.score) for match in matches]


def check_sheet(target: Path) -> None:
    check_target(target, (".html", ".htm"))
    check_gallery(target)
    # A gallery of captions is sorted by confidence instead.
    check_replaceable(target, "the result of a search", '<option value="1">Lowest score first')


def write_sheet(target: Path, results: Sequence[Result], query: str) -> None:
    tiles = (
        Tile(result.picture, result.sentence or f"{rank}.", result.score)
        for rank, result in enumerate(results, 1)
    )
    write_gallery(target, tiles, len(results), title=query, score_name="score")
