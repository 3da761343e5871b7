"""Scoring from files: what `captioner score` runs."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from captioner.data.annotations import read_annotations
from captioner.errors import UsageError
from captioner.scoring.inputs import line_up, merge_references
from captioner.scoring.metrics import KEYS, metric_keys
from captioner.scoring.report import Report, score_captions

AnyPath = str | PathLike[str]


def score(
    results: AnyPath | Iterable[AnyPath],
    references: AnyPath | Iterable[AnyPath],
    *,
    split: str | None = None,
    subset: bool = False,
    metrics: str | Iterable[str] = KEYS,
) -> Report:
    """Score each results file against the references, as `captioner score` does."""
    keys = metric_keys(metrics)
    paths = _paths(results, "results")
    systems = dict(zip(_system_names(paths), map(read_annotations, paths), strict=True))
    entries = merge_references(
        {str(path): read_annotations(path) for path in _paths(references, "references")}
    )
    pictures, captions = line_up(systems, entries, split=split, subset=subset)
    return score_captions(pictures, captions, metrics=keys)


def _paths(given: AnyPath | Iterable[AnyPath], what: str) -> list[Path]:
    paths = [Path(given)] if isinstance(given, str | PathLike) else list(map(Path, given))
    if not paths:
        raise UsageError(f"Name at least one file of {what}.")
    return paths


def _system_names(paths: list[Path]) -> list[str]:
    """The shortest names that tell the files apart."""
    for names in ([path.stem or str(path) for path in paths], [path.as_posix() for path in paths]):
        if len(set(names)) == len(names):
            return names
    return [f"{path.as_posix()} ({number})" for number, path in enumerate(paths, 1)]
