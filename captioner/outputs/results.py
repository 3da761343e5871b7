"""A picture's result, and its printing while a command is still making more."""

import json
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from captioner.captioning.pipeline import Caption
from captioner.data.spreadsheet import protect
from captioner.terminal import printable

Record = dict[str, Any]


@dataclass(frozen=True)
class Captioned:
    path: Path
    caption: Caption
    is_confident: bool = True  # False below the minimum confidence, where no text is written
    has_keywords: bool = False  # whether they were asked for, though there may be none

    def record(self) -> Record:
        """What the structured outputs say about the picture, after its name."""
        caption = self.caption
        text, keywords = (caption.text, caption.keywords) if self.is_confident else ("", ())
        shown = keywords if self.has_keywords or keywords else None
        return caption_record("text", text, shown, caption)

    def lines(self) -> str:
        """A line of "path<TAB>caption" for each of the n best; keywords are a third column."""
        name = printable(inert_name(str(self.path)))
        if not self.is_confident:
            return f"{name}\t\n"
        captions = (self.caption, *self.caption.alternatives)
        end = f"\t{printable(', '.join(self.caption.keywords))}" if self.has_keywords else ""
        return "".join(f"{name}\t{printable(caption.text)}{end}\n" for caption in captions)


def caption_record(
    text_key: str, text: str, keywords: tuple[str, ...] | None, caption: Caption | None
) -> Record:
    """The text and keywords that count, with what else the machine's caption has to say."""
    record: Record = {text_key: text}
    if caption:
        record["confidence"] = round(caption.confidence, 4)
        if caption.kind:
            record["kind"] = caption.kind
    if keywords is not None:
        record["keywords"] = list(keywords)
    if caption and not text:
        record["suggestion"] = caption.text
    if caption and caption.alternatives:
        record["alternatives"] = [
            {text_key: other.text, "confidence": round(other.confidence, 4)}
            for other in caption.alternatives
        ]
    return record


def inert_name(name: str) -> str:
    """A path that no spreadsheet takes for a formula, and that still leads to its file."""
    return name if protect(name) == name and name[0] not in "'\" " else f"./{name}"


class Printable(Protocol):
    @property
    def path(self) -> Path: ...

    def record(self) -> Record: ...

    def lines(self) -> str: ...


class ResultPrinter:
    """Prints results as they come: as lines, or as the items of one JSON list."""

    def __init__(self, echo: Callable[[bytes], object], *, as_json: bool) -> None:
        self._echo = echo
        self._as_json, self._has_begun = as_json, False

    def begin(self) -> None:
        if self._as_json and not self._has_begun:
            self._write("[")
        self._has_begun = True

    def show(self, result: Printable) -> None:
        comma = "," * self._has_begun
        self.begin()
        if self._as_json:
            record = {"file_name": str(result.path)} | result.record()
            self._write(f"{comma}\n{json.dumps(record)}")
        else:
            self._write(result.lines())

    def end(self) -> None:
        if self._as_json and self._has_begun:
            self._write("\n]\n")

    def _write(self, text: str) -> None:
        bars = sys.modules.get("tqdm")  # imported only if there may be a bar to step around
        if bars and sys.stdout.isatty():
            with bars.tqdm.external_write_mode():
                self._echo(os.fsencode(text))
        else:
            self._echo(os.fsencode(text))
