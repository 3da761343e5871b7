"""Phrase localization as Wang et al. measure it: rank a picture's boxes for each phrase."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from captioner.arrays import Floats
from captioner.data.annotations.entities import Phrase, is_entities, read_phrases
from captioner.errors import CaptionerError, UsageError
from captioner.evaluation.job import Evaluation, Job
from captioner.evaluation.retrieval import matcher_inputs
from captioner.matching.boxes import overlaps, rank_boxes
from captioner.matching.loading import check_job, job_of
from captioner.matching.snippets import DEFAULT_BONUS, region_scores, viterbi
from captioner.matching.texts import WORD, ClipText, embed_texts, numbered, phrase_prompt
from captioner.runtime.matcher import MatcherRunner, Regions

RIGHT_OVERLAP = 0.5
_CUTOFFS = (1, 5, 10)
_WHOLE_PICTURE = np.array([[0, 0, 1, 1]], np.float32)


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
    scores = localization_scores(*matcher_inputs(job, split), phrases)
    return job.result(split, scores, f"phrases:{sum(map(len, phrases))}")


def localization_scores(
    runner: MatcherRunner, clip: ClipText, regions: Regions, phrases: Sequence[Sequence[Phrase]]
) -> dict[str, float]:
    """R@k, mAP, the candidates' upper bound and the whole-picture box's R@1, all from 0 to 1."""
    if not any(phrases):
        raise CaptionerError("No picture of this split has a phrase with a box.")
    places = [place for place, some in enumerate(phrases) if some]
    phrases = [phrases[place] for place in places]
    each = _box_scores(runner, clip, regions.vectors[places], phrases)
    ranks, reachable, whole = [], [], []
    by_text = defaultdict(list)
    for some, boxes, scores in zip(phrases, regions.boxes[places], each, strict=True):
        truth = np.array([phrase.box for phrase in some], np.float32)
        is_right = overlaps(truth, boxes) >= RIGHT_OVERLAP
        reachable.append(is_right.any(1))
        whole.append(overlaps(truth, _WHOLE_PICTURE)[:, 0] >= RIGHT_OVERLAP)
        for row, (order, is_new) in enumerate(zip(*rank_boxes(scores, boxes), strict=True)):
            hits = is_right[row, order[is_new]]
            ranks.append(1 + hits.argmax() if hits.any() else np.inf)
            first_hit = hits & (hits.cumsum() == 1)
            by_text[phrase_prompt(some[row].text)].append((scores[row, order[is_new]], first_hit))
    return {f"R@{k}": float(np.mean(np.array(ranks) <= k)) for k in _CUTOFFS} | {
        "mAP": float(np.mean([average_precision(uses) for uses in by_text.values()])),
        "upper_bound": float(np.hstack(reachable).mean()),
        "whole_picture_R@1": float(np.hstack(whole).mean()),
    }


def average_precision(uses: Sequence[tuple[Floats, NDArray[np.bool_]]]) -> float:
    """Over all uses of one phrase, each with its boxes' scores and at most one box marked right."""
    scores, is_right = (np.concatenate(column) for column in zip(*uses, strict=True))
    found_at = 1 + np.flatnonzero(is_right[np.argsort(-scores, kind="stable")])
    return float((np.arange(1, len(found_at) + 1) / found_at).sum() / len(uses))


def _box_scores(
    runner: MatcherRunner, clip: ClipText, regions: Floats, phrases: Sequence[Sequence[Phrase]]
) -> Iterator[Floats]:
    """For each picture, [phrases, R]. A model of words reads the phrase within its sentence."""
    texts = [[x.sentence if runner.by_word else phrase_prompt(x.text) for x in p] for p in phrases]
    distinct, rows = numbered(texts)
    parts = embed_texts(runner, clip, distinct)
    for some, numbers, vectors in zip(phrases, rows, regions, strict=True):
        read = list(zip(some, map(parts.of, numbers), strict=True))
        if runner.by_word:
            yield np.concatenate([_aligned(x, region_scores(y, vectors)) for x, y in read])
        else:
            yield np.concatenate([text for _, text in read]) @ vectors.T


def _aligned(phrase: Phrase, scores: Floats) -> Floats:
    """[1, R]: first the region that the MRF gives the phrase's last word, its head in English."""
    starts = [word.start() for word in WORD.finditer(phrase.sentence)][: len(scores)]
    first, end = np.searchsorted(starts, [phrase.start, phrase.start + len(phrase.text)])
    row: Floats = scores[min(first, end - 1) : end].mean(0, keepdims=True)
    row[0, viterbi(scores, DEFAULT_BONUS)[end - 1]] = row.max() + 1e-3
    return row
