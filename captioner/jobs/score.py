"""Scoring from files: what `captioner score` runs."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from captioner.data.annotations import read_annotations
from captioner.errors import UsageError
from captioner.files import AnyPath
from captioner.output_checks import check_writable
from captioner.scoring.frequencies import DocumentFrequencies
from captioner.scoring.inputs import line_up, merge_references
from captioner.scoring.instances import read_instances
from captioner.scoring.metrics import KEYS, metric_keys
from captioner.scoring.report import Report, score_captions
from captioner.scoring.scorer import document_frequencies


def score(
    results: AnyPath | Iterable[AnyPath],
    references: AnyPath | Iterable[AnyPath],
    *,
    split: str | None = None,
    subset: bool = False,
    metrics: str | Iterable[str] = KEYS,
    instances: AnyPath | None = None,
    frequencies: AnyPath | None = None,
    save_frequencies: AnyPath | None = None,
) -> Report:
    """Score each results file against the references, as `captioner score` does.

    `instances` is a COCO instances file, for CHAIR. `save_frequencies` keeps CIDEr's document
    frequencies of the pictures scored, and `frequencies` scores with such a file.
    """
    keys = metric_keys(metrics)
    if save_frequencies:
        _check_frequencies_target(Path(save_frequencies))
    paths = _paths(results, "results")
    systems = dict(zip(_system_names(paths), map(read_annotations, paths), strict=True))
    entries = merge_references(
        {str(path): read_annotations(path) for path in _paths(references, "references")}
    )
    pictures, captions = line_up(systems, entries, split=split, subset=subset)
    report = score_captions(
        pictures,
        captions,
        metrics=keys,
        frequencies=DocumentFrequencies.load(frequencies) if frequencies else None,
        instances=read_instances(Path(instances)) if instances else None,
    )
    if save_frequencies:
        document_frequencies([entry.captions for entry in pictures]).save(save_frequencies)
    return report


def _check_frequencies_target(path: Path) -> None:
    check_writable(path)
    if path.exists() and path.stat().st_size:
        DocumentFrequencies.load(path)  # refuses any other file, which must not be replaced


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
