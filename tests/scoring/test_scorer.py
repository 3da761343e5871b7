import math
import random

import pytest

from captioner.errors import CaptionerError, UsageError
from captioner.scoring.scorer import Scorer
from tests.scoring.oracle import captions_of_a_picture


def test_bleu_clips_counts_and_takes_the_shorter_of_two_closest_references():
    scorer = Scorer([["the cat sat", "the cat is the best"]], "bleu")
    scores = scorer.score(["The the the cat."]).scores
    assert scores["Bleu_1"] == pytest.approx(3 / 4)
    assert scores["Bleu_2"] == pytest.approx(math.sqrt(3 / 4 * 1 / 3))
    assert scorer.score(["the cat"]).scores["Bleu_1"] == pytest.approx(math.exp(1 - 3 / 2))


def test_rouge_takes_precision_and_recall_from_different_references():
    scorer = Scorer([["a b c d e f", "a"]], "rouge")
    assert scorer.score(["a b c"]).scores == {"ROUGE_L": 1.0}


def test_several_captions_may_share_a_picture():
    scorer = Scorer([["a red bus"], ["two cats"]], ["CIDEr"])
    result = scorer.score(["two cats", "A red bus.", "two cats"], pictures=[0, 0, 1])
    assert result.per_picture["CIDEr"] == pytest.approx([0, 7.5, 5])


@pytest.mark.parametrize(
    ("references", "captions", "message"),
    [
        ([], [], "no pictures"),
        ([["a"], ["..."]], ["a", "b"], r"1 picture \(index 1\)"),
        (["a dog"], ["a"], "list of captions"),
        ([["a"]], [None], "list of captions"),
        ([["a"]], ["a", "b"], "2 captions for 1"),
    ],
)
def test_bad_input_is_explained(references, captions, message):
    with pytest.raises(CaptionerError, match=message):
        Scorer(references, "bleu").score(captions)


def test_an_unknown_metric_is_wrong_use():
    with pytest.raises(UsageError, match="'blue'"):
        Scorer([["a"]], "cider,blue")


def test_blocks_give_what_the_whole_gives(monkeypatch):
    rng = random.Random(1)
    sets = [captions_of_a_picture(rng, 4) for _ in range(30)]

    def per_picture():
        scores = Scorer([x[1:] for x in sets]).score([x[0] for x in sets])
        return {key: values.tolist() for key, values in scores.per_picture.items()}

    whole = per_picture()
    for module in ("ngrams", "scorer"):
        monkeypatch.setattr(f"captioner.scoring.{module}._BLOCK", 7)
    assert per_picture() == whole
