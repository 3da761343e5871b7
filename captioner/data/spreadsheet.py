"""Keeps text from being run as a formula when a table is opened in a spreadsheet."""

import re

# Apostrophes that were there already count too, so that `unprotect` is an exact inverse.
_FORMULA = re.compile(r"'*(?:[\t\r\n]|\s*[=+\-@＝＋－＠])")


def protect(cell: str) -> str:
    """The cell, with an apostrophe before it if a spreadsheet would run it."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def unprotect(cell: str) -> str:
    """The cell as it was before `protect`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
