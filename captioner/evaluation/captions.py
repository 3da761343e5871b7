"""The captions task: all of `score`'s metrics, perplexity, and the share of new captions."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from captioner.arrays import Floats
from captioner.captioning.concept_describer import describer_for
from captioner.captioning.describer import Batch, Description
from captioner.captioning.ensemble import Ensemble
from captioner.captioning.options import CaptionOptions
from captioner.captioning.teacher_forcing import follow
from captioner.data.annotations import Entry
from captioner.data.model_file import ModelFile
from captioner.data.picture_ids import coco_id
from captioner.data.tokenizer import tokenize
from captioner.errors import CaptionerError
from captioner.evaluation.job import Evaluation, Job
from captioner.evaluation.split import Split
from captioner.features.joint import FIT_ENCODERS, JointSpace
from captioner.runtime.decoder import DecoderRunner
from captioner.scoring.fit import Fit
from captioner.scoring.instances import read_instances
from captioner.scoring.report import score_captions

log = logging.getLogger(__name__)


def evaluate_captions(job: Job) -> Evaluation:
    known = job.trained_on and [e for e in job.trained_on.entries() if e.split in ("train", None)]
    instances = read_instances(job.instances) if job.instances else None
    decoding = Decoding(job.models, split := job.load_split())
    captions = decoding.write(job.options)
    fit = _fit(job, split, captions)
    report = score_captions(split.entries, {job.name: captions}, instances=instances, fit=fit)
    [system] = report.systems
    scores = system.scores | {"perplexity": decoding.perplexity()}
    if training := known or split.training:
        scores["novel"] = novel_share(captions, training)
    signature = "|".join([report.signature, f"split:{split.name}", *job.decoding_settings()])
    report = replace(report, signature=signature, systems=(replace(system, scores=scores),))
    return Evaluation(report, split.left_out, captions=coco_results(split, captions))


def _fit(job: Job, split: Split, captions: Sequence[str]) -> Fit | None:
    """Unless asked, it fetches no encoder but the model's own, and never fails the run."""

    def of(encoder: str) -> Fit:
        space = JointSpace(encoder, job.runtime, len(split.examples))
        space.prepare(captions)
        return space.fit(space.readable([x.picture for x in split.examples if x.picture]))

    if job.fit_encoder != "auto":
        return None if job.fit_encoder == "none" else of(job.fit_encoder)
    own = job.models[0].header.encoder.entry
    if not (name := next((name for name, x in FIT_ENCODERS.items() if x is own), None)):
        log.info("%s reads no text, so Fit needs --fit-encoder.", own.name)
        return None
    try:
        return of(name)
    except CaptionerError as error:
        log.warning("Fit and RefFit are left out. %s", error)
        return None


class Decoding:
    """A model, or an ensemble, on the cached features of a split."""

    def __init__(self, models: Sequence[ModelFile], split: Split) -> None:
        self._models, self._split = models, split
        self.decoders = [DecoderRunner.of_file(model, split.device) for model in models]

    def describe(self, options: CaptionOptions) -> list[Description]:
        split, describer = self._split, describer_for(self._models[0], options)
        ensemble = Ensemble(self._models, self.decoders)

        def work(rows: Sequence[int]) -> list[Description]:
            features = [split.features(rows, member) for member in range(len(self._models))]
            keys = [split.examples[row].key for row in rows]
            return describer.describe(
                Batch(partial(ensemble.begin, features), features[0].pooled, keys)
            )

        return split.map(work, "Captioning")

    def write(self, options: CaptionOptions) -> list[str]:
        return [x.caption.text for x in self.describe(options)]

    def perplexity(self) -> float:
        """Of the references, for each word and each end. An ensemble takes its members' mean."""

        def work(rows: Sequence[int]) -> list[Floats]:
            members = zip(
                *(self._log_probs(m, rows) for m in range(len(self._models))), strict=True
            )
            return [np.logaddexp.reduce(np.stack(each)) - math.log(len(each)) for each in members]

        return math.exp(-np.concatenate(self._split.map(work, "Reading the references")).mean())

    def _log_probs(self, member: int, rows: Sequence[int]) -> Iterator[Floats]:
        encode, split = self._models[member].vocabulary.encode, self._split
        sentences = [list(map(encode, split.examples[row].captions)) for row in rows]
        for traces in follow(self.decoders[member].begin(split.features(rows, member)), sentences):
            yield np.concatenate([trace.log_probs for trace in traces])


def novel_share(captions: Sequence[str], training: Sequence[Entry]) -> float:
    """The share of captions whose tokens are not those of any training caption."""
    written = [tuple(tokenize(text)) for text in captions]
    unseen = set(written)
    unseen.difference_update(tuple(tokenize(text)) for entry in training for text in entry.captions)
    return sum(tokens in unseen for tokens in written) / len(written)


def coco_results(split: Split, captions: Sequence[str]) -> list[dict[str, object]]:
    return [
        {
            "image_id": (coco_id(x.name) or x.name) if x.id is None else x.id,
            "file_name": x.name,
            "caption": caption,
        }
        for x, caption in zip(split.examples, captions, strict=True)
    ]
