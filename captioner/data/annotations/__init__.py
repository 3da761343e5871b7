"""The one reader of caption files, for training, scoring and evaluation."""

from pathlib import Path

from captioner.data.annotations.entries import Entry, FormatError, gather, select_split
from captioner.data.annotations.json_formats import json_lines_rows, json_rows
from captioner.errors import CaptionerError

__all__ = ["Entry", "read_annotations", "select_split"]


def read_annotations(path: Path) -> list[Entry]:
    """One entry for each picture, in file order. A picture named twice has several captions."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        entries = gather((json_lines_rows if path.suffix.lower() == ".jsonl" else json_rows)(text))
    except OSError as error:
        raise CaptionerError(f"{path}: {error.strerror}") from error
    except (FormatError, UnicodeDecodeError) as error:
        raise CaptionerError(f"{path}: {error}") from error
    if not any(entry.captions for entry in entries):
        raise CaptionerError(f"{path}: there are no captions in it")
    return entries
