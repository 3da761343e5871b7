"""COCO results, JSON Lines, CSV and TSV: every key of every row, read and written again."""

import codecs
import csv
import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

import msgspec

from captioner.data.annotations.cells import split_rows, unquoted
from captioner.data.annotations.entries import FormatError
from captioner.data.annotations.fields import Fields, find_fields
from captioner.data.annotations.json_formats import json_records
from captioner.data.annotations.single_file import naming, read_text
from captioner.data.annotations.table_layout import find_layout
from captioner.data.spreadsheet import protect, unprotect
from captioner.outputs.results import Record, inert_name

SEPARATORS = {".csv": ",", ".tsv": "\t"}
TABLE_SUFFIXES = (".json", ".jsonl", *SEPARATORS)
# The keys that the machine fills. Any other, but for the name, text and keywords, is a person's.
MACHINE_KEY = re.compile(r"confidence|kind|suggestion|alternatives|alternative_\d+(_confidence)?")
# What a spreadsheet's user, or a chat program, puts under the rows.
_FOOTER = re.compile(r"```\w*|((grand |sub-?)?totals?|sum|average|mean|count)( [^.]*|:)?", re.I)


@dataclass
class TableStyle:
    """How a person's program saved the table, which is how it is written from then on."""

    separator: str = ""  # empty for the format's own
    has_byte_order_mark: bool = False
    line_end: str = "\r\n"
    has_decimal_commas: bool = False
    above: list[str] = field(default_factory=list)  # lines before the header
    below: list[str] = field(default_factory=list)  # lines that are no rows, such as a total
    headings: dict[str, str] = field(default_factory=dict)  # by key, in the columns' order


def text_key(suffix: str) -> str:
    return "caption" if suffix == ".json" else "text"


class TableWriter:
    """Makes each row's line apart from the others, so that a caller can keep the lines."""

    def __init__(self, suffix: str, records: Iterable[Record], style: TableStyle) -> None:
        self._suffix, self._style, self._headings = suffix, style, style.headings
        if suffix in SEPARATORS:
            keys = dict.fromkeys(key for record in records for key in _flat(record))
            keys = keys or dict.fromkeys(("file_name", "text", "confidence"))
            self._headings = style.headings | {x: x for x in keys if x not in style.headings}
            # `writerow` returns what `write` does, which here is the line.
            self._joined: Callable[[Iterable[object]], str] = csv.writer(
                SimpleNamespace(write=str),
                delimiter=style.separator or SEPARATORS[suffix],
                lineterminator=style.line_end,
            ).writerow

    def has_columns_for(self, record: Record) -> bool:
        return self._suffix not in SEPARATORS or _flat(record).keys() <= self._headings.keys()

    def line(self, record: Record) -> str:
        if self._suffix in SEPARATORS:
            row = _flat(record)
            return self._joined([_cell(key, row.get(key), self._style) for key in self._headings])
        # All in ASCII, since pycocotools reads with the system's own encoding.
        line = json.dumps({self._headings.get(key, key): value for key, value in record.items()})
        return f"{line}\n" if self._suffix == ".jsonl" else f",\n{line}"

    def write(self, path: Path, lines: Iterable[str]) -> None:
        style, lines = self._style, iter(lines)
        start = end = ""
        if self._suffix in SEPARATORS:
            start = "".join(line + style.line_end for line in style.above)
            start += self._joined(self._headings.values())
            end = "".join(line + style.line_end for line in style.below)
        elif self._suffix == ".json":
            start, end = "[" + next(lines, "").removeprefix(","), "\n]\n"
        with path.open("w", encoding="utf-8", newline="") as file:
            file.write("\ufeff" * style.has_byte_order_mark + start)
            file.writelines(lines)
            file.write(end)


def _flat(record: Record) -> Record:
    """With a column for each nested value."""
    if not isinstance(record.get("alternatives"), list):
        return record
    flat = {key: value for key, value in record.items() if key != "alternatives"}
    for rank, other in enumerate(record["alternatives"], 1):
        flat[f"alternative_{rank}"] = other["text"]
        flat[f"alternative_{rank}_confidence"] = other["confidence"]
    return flat


def _cell(key: str, value: object, style: TableStyle) -> object:
    if isinstance(value, float):
        return str(value).replace(".", ",") if style.has_decimal_commas else value
    if isinstance(value, list):
        quoted = ('"{}"'.format(x.replace('"', '""')) if "," in x else x for x in value)
        return protect(", ".join(quoted))
    if not isinstance(value, str):
        return value
    if key == "file_name":
        return inert_name(value)
    # A person's own columns go back as they came, with any formulas of theirs.
    return protect(value) if key == "text" or MACHINE_KEY.fullmatch(key) else value


