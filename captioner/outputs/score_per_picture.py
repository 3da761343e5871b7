"""Each picture's scores beside its captions, worst first."""

import csv
import io
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from captioner.data.spreadsheet import protect
from captioner.files import write_atomically
from captioner.output_checks import check_replaceable, check_target
from captioner.scoring.report import Report

_SUFFIXES = (".csv", ".tsv", ".jsonl", ".json")
_RANKED_BY = ("RefFit", "Fit", "CIDEr", "METEOR", "ROUGE_L", "Bleu_1", "Bleu_2", "Bleu_3", "Bleu_4")
_OWN_START = (
    r"^(\xef\xbb\xbf)?"
    r'(system[,\t]image_id[,\t]file_name[,\t][BMRCF]|\[?\{"system": .*"references": \[)'
)


def check_per_picture(path: Path) -> None:
    check_target(path, _SUFFIXES)
    check_replaceable(path, "a file of per-picture scores", _OWN_START)


def write_per_picture(report: Report, path: Path) -> None:
    """The form follows the suffix: .csv, .tsv, .jsonl or .json."""
    check_per_picture(path)
    suffix, rows = path.suffix.lower(), _rows(report)
    if suffix in (".csv", ".tsv"):
        most = max(len(picture.captions) for picture in report.pictures)
        text = _table(rows, "\t" if suffix == ".tsv" else ",", most)
    else:
        lines = [json.dumps(row, ensure_ascii=False) for row in rows]
        text = "\n".join(lines) if suffix == ".jsonl" else "[" + ",\n".join(lines) + "]"
        text += "\n"
    write_atomically(path, text)


def _rows(report: Report) -> Iterator[dict[str, Any]]:
    for system in report.systems:
        scores = {key: values.tolist() for key, values in system.per_picture.items()}
        ranks = list(zip(*(scores[key] for key in _RANKED_BY if key in scores), strict=True))
        for at in sorted(range(len(ranks)), key=ranks.__getitem__):
            picture = report.pictures[report.owners[at] if report.owners else at]
            named = picture.id is not None or picture.file_name
            yield {
                "system": system.name,
                "image_id": picture.id if named else at + 1,
                "file_name": picture.file_name,
                **{key: values[at] for key, values in scores.items()},
                "caption": system.captions[at],
                "references": picture.captions,
            }


def _table(rows: Iterable[dict[str, Any]], separator: str, references: int) -> str:
    text = io.StringIO()
    text.write("\ufeff")  # without it Excel takes the file for a legacy encoding
    writer = csv.writer(text, delimiter=separator)
    for number, row in enumerate(rows):
        captions = row.pop("references")
        if number == 0:
            writer.writerow([*row, *(f"reference_{n + 1}" for n in range(references))])
        cells = [*row.values(), *captions, *[""] * (references - len(captions))]
        writer.writerow(protect(cell) if isinstance(cell, str) else cell for cell in cells)
    return text.getvalue()
