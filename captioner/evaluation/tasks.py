"""What `captioner evaluate` does."""

import os
from collections.abc import Callable
from pathlib import Path

from captioner.captioning.options import CaptionOptions
from captioner.captioning.pipeline import ModelSource
from captioner.data.model_file import ModelFile
from captioner.errors import UsageError
from captioner.evaluation.captions import evaluate_captions
from captioner.evaluation.grounding import THRESHOLD, evaluate_grounding
from captioner.evaluation.job import Evaluation, Job
from captioner.evaluation.retrieval import evaluate_retrieval
from captioner.evaluation.split import Source
from captioner.runtime.options import Device, Precision, RuntimeOptions

AnyPath = str | os.PathLike[str]

TASKS: dict[str, Callable[[Job], Evaluation]] = {
    "captions": evaluate_captions,
    "retrieval": evaluate_retrieval,
    "grounding": evaluate_grounding,
}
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
    threshold: float = THRESHOLD,
    data_folder: Path | None = None,
    mirror: str | None = None,
    device: Device = "auto",
    precision: Precision = "auto",
    encoder_folder: Path | None = None,
) -> Evaluation:
    """Measure a model, by default the shipped one, or an ensemble of several, on one split."""
    if task not in TASKS:
        raise UsageError(f"No task is named {task!r}: {', '.join(TASKS)}.")
    if not 0 < threshold <= 1:
        raise UsageError(f"The threshold must be above 0 and at most 1, not {threshold}.")
    if instances and task == "retrieval":
        raise UsageError("--instances is for the tasks captions and grounding.")
    models = models or ("default",)
    names = [m.header.arch if isinstance(m, ModelFile) else os.fspath(m) for m in models]
    job = Job(
        name=" + ".join(names),
        models=[m if isinstance(m, ModelFile) else ModelFile.load(m) for m in models],
        source=Source(os.fspath(data), Path(images) if images else None, data_folder, mirror),
        split=split,
        limit=limit,
        runtime=RuntimeOptions(device, precision, encoder_folder),
        options=options,
        instances=Path(instances) if instances else None,
        threshold=threshold,
        trained_on=Source(os.fspath(trained_on), None, data_folder, mirror) if trained_on else None,
    )
    return TASKS[task](job)
