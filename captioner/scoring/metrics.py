"""The metrics by name, and how each turns per-picture statistics into scores.

Statistics add up over pictures. So one function gives a picture's score, the corpus's score and a
bootstrap sample's score, from one row, the sum of all rows and a weighted sum.
"""

import re
from collections.abc import Iterable, Mapping

import numpy as np

from captioner.errors import UsageError
from captioner.scoring import bleu
from captioner.scoring.meteor import metric as meteor
from captioner.scoring.ngrams import Floats

KEYS = ("Bleu_1", "Bleu_2", "Bleu_3", "Bleu_4", "METEOR", "ROUGE_L", "CIDEr")
_SPELLINGS = {key.lower().replace("_", ""): (key,) for key in KEYS} | {
    "all": KEYS,
    "bleu": KEYS[:4],
    "rouge": ("ROUGE_L",),
    "ciderd": ("CIDEr",),
}
_FORMULAS = {"Bleu": bleu.scores, "METEOR": meteor.scores}  # any other metric is a ratio


def metric_keys(names: str | Iterable[str]) -> tuple[str, ...]:
    """pycocoevalcap's keys for names such as "bleu,cider" or ["BLEU-4", "ROUGE_L"]."""
    chosen: set[str] = set()
    for name in re.findall(r"[^,\s]+", names) if isinstance(names, str) else names:
        spelling = re.sub("[-_@]", "", name.lower())
        if spelling not in _SPELLINGS:
            raise UsageError(f"There is no metric {name!r}. Choose from bleu, {', '.join(KEYS)}.")
        chosen.update(_SPELLINGS[spelling])
    if not chosen:
        raise UsageError("Name at least one metric.")
    return tuple(key for key in KEYS if key in chosen)


def mean_statistics(values: Iterable[float]) -> Floats:
    """(pictures, 2) statistics for a metric whose corpus score is the mean."""
    column = np.fromiter(values, np.float64)
    return np.column_stack([column, np.ones(len(column))])


def scores_from(sums: Mapping[str, Floats], keys: Iterable[str]) -> dict[str, Floats]:
    """(rows,) scores for each key, from each metric's (rows, statistics) sums."""
    scores: dict[str, Floats] = {}
    for metric, rows in sums.items():
        if metric in _FORMULAS:
            scores |= _FORMULAS[metric](rows)
        else:
            scores[metric] = rows[:, 0] / np.maximum(1, rows[:, 1])
    return {key: scores[key] for key in keys}