def read_table(path: Path, suffix: str) -> tuple[TableStyle, list[Record]]:
    """Each record has a `file_name` and a `text_key`, whatever the file calls them."""
    with naming(path):
        text = read_text(path)
        with path.open("rb") as file:
            start = file.read(1 << 16)
        line_end = "\r\n" if b"\r\n" in start else "\n"
        style = TableStyle("", start.startswith(codecs.BOM_UTF8), line_end)
        if not text.strip():
            return TableStyle(), []
        reader = _delimited_records if suffix in SEPARATORS else _json_records
        records = list(reader(text, suffix, style))
        for number, record in enumerate(records, 1):
            if record.get(text_key(suffix), 0) is None:
                record[text_key(suffix)] = ""
            if not (record.get("file_name") and isinstance(record["file_name"], str)):
                raise FormatError(f"row {number} has no file_name")
            if not isinstance(record.get(text_key(suffix)), str):
                raise FormatError(f"row {number} has no {text_key(suffix)} that is one string")
            if "keywords" in record:
                record["keywords"] = _keywords(record["keywords"])
        return style, records


def _keywords(value: object) -> list[str]:
    if isinstance(value, list):
        return [word for word in (str(item).strip() for item in value) if word]
    cells = (cell for _, row in split_rows(str(value or ""), ",") for cell in row)
    return [word for word in map(unquoted, cells) if word]


def _keys(headings: tuple[str, ...], suffix: str, fields: Fields) -> list[str]:
    """Our own headings come first: a column named "caption" may be added beside "text"."""
    keys = list(headings)
    for at, heading in enumerate(headings):
        usual = heading.strip().lower().replace(" ", "_")
        if usual in ("file_name", text_key(suffix), "keywords") or MACHINE_KEY.fullmatch(usual):
            keys[at] = heading if usual in keys else usual
    caption_at = fields.captions[0] if fields.captions else None
    for key, position in (("file_name", fields.file_name), (text_key(suffix), caption_at)):
        if key not in keys and position is not None:
            keys[position] = key
    return keys


def _json_records(text: str, suffix: str, style: TableStyle) -> Iterator[Record]:
    renamed: dict[tuple[str, ...], list[str]] = {}
    for number, record in enumerate(json_records(text), 1):
        if not isinstance(record, dict):
            raise FormatError(f"row {number} is not an object")
        # pandas writes an empty value as NaN.
        record = {key: None if value != value else value for key, value in record.items()}
        try:
            msgspec.json.encode(record)
        except UnicodeEncodeError as error:
            raise FormatError(f"row {number} holds half a character (a surrogate)") from error
        if (headings := tuple(record)) not in renamed:
            renamed[headings] = _keys(headings, suffix, find_fields(headings))
            style.headings |= zip(renamed[headings], headings, strict=True)
        yield dict(zip(renamed[headings], record.values(), strict=True))


def _delimited_records(text: str, suffix: str, style: TableStyle) -> Iterator[Record]:
    lines = text.split("\n")
    try:
        layout = find_layout(lines, is_table=True)
    except FormatError:  # its advice is for other commands
        layout = None
    if layout is None or layout.header is None:
        raise FormatError("it needs a header, with the columns file_name and text")
    headings = tuple(map(unquoted, layout.header))[: layout.width]
    keys = _keys(headings, suffix, layout.fields)
    # Columns without a heading, or with the same one, are kept apart by their positions.
    keys = [key if key and key not in keys[:at] else f"{key}\0{at}" for at, key in enumerate(keys)]
    style.separator, style.above = layout.separator, lines[: layout.first_line - 2]
    style.headings = dict(zip(keys, headings, strict=True))
    protected = [
        k for k in keys if k in ("file_name", "text", "keywords") or MACHINE_KEY.fullmatch(k)
    ]
    for number, cells in split_rows("\n".join(lines[layout.first_line - 1 :]), layout.separator):
        values = list(map(unquoted, cells))
        if not any(values) or cells == layout.header:
            continue
        name = dict(zip(keys, values, strict=False)).get("file_name")
        if _FOOTER.fullmatch(name or next(filter(None, values))):
            style.below.append(layout.separator.join(cells))
            continue
        if any(values[len(keys) :]):
            raise FormatError(
                f"line {number + layout.first_line - 1} has more cells than there are headings. "
                f"Give every column one, and put text with {layout.separator!r} in double quotes"
            )
        record = dict(zip(keys, values + [""] * len(keys), strict=False))
        record.update((key, unprotect(record[key])) for key in protected)
        style.has_decimal_commas |= "," in record.get("confidence", "")
        yield record
