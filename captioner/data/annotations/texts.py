"""What is around a caption's words: a list written as text, and a model's start and end marks."""

import ast
import json
import re
from contextlib import suppress

_STRING = r"""(?:"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')"""
_LIST = re.compile(rf"\[\s*(?:{_STRING}\s*+,?\s*+)*+\]|\((?:{_STRING},\s*+)++(?:{_STRING})?\)")
_MARKER = re.compile(
    r"</?(?:s|start|end|[bes]os|pad|startseq|endseq)>|<\|(?:start|end)oftext\|>"
    r"|\[(?:cls|sep|pad|start|end|[bes]os)\]|\b(?:start|end)_?seq\b",
    re.I,
)


def listed_captions(text: str) -> list[str]:
    """The captions of a list as JSON, Python or numpy prints it. Any other text is one caption."""
    if _LIST.fullmatch(text.strip()):
        with suppress(ValueError, SyntaxError):
            return [_string(item) for item in re.findall(_STRING, text)]
    return [text]


def _string(literal: str) -> str:
    try:
        text: str = json.loads(literal)  # which, unlike Python, joins the halves of an emoji
    except ValueError:
        text = ast.literal_eval(literal)
    return text.encode().decode()  # refuses half a character


def has_markers(text: str) -> bool:
    """Such as `<start>` and `endseq`, which other projects add for their own training."""
    may_have = "<" in text or "[" in text or "seq" in text or "SEQ" in text
    return may_have and _MARKER.search(text) is not None


def without_markers(text: str) -> str:
    return " ".join(_MARKER.sub(" ", text).split()) if has_markers(text) else text
