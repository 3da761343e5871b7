"""The tasks of the matching models: retrieval in both directions, and phrase localization."""

from pathlib import Path

import numpy as np

from captioner.data.annotations.entities import is_entities, read_phrases
from captioner.errors import UsageError
from captioner.evaluation.job import Evaluation, Job
from captioner.evaluation.localization import localization_scores
from captioner.evaluation.matching import matching_scores
from captioner.evaluation.split import Split
from captioner.features.text import TextCache
from captioner.matching.loading import check_job, job_of
from captioner.matching.texts import ClipText
from captioner.runtime.matcher import MatcherRunner, Regions


def evaluate_matching(job: Job) -> Evaluation:
    if job_of(job.models[0]) != "align":
        check_job(job.models[0], "search")
    split = job.load_split()
    captions = [example.captions for example in split.examples]
    scores = matching_scores(*_looked_at(job, split), captions)
    report = job.report(split, scores, f"captions:{sum(map(len, captions))}")
    return Evaluation(report, split.left_out)


def evaluate_localization(job: Job) -> Evaluation:
    if job_of(job.models[0]) != "align":
        check_job(job.models[0], "locate")
    folder = Path(job.source.data)
    if not is_entities(folder):
        raise UsageError(
            f"{folder} has no phrases with boxes. Name a folder in the Flickr30k Entities layout, "
            "which holds Sentences and Annotations."
        )
    split = job.load_split()
    phrases = [read_phrases(folder, example.name) for example in split.examples]
    scores = localization_scores(*_looked_at(job, split), phrases)
    report = job.report(split, scores, f"phrases:{sum(map(len, phrases))}")
    return Evaluation(report, split.left_out)


def _looked_at(job: Job, split: Split) -> tuple[MatcherRunner, ClipText, Regions]:
    from captioner.runtime.torch_matcher import load_matcher

    runner = MatcherRunner.of_module(load_matcher(job.models[0]).to(split.device), split.device)
    seen = split.map(lambda rows: zip(*runner.see(split.features(rows)), strict=True), "Matching")
    regions = Regions(*map(np.stack, zip(*seen, strict=True)))
    return runner, TextCache(split.device, job.runtime.encoder_folder).encode, regions
