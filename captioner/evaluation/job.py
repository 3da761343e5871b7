"""What every task of `evaluate` is given, and what it gives back."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from captioner import __version__
from captioner.captioning.options import CaptionOptions
from captioner.data.model_file import ModelFile
from captioner.evaluation.items import DataSource
from captioner.evaluation.split import Split, load_split
from captioner.files import AnyPath, write_atomically
from captioner.outputs.row_tables import Row, row_table
from captioner.outputs.score_tables import score_table
from captioner.runtime.options import RuntimeOptions
from captioner.scoring.report import Report, SystemReport

_MOST_ROWS = 25


@dataclass(frozen=True)
class Evaluation:
    report: Report
    left_out: int  # pictures of the split that are missing or cannot be read
    tables: dict[str, list[Row]] = field(default_factory=dict)  # a task's details, by title
    captions: list[dict[str, Any]] = field(default_factory=list)  # as COCO results

    def as_json(self) -> dict[str, Any]:
        """The shape of `score --json`, with the tables beside it."""
        return self.report.as_json() | self.tables

    def as_text(self) -> str:
        parts = []
        for title, rows in self.tables.items():
            more = f"\n... and {len(rows) - _MOST_ROWS} rarer {title}, which --json lists"
            parts.append(row_table(rows[:_MOST_ROWS]) + more * (len(rows) > _MOST_ROWS))
        return "\n\n".join([*parts, score_table(self.report)])

    def save(self, target: AnyPath) -> None:
        """The captions, which `score` reads, or else the figures."""
        write_atomically(Path(target), json.dumps(self.captions or self.as_json(), indent=1))


@dataclass(frozen=True)
class Job:
    name: str  # of the model, or of the ensemble
    models: list[ModelFile]
    source: DataSource
    split: str | None
    limit: int | None
    runtime: RuntimeOptions
    options: CaptionOptions
    instances: Path | None
    fit_encoder: str
    threshold: float
    trained_on: DataSource | None

    def load_split(self) -> Split:
        """A task calls this once it has checked its other inputs, since it may take minutes."""
        return load_split(self.source, self.models, self.runtime, name=self.split, limit=self.limit)

    def decoding_settings(self) -> list[str]:
        """For a signature: the beam size, and any other option that is not at its default."""
        usual = vars(CaptionOptions(self.options.beam_size))
        changed = [f"{key}:{x}" for key, x in vars(self.options).items() if x != usual[key]]
        return [f"beam:{self.options.beam_size}", *changed]

    def result(self, split: Split, scores: dict[str, float], *settings: str) -> Evaluation:
        report = report_on(
            split.name, len(split.examples), SystemReport(self.name, scores), *settings
        )
        return Evaluation(report, split.left_out)


def report_on(split: str, pictures: int, system: SystemReport, *settings: str) -> Report:
    """`settings`, as "name:value", go into the signature."""
    facts = f"captioner:{__version__}", f"split:{split}", f"pictures:{pictures}", *settings
    return Report("|".join(facts), (system,))
