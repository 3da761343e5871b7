"""Small tables for the terminal."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from captioner.captioning.explanation import Explanation

Row = Mapping[str, str | float]


def aligned(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def row_table(rows: Sequence[Row]) -> str:
    """The rows' keys are the heading."""
    cells = [list(rows[0])]
    cells += [[f"{x:.3f}" if isinstance(x, float) else str(x) for x in r.values()] for r in rows]
    return aligned(cells)


def word_table(explanation: "Explanation") -> str:
    """A word that the model does not know is in brackets."""
    rows: list[Row] = [
        {
            "word": word.word if word.is_known else f"[{word.word}]",
            "probability": word.probability,
            **({} if word.grounding is None else {"grounding": word.grounding}),
        }
        for word in explanation.words
    ]
    return f"{explanation.text}\n\n{row_table(rows)}"
