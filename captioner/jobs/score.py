"""Scoring from files, dicts or lists: what `captioner score` runs."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from captioner.data.annotations import Entry
from captioner.errors import UsageError
from captioner.files import AnyPath
from captioner.output_checks import check_writable
from captioner.runtime.options import Device, Precision, RuntimeOptions
from captioner.scoring.frequencies import DocumentFrequencies
from captioner.scoring.inputs import line_up, line_up_alone, merge_references
from captioner.scoring.instances import read_instances
from captioner.scoring.metrics import KEYS, metric_keys
from captioner.scoring.report import Report, score_captions, score_fit
from captioner.scoring.scorer import document_frequencies
from captioner.scoring.sources import Captions, Keys, read_sources

if TYPE_CHECKING:
    from captioner.evaluation.picture_folder import PictureFolder


def score(
    results: Captions,
    references: Captions | None = None,
    *,
    images: AnyPath | None = None,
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
    fit_encoder: str = "siglip",
    device: Device = "auto",
    precision: Precision = "auto",
    encoder_folder: AnyPath | None = None,
) -> Report:
    """Score each system against the references, the pictures or both, as `captioner score` does.

    Each is a path, a list of paths, or the captions themselves in any shape that a JSON file may
    have. `results` may also be a dict of systems by name.

    `images` is the pictures' folder or archive. It adds Fit, and RefFit if there are references,
    from `fit_encoder`: "siglip" (a download of 813 MB, once) or "clip" (562 MB).

    `instances` is a COCO instances file, for CHAIR. `save_frequencies` keeps CIDEr's document
    frequencies of the pictures scored, and `frequencies` scores with such a file.
    """
    keys = metric_keys(metrics)
    runtime = RuntimeOptions(device, precision, encoder_folder)
    if references is None:
        if images is None:
            raise UsageError("Give the captions' --references, their pictures' --images, or both.")
        needing = {
            "--metrics": keys != KEYS,
            "--in-order": in_order,
            "--reference-key": reference_key,
            "--instances": instances,
            "--frequencies": frequencies,
            "--save-frequencies": save_frequencies,
        }
        if option := next(filter(needing.get, needing), None):
            raise UsageError(f"{option} needs --references.")
    if save_frequencies:
        _check_frequencies_target(Path(save_frequencies))
    systems, truths = read_sources(results, references, Keys(caption_key, image_key, reference_key))
    folder = None
    if images is not None:  # the encoders take a while to import
        from captioner.evaluation.picture_folder import PictureFolder

        folder = PictureFolder(Path(images), fit_encoder, runtime, subset=subset)
    if folder and not truths:
        return _without_references(systems, folder, split)

    entries = merge_references(truths)
    pictures, captions = line_up(systems, entries, split=split, subset=subset, in_order=in_order)
    weights = DocumentFrequencies.load(frequencies) if frequencies else None
    objects = read_instances(Path(instances)) if instances else None
    fit = None
    if folder:
        kept, fit = folder.fit(pictures, entries)
        pictures = [pictures[at] for at in kept]
        captions = {name: [texts[at] for at in kept] for name, texts in captions.items()}
    report = score_captions(
        pictures, captions, metrics=keys, frequencies=weights, instances=objects, fit=fit
    )
    if save_frequencies:
        document_frequencies([entry.captions for entry in pictures]).save(save_frequencies)
    return report


def _without_references(
    systems: dict[str, list[Entry]], folder: "PictureFolder", split: str | None
) -> Report:
    pictures, captions = line_up_alone(systems, split=split, subset=folder.subset)
    kept, fit = folder.fit(pictures, next(iter(systems.values())))
    owners = [place for place, at in enumerate(kept) for _ in pictures[at].captions]
    return score_fit(
        [replace(pictures[at], captions=()) for at in kept],
        owners,
        {name: [text for at in kept for text in texts[at]] for name, texts in captions.items()},
        replace(fit, pictures=[fit.pictures[place] for place in owners]),
    )


def _check_frequencies_target(path: Path) -> None:
    check_writable(path)
    if path.exists() and path.stat().st_size:
        DocumentFrequencies.load(path)  # refuses any other file, which must not be replaced
