"""Cuts the lines of a table into cells.

The `csv` module will not do: Flickr's files never quote, yet their captions begin with quotation
marks, which it would strip, or follow into the next rows. Here a cell is quoted only if it is
well-formed as such.
"""

import re
from collections.abc import Callable, Iterator

_QUOTED = r' *"([^"]*(?:""[^"]*)*)" *'
_QUOTED_CELL = re.compile(_QUOTED)


def split_rows(
    text: str, separator: str, starts_a_row: Callable[[str], object] = lambda line: False
) -> Iterator[tuple[int, list[str]]]:
    """Each row's line number, and its cells as they are written, quotation marks and all."""
    quoted = re.compile(rf"{_QUOTED}(?=[{separator}\n]|\Z)")
    bare = re.compile(rf"[^{separator}\n]*")
    position, number = 0, 1
    while position < len(text):
        end = text.find("\n", position)
        line = text[position:end] if end >= 0 else text[position:]
        if '"' not in line:
            yield number, line.split(separator)
            position, number = position + len(line) + 1, number + 1
            continue
        start = position
        cells: list[str] = []
        while not cells or text[position - 1 : position] == separator:
            match = quoted.match(text, position)
            if not match or any(map(starts_a_row, match[0].split("\n")[1:])):
                match = bare.match(text, position)
                assert match is not None
            cells.append(match[0])
            position = match.end() + 1
        yield number, cells
        number += text.count("\n", start, position)


def unquoted(cell: str) -> str:
    match = _QUOTED_CELL.fullmatch(cell) if '"' in cell else None
    return match[1].replace('""', '"') if match else cell.strip()
