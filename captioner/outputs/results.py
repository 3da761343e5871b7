"""A picture's result, as it is printed."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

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

    def record(self, text_key: str = "text") -> Record:
        """What the structured outputs say about the picture, after its name."""
        caption = self.caption
        text, keywords = (caption.text, caption.keywords) if self.is_confident else ("", ())
        shown = keywords if self.has_keywords or keywords else None
        return caption_record(text_key, text, shown, caption)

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
