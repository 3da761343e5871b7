"""The grounding task of Lu et al.: how much a model looks for each word, and how well it aims."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from captioner.captioning.concept_describer import describer_for
from captioner.captioning.teacher_forcing import Gaze, gaze, require_attention, retrace
from captioner.data.english import DANGLING_WORDS
from captioner.errors import UsageError
from captioner.evaluation.captions import Decoding
from captioner.evaluation.job import Evaluation, Job, report_on
from captioner.evaluation.object_overlaps import localize_objects
from captioner.outputs.row_tables import Row
from captioner.runtime.decoder import DecoderRunner
from captioner.scoring.coco_objects import mentions
from captioner.scoring.instances import objects_of, read_instances
from captioner.scoring.report import SystemReport

THRESHOLD = 0.3


def evaluate_grounding(job: Job) -> Evaluation:
    model, *others = job.models
    if others:
        raise UsageError("An ensemble has no attention of its own. Name one model.")
    has_sentinel = require_attention(model, DecoderRunner.of_file(model, "cpu"))
    if not (has_sentinel or job.instances):
        raise UsageError(
            f"The {model.header.arch} model has no sentinel, and so no grounding probability. "
            "With --instances its attention is measured as a localizer."
        )
    instances = read_instances(job.instances) if job.instances else None
    split = job.load_split()
    objects = None if instances is None else objects_of(split.entries, instances)
    decoding = Decoding(job.models, split)
    described, describer = decoding.describe(job.options), describer_for(model, job.options)
    captions = [x.caption.text for x in described]

    def look(rows: Sequence[int]) -> list[Gaze]:
        some = (described[row] for row in rows)
        leads = [describer.lead(x.caption.text, x.subject, x.is_extra) for x in some]
        return list(map(gaze, retrace(decoding.decoders[0], split.features(rows), leads)))

    sentences = [[x.strip() for x in model.vocabulary.tokens(text)] for text in captions]
    gazes = split.map(look, "Following the attention")
    scores, words = _by_word(sentences, gazes) if has_sentinel else ({}, [])
    settings, intervals, tables = job.decoding_settings(), {}, {"words": words}
    if objects:
        found = localize_objects(sentences, gazes, objects, job.threshold)
        scores, intervals = scores | found.scores, found.intervals
        tables |= {"classes": found.classes, "sizes": found.sizes}
        settings += [f"threshold:{job.threshold}", f"central_side:{found.central_side:.2f}"]
    system = SystemReport(job.name, scores, intervals)
    report = report_on(split.name, len(split.examples), system, *settings)
    tables = {title: rows for title, rows in tables.items() if rows}
    return Evaluation(report, split.left_out, tables)


def _by_word(
    sentences: Sequence[Sequence[str]], gazes: Sequence[Gaze]
) -> tuple[dict[str, float], list[Row]]:
    """The mean grounding of kinds of word, and a row for each word, the commonest first."""
    by_word, of_objects = defaultdict(list), []
    for tokens, (_, grounding) in zip(sentences, gazes, strict=True):
        assert grounding is not None
        for token, value in zip(tokens, grounding.tolist(), strict=True):
            by_word[token].append(value)
        of_objects += [float(grounding[mention.start]) for mention in mentions(tokens)]
    kinds = {
        "grounding": [x for values in by_word.values() for x in values],
        "grounding_object_words": of_objects,
        "grounding_function_words": [x for w in by_word if w in DANGLING_WORDS for x in by_word[w]],
    }
    rows: list[Row] = [
        {"word": word, "count": len(values), "grounding": fmean(values)}
        for word, values in sorted(by_word.items(), key=lambda pair: -len(pair[1]))
    ]
    return {name: fmean(values) for name, values in kinds.items() if values}, rows
