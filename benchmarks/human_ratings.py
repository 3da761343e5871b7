"""How well each metric agrees with people's ratings of captions, on Flickr8k-Expert."""

import argparse
import csv
from pathlib import Path

import numpy as np

from captioner import Scorer
from captioner.data.datasets import load_dataset
from captioner.features.joint import FIT_ENCODERS, JointSpace
from captioner.runtime.options import RuntimeOptions


def tau_c(scores: np.ndarray, ratings: np.ndarray) -> float:
    """Kendall's tau-c (Stuart, 1953), for ratings with few levels."""
    levels, balance = np.unique(ratings), 0
    for level in levels[1:]:
        lower, these = np.sort(scores[ratings < level]), scores[ratings == level]
        agreeing = lower.searchsorted(these, "left")
        opposed = len(lower) - lower.searchsorted(these, "right")
        balance += int((agreeing - opposed).sum())
    fewest = min(len(levels), len(np.unique(scores)))
    return 2 * balance / (len(scores) ** 2 * (fewest - 1) / fewest)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ratings", type=Path, help="a .tsv of file_name, caption and ratings")
    parser.add_argument("flickr8k", type=Path, help="dataset_flickr8k.json, beside its photos")
    asked = parser.parse_args()
    with asked.ratings.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    photos = {Path(x.name).name: x for x in load_dataset(asked.flickr8k, split="test")}
    # Each rating is one observation, as in the CLIPScore paper.
    rated = [(row, int(rating)) for row in rows for rating in row["ratings"].split()]
    examples = [photos[row["file_name"]] for row, _ in rated]
    captions, ratings = [row["caption"] for row, _ in rated], np.array([x for _, x in rated])

    scorer = Scorer([x.captions for x in examples])
    result = scorer.score(captions)
    print(f"| Metric | tau-c x 100, {len(rated):,} ratings |\n|---|---|")
    for key, scores in result.per_picture.items():
        print(f"| {key} | {100 * tau_c(scores, ratings):.2f} |", flush=True)
    for name in FIT_ENCODERS:
        space = JointSpace(name, RuntimeOptions(), len(photos))
        fit = space.fit(space.readable([x.picture for x in examples]))
        for key, found in fit.statistics(captions, result.tokens, scorer.references).items():
            print(f"| {key}, {name} | {100 * tau_c(found[:, 0], ratings):.2f} |", flush=True)


if __name__ == "__main__":
    main()
