"""Works out a table's separator, header and columns from its first lines."""

import re
from dataclasses import dataclass
from itertools import islice

from captioner.data.annotations.cells import split_rows, unquoted
from captioner.data.annotations.entries import FormatError
from captioner.data.annotations.fields import Fields, find_fields, picture_position
from captioner.data.annotations.reading import ROLES, ReadOptions
from captioner.data.folders import PICTURE_SUFFIXES

_Lines = list[tuple[int, str]]  # with their numbers

_SEPARATORS = "\t,;|"
_FIRST_LINES = 30  # the header is among these, blank lines apart
_SUFFIX = "|".join(map(re.escape, sorted(PICTURE_SUFFIXES)))
# Flickr8k names one picture x.jpg.1. Token files number a picture's captions: x.jpg#0.
STARTS_WITH_NAME = re.compile(
    rf'[ "]*+[^\t,;|"]*?(?:{_SUFFIX})(?:\.\d)?(?:#\d+)?"?(?: *([\t,;|])|([ :])|$)', re.I
)
_STARTS_WITH_ID = re.compile(r'[ "]*+(?=[^\s,;|]*\d)[^\s,;|"]+"? *([\t,;|])')
# Such as 1000268201_693b08cb0e, and unlike the "1950s" or "3-year-old" that a caption starts with.
_STARTS_WITH_LONG_ID = re.compile(r" *((?=(?:[A-Za-z_-]*\d){3})(?!\d{4}s )[\w#-]{5,}):?\s")
# Where there is no separator but a space, a colon or a dash.
NAME_AND_CAPTION = re.compile(
    rf"\s*(\S*?(?:{_SUFFIX})(?:\.\d)?(?:#\d+)?(?=[\s:])|[^\s:]+)\s*(?::|[-=–]>?(?=\s))?(.*)", re.I
)
_ENDS_WITH_NAME = re.compile(rf'[\t,;|]"?[^\s,;|]+(?:{_SUFFIX})(?:#\d+)?"?\s*$', re.I)


@dataclass(frozen=True)
class Layout:
    separator: str
    first_line: int
    header: list[str] | None  # as it is written
    width: int
    fields: Fields


def find_layout(
    lines: list[str], is_table: bool, reading: ReadOptions | None = None
) -> Layout | None:
    """None for plain lines, which a file that says it `is_table` may not be."""
    filled = ((n, line) for n, line in enumerate(lines, 1) if line.strip(f' "{_SEPARATORS}'))
    top = list(islice(filled, _FIRST_LINES))
    reading = reading or ReadOptions()
    layout = _with_header(top, reading) or _without_header(top, is_table)
    layout = layout or _ids_and_spaces(top)
    if layout is None and is_table:
        layout = _captions_alone(top, reading)
    named_last = sum(bool(_ENDS_WITH_NAME.search(line)) for _, line in top)
    if layout is None and top and (is_table or 2 * named_last > len(top)):
        raise _needs_header(*top[0])
    return layout


def _needs_header(number: int, line: str) -> FormatError:
    return FormatError(
        f"line {number}: expected a header with a column for the picture (file_name or image_id) "
        f"and one for the caption (caption or text), not {line[:80]!r}. "
        "Name other columns with --image-key and --caption-key"
    )


def _cells(line: str, separator: str) -> list[str]:
    return next(split_rows(line, separator))[1]


def _values(line: str, separator: str) -> tuple[str, ...]:
    return tuple(map(unquoted, _cells(line, separator)))


def _under(number: int, header: str, separator: str, fields: Fields) -> Layout:
    width = max(at + 1 for at, name in enumerate(_values(header, separator)) if name)
    return Layout(separator, number + 1, _cells(header, separator), width, fields)


def _fields(names: tuple[str, ...], picture_at: int | None, reading: ReadOptions) -> Fields:
    return find_fields(names, picture_at, reading.role, reading.caption_key, reading.image_key)


def _with_header(top: _Lines, reading: ReadOptions) -> Layout | None:
    for (number, line), (_, below) in zip(top, [*top[1:], (0, " ")], strict=False):
        for separator in _SEPARATORS:
            names = _values(line, separator)
            if picture_position(names) is not None:
                return None  # the rows have begun
            fields = _fields(
                names, picture_position(_values(below, separator)[: len(names)]), reading
            )
            if len(names) > 1 and fields.captions and fields.names_pictures:
                return _under(number, line, separator, fields)
    return None


def _ids_and_spaces(top: _Lines) -> Layout | None:
    """One id on every line would be a trigger word."""
    ids = {(match := _STARTS_WITH_LONG_ID.match(line)) and match[1] for _, line in top}
    if None in ids or len(ids) < 2:
        return None
    return Layout(" ", top[0][0], None, 2, Fields(0, None, (1,)))


def _captions_alone(top: _Lines, reading: ReadOptions) -> Layout | None:
    """Only if no other column is there, which might name the pictures in a way not known here."""
    for number, line in top:
        for separator in _SEPARATORS:
            names = _values(line, separator)
            fields = _fields(names, None, reading)
            known = len(fields.captions) + (fields.split is not None)
            # Truth and prediction side by side are tied by their rows.
            both = {at for role in ROLES for at in find_fields(names, None, role).captions}
            known += len(both - set(fields.captions))
            if fields.captions and known == len(list(filter(None, names))):
                return _under(number, line, separator, fields)
        if any(separator in line.strip(_SEPARATORS) for separator in _SEPARATORS):
            break
    return None


def _without_header(top: _Lines, is_table: bool) -> Layout | None:
    """Rows of a picture and a caption, perhaps with the caption's number between them."""
    for pattern in (STARTS_WITH_NAME, _STARTS_WITH_ID):
        matches = [(n, line, match) for n, line in top if (match := pattern.match(line))]
        if pattern is _STARTS_WITH_ID and not is_table:  # prose has commas, but no tabs
            matches = [found for found in matches if found[2][1] == "\t"]
        if not matches or (not is_table and 2 * len(matches) < len(top)):
            continue
        number, line, match = matches[0]
        separator = match[match.lastindex].replace(":", " ") if match.lastindex else ""
        if separator in " " and len(match[0].split()) > 1:
            continue  # a sentence that mentions a file
        if not separator:
            raise FormatError(f"line {number}: {line.strip()} has no caption")
        for above in top:
            # Not a title to pass over: a header that names no caption, or a row.
            if above[0] < number and separator != " " and separator in above[1].strip(separator):
                names = _values(above[1], separator)
                if find_fields(names).names_pictures or picture_position(names) is not None:
                    raise _needs_header(*above)
        rows = [_values(line, separator) for _, line, _ in matches]
        is_numbered = separator != " " and all(len(row) > 1 and row[1].isdecimal() for row in rows)
        width = 3 if is_numbered else 2
        return Layout(separator, number, None, width, Fields(0, None, (width - 1,)))
    return None
