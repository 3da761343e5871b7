"""Scoring from files, dicts or lists: what `captioner score` runs."""

from collections.abc import Iterable
from pathlib import Path

from captioner.files import AnyPath
from captioner.output_checks import check_writable
from captioner.scoring.frequencies import DocumentFrequencies
from captioner.scoring.inputs import line_up, merge_references
from captioner.scoring.instances import read_instances
from captioner.scoring.metrics import KEYS, metric_keys
from captioner.scoring.report import Report, score_captions
from captioner.scoring.scorer import document_frequencies
from captioner.scoring.sources import Captions, Keys, read_sources


def score(
    results: Captions,
    references: Captions,
    *,
    split: str | None = None,
    subset: bool = False,
    in_order: bool = False,
    caption_key: str | None = None,
    image_key: str | None = None,
    reference_key: str | None = None,
    metrics: str | Iterable[str] = KEYS,
    instances: AnyPath | None = None,
    frequencies: AnyPath | None = None,
    save_frequencies: AnyPath | None = None,
) -> Report:
    """Score each system against the references, as `captioner score` does.

    Each is a path, a list of paths, or the captions themselves in any shape that a JSON file may
    have. `results` may also be a dict of systems by name.

    `instances` is a COCO instances file, for CHAIR. `save_frequencies` keeps CIDEr's document
    frequencies of the pictures scored, and `frequencies` scores with such a file.
    """
    keys = metric_keys(metrics)
    if save_frequencies:
        _check_frequencies_target(Path(save_frequencies))
    systems, truths = read_sources(results, references, Keys(caption_key, image_key, reference_key))
    entries = merge_references(truths)
    pictures, captions = line_up(systems, entries, split=split, subset=subset, in_order=in_order)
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
