"""A picture's result, and what every place that it can be written to has in common."""

import json
import os
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal, Protocol

from captioner.captioning.options import CaptionOptions
from captioner.captioning.pipeline import Caption
from captioner.data.spreadsheet import protect
from captioner.terminal import printable

Existing = Literal["skip", "overwrite", "append", "prepend"]
Record = dict[str, Any]


@dataclass(frozen=True)
class Captioned:
    path: Path
    caption: Caption
    is_confident: bool = True  # False below the minimum confidence, where nothing is written

    def record(self, text_key: str = "text") -> Record:
        """What the structured outputs say about the picture, after its name."""

        def fields(caption: Caption) -> Record:
            return {text_key: caption.text, "confidence": round(caption.confidence, 4)}

        alternatives = [fields(caption) for caption in self.caption.alternatives]
        return fields(self.caption) | ({"alternatives": alternatives} if alternatives else {})

    def lines(self) -> str:
        """A line of "path<TAB>caption" for each of the n best."""
        name = printable(inert_name(str(self.path)))
        captions = (self.caption, *self.caption.alternatives)
        return "".join(f"{name}\t{printable(caption.text)}\n" for caption in captions)


class Destination(Protocol):
    """Both `wants` and `add` raise CaptionerError or OSError for a fault of that one picture."""

    def wants(self, picture: str) -> bool:
        """Whether the picture still needs a caption here. It is not decoded to find out."""

    def add(self, picture: str, result: Captioned) -> None: ...

    def finish(self, is_complete: bool) -> None:
        """Called at the end of a run, and also when it is interrupted."""


@dataclass(frozen=True)
class Settings:
    """All that decides a picture's caption."""

    model: list[str]  # identities
    precision: str
    options: CaptionOptions

    def as_json(self) -> str:
        return json.dumps({"model": self.model, "precision": self.precision} | asdict(self.options))


def combine(old: str, new: str, existing: Existing) -> str:
    """What takes the place of someone's text. A caption that is there is not added again."""
    if not old.strip() or existing == "overwrite":
        return new
    if existing == "skip" or re.search(rf"(?<!\w){re.escape(new)}(?!\w)", old):
        return old
    first, last = (old.strip(), new) if existing == "append" else (new, old.strip())
    return f"{first}{' ' if first[-1] in '.,;:!?' else ', '}{last}"


def stamp(path: str) -> str:
    """Changes when the file does. Empty if there is no file."""
    try:
        status = os.stat(path)  # noqa: PTH116 - a Path is slow to make
    except OSError:
        return ""
    return f"{status.st_size}:{status.st_mtime_ns}"


def inert_name(name: str) -> str:
    """A path that no spreadsheet takes for a formula, and that still leads to its file."""
    return name if protect(name) == name and name[0] not in "'\" " else f"./{name}"
