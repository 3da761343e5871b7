"""What `captioner search` does."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from captioner.data.folders import PICTURE_SUFFIXES
from captioner.errors import CaptionerError, UsageError
from captioner.matching.search import Searcher
from captioner.outputs import search_results
from captioner.outputs.search_results import Result


def search_files(
    place: Path, query: str, top: int, output: Path | None, exclude: Sequence[str], **options: Any
) -> tuple[list[Result], list[str]]:
    """The results, and a message for each unreadable picture. `place` may hold sentences."""
    wanted = Path(query) if Path(query).suffix.lower() in PICTURE_SUFFIXES else query
    if output:
        search_results.check_sheet(output)
    if place.is_dir():
        found = Searcher(**options).search(place, wanted, top, exclude)
        results, problems = search_results.of_pictures(found.matches), found.problems
    elif isinstance(wanted, Path):
        matches = Searcher(**options).sentences(wanted, _read_sentences(place), top)
        results, problems = search_results.of_sentences(matches, wanted), []
    else:
        raise UsageError(f"{place} is not a folder. To search sentences, QUERY is a picture.")
    if output:
        search_results.write_sheet(output, results, query)
    return results, problems


def _read_sentences(path: Path) -> list[str]:
    """One on each line."""
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise CaptionerError(f"{path} is neither a folder nor UTF-8 text with a sentence a line.")
    return text.splitlines()
