"""Opens a matching model, and checks that it can do what is asked of it."""

from dataclasses import asdict
from pathlib import Path
from typing import Literal

from captioner.cache import cached
from captioner.data.model_file import SHIPPED, Habits, Header, ModelFile, ModelSource, holds_model
from captioner.errors import UsageError
from captioner.files import AnyPath
from captioner.runtime.graphs import graph_entry
from captioner.runtime.matcher import MATCHING_ARCHS

Job = Literal["search", "locate", "align"]  # also the names of the shipped models

UNTRAINED = "clip"
_MAKES: dict[Job, str] = {
    "search": "--arch two-branch or cca on pictures with captions",
    "locate": "--arch two-branch or cca on phrases with boxes",
    "align": "--arch alignment",
}


def job_of(model: ModelFile) -> Job | None:
    """What the model is for; None for a captioner."""
    if model.header.arch not in MATCHING_ARCHS:
        return None
    if model.header.arch == "alignment":
        return "align"
    return "locate" if model.header.settings["regions"] > 1 else "search"


def open_model(source: ModelSource, job: Job, encoder_folder: AnyPath | None) -> ModelFile:
    """A file, "default" for the job's shipped model, or "clip" or "large" for an encoder alone."""
    if source == UNTRAINED and job != "align" and not holds_model(source):
        return _untrained(job, encoder_folder)
    if source == "large" and job == "search" and not holds_model(source):
        return _untrained(source, encoder_folder)
    return ModelFile.load(SHIPPED[job] if source == "default" else source)


def check_job(model: ModelFile, job: Job) -> None:
    if job_of(model) != job:
        raise UsageError(
            f"This {model.header.arch} model cannot {job}. "
            f"That takes one trained with {_MAKES[job]}."
        )


def _untrained(name: str, encoder_folder: AnyPath | None) -> ModelFile:
    """Linear branches that only undo the projection. Regions take the shipped candidate boxes."""
    shipped = ModelFile.load(SHIPPED[name])

    def build(path: Path) -> None:
        from captioner.runtime.torch_matcher import untrained_matcher

        matcher = untrained_matcher(shipped, encoder_folder)
        header = Header(
            arch="cca",
            settings=asdict(matcher.settings),
            encoder=shipped.header.encoder,
            words=(),
            habits=Habits(max_length=1),
        )
        weights = {name: value.numpy() for name, value in matcher.state_dict().items()}
        model = ModelFile(header, {}).with_part("projection", shipped.projection._asdict())
        model.with_part("network", weights).save(path, exact=True)

    return cached(graph_entry("untrained.safetensors", shipped.digest), build, ModelFile.load)
