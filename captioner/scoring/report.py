"""The scores of one or more systems on the same pictures."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from hashlib import sha256
from typing import Any

import numpy as np

from captioner import __version__
from captioner.data.annotations import Entry
from captioner.data.tokenizer import tokenize
from captioner.scoring import diagnostics, significance
from captioner.scoring.chair import Chair
from captioner.scoring.fit import Fit
from captioner.scoring.frequencies import DocumentFrequencies
from captioner.scoring.instances import PictureObjects, objects_of
from captioner.scoring.meteor.paraphrases import table_checksum
from captioner.scoring.metrics import KEYS
from captioner.scoring.ngrams import Floats
from captioner.scoring.pairing import label
from captioner.scoring.scorer import Scorer, Scores
from captioner.scoring.wording import counted

logger = logging.getLogger(__name__)

_FEW_PICTURES = 100


@dataclass(frozen=True)
class SystemReport:
    """`p_values` and the differences are from the first system.

    `captions` and `per_picture` follow the report's pictures, or its `owners` if it has them.
    """

    name: str
    scores: dict[str, float]
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    p_values: dict[str, float] = field(default_factory=dict)
    diagnostics: dict[str, float] = field(default_factory=dict)
    captions: Sequence[str] = field(default=(), repr=False)
    per_picture: dict[str, Floats] = field(default_factory=dict, repr=False, compare=False)
    differences: dict[str, float] = field(default_factory=dict)
    difference_intervals: dict[str, tuple[float, float]] = field(default_factory=dict)


@dataclass(frozen=True)
class Report:
    signature: str
    systems: tuple[SystemReport, ...]
    pictures: Sequence[Entry] = field(default=(), repr=False)
    # Without references a picture may have several captions. This is each caption's picture.
    owners: Sequence[int] = field(default=(), repr=False)

    def as_json(self) -> dict[str, Any]:
        """What `--json` prints."""
        parts = (
            "name",
            "scores",
            "intervals",
            "differences",
            "difference_intervals",
            "p_values",
            "diagnostics",
        )
        systems = [{key: x for key in parts if (x := getattr(s, key))} for s in self.systems]
        count = {"pictures": len(self.pictures)} if self.pictures else {}
        return {"signature": self.signature, **count, "systems": systems}


def score_captions(
    pictures: Sequence[Entry],
    systems: Mapping[str, Sequence[str]],
    *,
    metrics: str | Iterable[str] = KEYS,
    frequencies: DocumentFrequencies | None = None,
    instances: Sequence[PictureObjects] | None = None,
    fit: Fit | None = None,
) -> Report:
    """Score each system's captions, which are in the order of `pictures`."""
    names = [label(entry, at) for at, entry in enumerate(pictures)]
    objects = None if instances is None else objects_of(pictures, instances)
    scorer = Scorer([x.captions for x in pictures], metrics, frequencies=frequencies, names=names)
    signature = _signature(_reference_facts(scorer, frequencies), fit)
    chair = None if objects is None else Chair(objects, scorer.references)
    diagnostics.warn_about_text("References", [" ".join(x.captions) for x in pictures], names)
    if "CIDEr" in scorer.keys and not frequencies and len(pictures) < _FEW_PICTURES:
        logger.warning(
            "CIDEr weighs words by the references of all pictures, so on %s it is %s. Give "
            "`score` a larger set's weights with --frequencies, saved by --save-frequencies.",
            counted(len(pictures), "picture"),
            "always 0" if len(pictures) == 1 else "not comparable with published figures",
        )

    def measured(name: str, captions: Sequence[str]) -> tuple[SystemReport, Scores]:
        result = scorer.score(captions)
        diagnostics.warn_about_text(name, captions, names)
        diagnostics.warn_about_tokens(name, result.tokens, scorer.references, names)
        more = chair.statistics(result.tokens) if chair else {}
        more |= fit.statistics(captions, result.tokens, scorer.references) if fit else {}
        result = Scores((*result.keys, *more), result.statistics | more, result.tokens)
        return _described(name, captions, result), result

    reports = _compared(map(measured, systems, systems.values()))
    return Report(signature, reports, pictures)


def score_fit(
    pictures: Sequence[Entry], owners: Sequence[int], systems: Mapping[str, Sequence[str]], fit: Fit
) -> Report:
    """Fit alone, which needs no references. Caption i is of `pictures[owners[i]]`."""
    names = [label(pictures[at], at) for at in owners]

    def measured(name: str, captions: Sequence[str]) -> tuple[SystemReport, Scores]:
        tokens = list(map(tokenize, captions))
        diagnostics.warn_about_text(name, captions, names, has_references=False)
        diagnostics.warn_about_tokens(name, tokens, [], names)
        result = Scores(("Fit",), fit.statistics(captions, tokens, None), tokens)
        sums = np.zeros((len(pictures), 2))  # a picture's captions are resampled together
        np.add.at(sums, np.asarray(owners), result.statistics["Fit"])
        return _described(name, captions, result), replace(result, statistics={"Fit": sums})

    reports = _compared(map(measured, systems, systems.values()))
    signature = _signature({"pictures": len(pictures), "captions": len(owners)}, fit)
    return Report(signature, reports, pictures, owners)


def _described(name: str, captions: Sequence[str], result: Scores) -> SystemReport:
    return SystemReport(
        name,
        result.scores,
        diagnostics=diagnostics.describe(result.tokens),
        captions=captions,
        per_picture=result.per_picture,
    )


def _compared(systems: Iterable[tuple[SystemReport, Scores]]) -> tuple[SystemReport, ...]:
    """Adds intervals, and tests each system against the first."""
    reports: list[SystemReport] = []
    baseline: tuple[Scores, dict[str, Floats]] | None = None
    for report, result in systems:
        samples = significance.resampled(result)
        report = replace(report, intervals=significance.percentiles(samples))
        if baseline:
            first, first_samples = baseline
            gaps = {key: x - first_samples[key] for key, x in samples.items()}
            report = replace(
                report,
                differences={key: x - first.scores[key] for key, x in result.scores.items()},
                difference_intervals=significance.percentiles(gaps),
                p_values=significance.p_values(result, first),
            )
        reports.append(report)
        baseline = baseline or (result, samples)
    for key in reports[0].scores if reports else ():
        values = significance.corrected([report.p_values[key] for report in reports[1:]])
        for report, value in zip(reports[1:], values, strict=True):
            report.p_values[key] = value
    return tuple(reports)


def _signature(facts: Mapping[str, object], fit: Fit | None) -> str:
    """All that a score depends on."""
    facts = {"captioner": __version__, **facts, **({"fit": fit.signature()} if fit else {})}
    facts |= {"resamples": significance.RESAMPLES, "scale": "x1"}
    return "|".join(f"{name}:{value}" for name, value in facts.items())


def _reference_facts(scorer: Scorer, frequencies: DocumentFrequencies | None) -> dict[str, object]:
    """The hash does not depend on the order of the references."""
    texts = sorted("\t".join(sorted(map(" ".join, each))) for each in scorer.references)
    digest = sha256()
    for at, text in enumerate(texts):
        digest.update(b"\n" * bool(at) + text.encode(errors="surrogatepass"))
    facts = {
        "tokenizer": "ptb",
        "pictures": len(texts),
        "references": sum(map(len, scorer.references)),
        "hash": digest.hexdigest()[:8],
    }
    if "CIDEr" in scorer.keys:
        facts["df"] = frequencies.fingerprint() if frequencies else "references"
    if "METEOR" in scorer.keys:
        facts["meteor"] = f"1.5-{table_checksum()}"
    return facts
