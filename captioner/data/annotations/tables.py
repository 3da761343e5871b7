"""CSV and TSV with any separator, Kaggle's tables, Flickr token files, and plain lines."""

import re
from collections.abc import Iterator

from captioner.data.annotations.cells import split_rows, unquoted
from captioner.data.annotations.entries import FormatError, Row
from captioner.data.annotations.fields import Fields, joined, picture_of, plain_name, take
from captioner.data.annotations.reading import ReadOptions
from captioner.data.annotations.table_layout import (
    NAME_AND_CAPTION,
    STARTS_WITH_NAME,
    Layout,
    find_layout,
)
from captioner.data.annotations.texts import listed_captions
from captioner.data.spreadsheet import unprotect

_CAPTION_NUMBER = re.compile(r"#\d+\Z")
# One line of Kaggle's Flickr30k has spaces where the separator after the number should be.
_NUMBER_AND_CAPTION = re.compile(r" *(\d+) {2,}(\S.*)")


def text_rows(text: str, reading: ReadOptions, *, is_table: bool) -> Iterator[Row]:
    """A table's rows. Text that is no table, and need not be one, has a caption on each line."""
    lines = text.split("\n")
    if layout := find_layout(lines, is_table, reading):
        return _table_rows(lines, layout, reading)
    while not lines[-1].strip():
        lines.pop()
    return ((None, None, [line.strip()], None) for line in lines)


def _table_rows(lines: list[str], layout: Layout, reading: ReadOptions) -> Iterator[Row]:
    body = "\n".join(lines[layout.first_line - 1 :])

    def starts_a_row(line: str) -> bool:
        match = STARTS_WITH_NAME.match(line)
        return match is not None and layout.separator in match.groups()

    names = list(map(unquoted, layout.header or ()))
    fields, is_first = layout.fields, bool(names)
    if names:
        stems = {x for name in map(plain_name, names) for x in (name, name.rstrip("0123456789"))}
        reading.keys_in(lambda key: plain_name(key) in stems, names)
    rows = split_rows(body, layout.separator, starts_a_row)
    for number, cells in _spaced_rows(body) if layout.separator == " " else rows:
        values = list(map(unquoted, cells))
        if not any(values) or cells == layout.header:
            continue
        try:
            if len(cells) != layout.width:
                if values[0].startswith(("#", "```")) and len(cells) < layout.width:
                    continue
                values = _fitted(cells, values, layout)
            if is_first:
                take(fields, names, values, reading)
                is_first = False
            row = _row(values, fields)
            for at in fields.flags:
                if values[at].lower() in ("true", "1", "1.0", "yes") and row[2]:
                    reading.left_out[names[at]] += 1
                    row = row[0], row[1], [], row[3]
            yield row
        except FormatError as error:
            raise FormatError(f"line {number + layout.first_line - 1}: {error}") from None


def _spaced_rows(body: str) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(body.split("\n"), 1):
        match = NAME_AND_CAPTION.fullmatch(line)
        is_row = match and match[2] and not line.startswith("# ")
        yield number, [match[1], match[2]] if match and is_row else [line]


def _fitted(cells: list[str], values: list[str], layout: Layout) -> list[str]:
    """The values of a row that has more or fewer cells than the table has columns."""
    width, fields, separator = layout.width, layout.fields, layout.separator
    ends_in_caption = fields.captions == (width - 1,)
    if len(cells) > width:
        used = max(at + 1 for at, value in enumerate(values) if value)
        if used <= width:
            return values
        # A sentence has a space after its comma; two cells do not.
        is_prose = all(cell.startswith(" ") for cell in cells[width:used])
        if ends_in_caption and is_prose:
            return [*values[: width - 1], unquoted(separator.join(cells[width - 1 :]))]
        raise FormatError(
            f"{used} cells, but the table has {width} columns. Give every column a heading, and "
            f"put a caption that holds {separator!r} in double quotes"
        )
    run_together = _NUMBER_AND_CAPTION.fullmatch(cells[-1])
    if ends_in_caption and run_together and 2 <= len(cells) == width - 1:
        return [*values[:-1], run_together[1], run_together[2].strip()]
    if len(cells) <= max(fields.captions[0], fields.file_name or 0, fields.id or 0):
        raise FormatError(
            f"expected {width} cells with {separator!r} between them, "
            f"not {separator.join(cells)[:80]!r}"
        )
    return values + [""] * (width - len(cells))


def _row(values: list[str], fields: Fields) -> Row:
    id_ = name = None
    if fields.id is not None:
        key = values[fields.id]
        id_, name = picture_of(key if "#" not in key else _CAPTION_NUMBER.sub("", key))
    if fields.file_name is not None and (written := values[fields.file_name]):
        folder = None if fields.folder is None else values[fields.folder]
        name = joined(folder, unprotect(written).removeprefix("./"))
        if name and "#" in name:
            name = _CAPTION_NUMBER.sub("", name)
    if fields.names_pictures and id_ is None and name is None:
        raise FormatError("the caption has no picture")
    captions = [unprotect(values[at]) for at in fields.captions]
    if len(captions) == 1:
        if captions[0].endswith(("]", ")", " ")):
            captions = listed_captions(captions[0])
    else:  # a picture need not fill every caption column
        captions = list(filter(None, captions)) or [""]
    return id_, name, captions, None if fields.split is None else values[fields.split]
