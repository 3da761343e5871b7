"""Captions as COCO results, JSON Lines, CSV and TSV: written a row at a time, and read back."""

import csv
import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import msgspec

from captioner.data.spreadsheet import protect, unprotect
from captioner.errors import CaptionerError
from captioner.outputs.results import Captioned, Record, inert_name

_DIALECTS = {".csv": "excel", ".tsv": "excel-tab"}
_COLUMNS = ("file_name", "text", "confidence")
TABLE_SUFFIXES = (".json", ".jsonl", *_DIALECTS)


def text_key(suffix: str) -> str:
    return "caption" if suffix == ".json" else "text"


def table_record(suffix: str, result: Captioned) -> Record:
    """A result's keys in this format. CSV and TSV have a column for each nested value."""
    record = result.record(text_key(suffix))
    if suffix in _DIALECTS:
        for rank, other in enumerate(record.pop("alternatives", ()), 1):
            record[f"alternative_{rank}"] = other["text"]
            record[f"alternative_{rank}_confidence"] = other["confidence"]
    return record


def write_table(path: Path, suffix: str, records: Callable[[], Iterable[Record]]) -> None:
    """`records` may be called twice: once to learn the columns, once for the rows."""
    with path.open("w", encoding="utf-8", newline="") as file:
        if suffix == ".jsonl":
            file.writelines(f"{json.dumps(record)}\n" for record in records())
        elif suffix == ".json":
            # All in ASCII, since pycocotools reads with the system's own encoding.
            file.write("[")
            for number, record in enumerate(records()):
                file.write(f"{',' * bool(number)}\n{json.dumps(record)}")
            file.write("\n]\n")
        else:
            columns = {key: key for record in records() for key in record}
            columns = columns or {key: key for key in _COLUMNS}
            writer = csv.writer(file, _DIALECTS[suffix])
            writer.writerow(map(protect, columns))
            writer.writerows([_cell(key, row.get(key)) for key in columns] for row in records())


def _cell(column: str, value: object) -> object:
    if not isinstance(value, str) or _is_number(value):
        return value
    return inert_name(value) if column == "file_name" else protect(value)


def _is_number(text: str) -> bool:
    return text.removeprefix("-").replace(".", "", 1).isdecimal()


def read_table(path: Path, suffix: str) -> Iterator[Record]:
    """Every key of every row, so that someone's edits and columns can be written again."""
    needed = ("file_name", text_key(suffix))
    try:
        for number, record in enumerate(_records(path, suffix), 1):
            if not all(isinstance(record.get(key), str) for key in needed):
                raise ValueError(
                    f"row {number} needs {' and '.join(needed)}, and has {', '.join(record)}"
                )
            if not record["file_name"]:
                raise ValueError(f"row {number} has no file_name")
            yield record
    except (ValueError, csv.Error, msgspec.DecodeError) as error:
        raise CaptionerError(str(error)) from error


def _records(path: Path, suffix: str) -> Iterator[Record]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        if suffix == ".json":
            yield from msgspec.json.decode(file.read(), type=list[Record])
        elif suffix == ".jsonl":
            yield from (msgspec.json.decode(line, type=Record) for line in file if line.strip())
        else:
            # In much of Europe, a spreadsheet saves CSV with semicolons.
            header = next(filter(str.strip, file), "")
            separator = max(",;\t", key=header.count)
            is_padded = f"{separator} " in header
            file.seek(0)
            reader = csv.reader(file, delimiter=separator, skipinitialspace=is_padded, strict=True)
            rows = ([unprotect(cell) for cell in row] for row in reader if "".join(row).strip())
            columns = list(map(_column_name, next(rows, [])))
            for row in rows:
                cells = [
                    (key, cell) for key, cell in zip(columns, row, strict=False) if key or cell
                ]
                record = dict(cells)
                if len(record) < len(cells) or any(row[len(columns) :]):
                    raise ValueError(
                        f"line {reader.line_num} has more cells than there are columns with names "
                        f"of their own ({', '.join(columns)})"
                    )
                yield dict.fromkeys(filter(None, columns), "") | record


def _column_name(heading: str) -> str:
    usual = heading.strip().lower().replace(" ", "_")
    return usual if usual in _COLUMNS else heading


def is_unchanged(written: Record, read: Record) -> bool:
    """Whether a row that was read back says what was written. Cells lose their types."""

    def cells(record: Record) -> dict[str, str]:
        return {k: str(v) for k, v in record.items() if v not in ("", None) and k != "file_name"}

    return cells(written) == cells(read)
