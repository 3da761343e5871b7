"""Caption pictures, train captioning models and score captions."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

# Nothing leaves the machine: these libraries report usage unless told not to before their import.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

__version__ = "0.4.0"

if TYPE_CHECKING:
    from captioner.captioning.explanation import Explanation as Explanation
    from captioner.captioning.explanation import explain as explain
    from captioner.captioning.options import CaptionOptions as CaptionOptions
    from captioner.captioning.pipeline import Caption as Caption
    from captioner.captioning.pipeline import Captioner as Captioner
    from captioner.captioning.regions import RegionCaptioner as RegionCaptioner
    from captioner.data.annotations import read_annotations as read_annotations
    from captioner.data.datasets import download_coco as download_coco
    from captioner.data.pictures import PictureError as PictureError
    from captioner.errors import CaptionerError as CaptionerError
    from captioner.evaluation.job import Evaluation as Evaluation
    from captioner.jobs.caption import CaptionSummary as CaptionSummary
    from captioner.jobs.caption import caption_files as caption_files
    from captioner.jobs.evaluate import evaluate as evaluate
    from captioner.jobs.score import score as score
    from captioner.matching.boxes import Region as Region
    from captioner.matching.regions import Aligner as Aligner
    from captioner.matching.regions import Locator as Locator
    from captioner.matching.search import Searcher as Searcher
    from captioner.outputs.explanation_figure import draw_explanation as draw_explanation
    from captioner.outputs.results import Captioned as Captioned
    from captioner.review.serving import review_files as review_files
    from captioner.scoring.report import Report as Report
    from captioner.scoring.scorer import Scorer as Scorer
    from captioner.training.run import train as train
    from captioner.training.trainer import TrainingResult as TrainingResult

# Imported on first use, so that `import captioner` costs nothing.
_HOMES = {
    "CaptionerError": "errors",
    "Caption": "captioning.pipeline",
    "Captioner": "captioning.pipeline",
    "CaptionOptions": "captioning.options",
    "caption_files": "jobs.caption",
    "Captioned": "outputs.results",
    "CaptionSummary": "jobs.caption",
    "explain": "captioning.explanation",
    "Explanation": "captioning.explanation",
    "draw_explanation": "outputs.explanation_figure",
    "evaluate": "jobs.evaluate",
    "Evaluation": "evaluation.job",
    "Aligner": "matching.regions",
    "Locator": "matching.regions",
    "Region": "matching.boxes",
    "RegionCaptioner": "captioning.regions",
    "Searcher": "matching.search",
    "PictureError": "data.pictures",
    "review_files": "review.serving",
    "Report": "scoring.report",
    "Scorer": "scoring.scorer",
    "score": "jobs.score",
    "TrainingResult": "training.trainer",
    "train": "training.run",
    "download_coco": "data.datasets",
    "read_annotations": "data.annotations",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
