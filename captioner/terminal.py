"""Keeps the control codes in file names and captions from acting on a terminal."""

import json
import re

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def printable(text: str) -> str:
    """Text with tabs, line ends or terminal codes in it is quoted as a JSON string."""
    return json.dumps(text) if _CONTROL.search(text) else text


def printable_lines(message: str) -> str:
    """A message that keeps its line ends, with every other control code spelt out."""
    return _CONTROL.sub(lambda code: "\n" if code[0] == "\n" else ascii(code[0])[1:-1], message)
