"""What `captioner evaluate` does."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from captioner.captioning.options import CaptionOptions
from captioner.data.model_file import ModelFile, ModelSource
from captioner.errors import CaptionerError, UsageError
from captioner.evaluation.captions import evaluate_captions
from captioner.evaluation.grounding import THRESHOLD, evaluate_grounding
from captioner.evaluation.items import DataSource
from captioner.evaluation.job import Evaluation, Job
from captioner.evaluation.localization import evaluate_localization
from captioner.evaluation.retrieval import evaluate_retrieval
from captioner.features.joint import FIT_ENCODERS
from captioner.files import AnyPath
from captioner.matching.loading import UNTRAINED, job_of, open_model
from captioner.output_checks import check_target
from captioner.runtime.options import Device, Precision, RuntimeOptions

TASKS: dict[str, Callable[[Job], Evaluation]] = {
    "captions": evaluate_captions,
    "retrieval": evaluate_retrieval,
    "grounding": evaluate_grounding,
    "localization": evaluate_localization,
}
_MATCHING_TASKS = ("retrieval", "localization")
_DEFAULTS = CaptionOptions()


def evaluate(
    data: AnyPath,
    *models: ModelSource,
    task: str = "captions",
    split: str | None = None,
    images: AnyPath | None = None,
    limit: int | None = None,
    options: CaptionOptions = _DEFAULTS,
    trained_on: AnyPath | None = None,
    instances: AnyPath | None = None,
    fit_encoder: str = "auto",
    threshold: float = THRESHOLD,
    output: AnyPath | None = None,
    overwrite: bool = False,
    caption_key: str | None = None,
    image_key: str | None = None,
    exclude: str | Sequence[str] = (),
    data_folder: AnyPath | None = None,
    mirror: str | None = None,
    device: Device = "auto",
    precision: Precision = "auto",
    encoder_folder: AnyPath | None = None,
) -> Evaluation:
    """Measure a model, by default the shipped one, or an ensemble of several, on one split.

    `fit_encoder` judges Fit: "auto" for the model's own, "siglip", "clip" or "none".
    """
    if task not in TASKS:
        raise UsageError(f"No task is named {task!r}: {', '.join(TASKS)}.")
    if not 0 < threshold <= 1:
        raise UsageError(f"The threshold must be above 0 and at most 1, not {threshold}.")
    if instances and task in _MATCHING_TASKS:
        raise UsageError("--instances is for the tasks captions and grounding.")
    if fit_encoder not in (known := ("auto", *FIT_ENCODERS, "none")):
        raise UsageError(f"Fit has no encoder {fit_encoder!r}: {', '.join(known)}.")
    if fit_encoder in FIT_ENCODERS and task != "captions":
        raise UsageError("--fit-encoder is for the task captions.")
    if output:
        check_target(Path(output), [".json"])
        if Path(output).exists() and not overwrite:
            raise CaptionerError(f"{output} exists already. --overwrite replaces it.")
    pictures, store = (Path(x) if x else None for x in (images, data_folder))
    source = DataSource(os.fspath(data), pictures, store, mirror, caption_key, image_key, exclude)
    models = models or ("default",)
    names = [m.header.arch if isinstance(m, ModelFile) else os.fspath(m) for m in models]
    job = Job(
        name=" + ".join(names),
        models=[_open(model, task, encoder_folder) for model in models],
        source=source,
        split=split,
        limit=limit,
        runtime=RuntimeOptions(device, precision, encoder_folder),
        options=options,
        instances=Path(instances) if instances else None,
        fit_encoder=fit_encoder,
        threshold=threshold,
        trained_on=replace(source, data=os.fspath(trained_on), images=None) if trained_on else None,
    )
    if any(map(job_of, job.models)) and (task not in _MATCHING_TASKS or job.models[1:]):
        raise UsageError("A matching model is measured alone, by --task retrieval or localization.")
    result = TASKS[task](job)
    if output:
        result.save(output)
    return result


def _open(model: ModelSource, task: str, encoder_folder: AnyPath | None) -> ModelFile:
    if task == "localization":
        return open_model(model, "locate", encoder_folder)
    if model == UNTRAINED:
        return open_model(model, "search", encoder_folder)
    return ModelFile.load(model)
