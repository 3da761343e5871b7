"""What `score` is given: files with several fields, dicts and lists."""

from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from captioner import CaptionerError, read_annotations, score
from captioner.cli import cli

TRUTH = {"owl.jpg": ["an owl sits", "a bird"], "fox.jpg": ["a fox runs", "a red animal"]}
RESULTS = {"owl.jpg": "an owl sits", "fox.jpg": "nothing alike"}


@pytest.fixture(autouse=True)
def in_tmp(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rouge(results, references=TRUTH, **options):
    report = score(results, references, metrics="rouge", **options)
    return [system.scores["ROUGE_L"] for system in report.systems]


def table(heading):
    rows = [f"{name},{TRUTH[name][0]},{text}" for name, text in RESULTS.items()]
    Path("run.csv").write_text("\n".join([heading, *rows]))
    return "run.csv"


def test_the_prediction_is_scored_and_not_the_truth_beside_it():
    path = table("image,caption,prediction")
    assert rouge(path) == rouge([path], path) == rouge(path, read_annotations(path)) == [0.5]


def test_a_key_never_scores_a_column_against_itself():
    path = table("image,caption,mine")
    assert rouge(path, caption_key="mine") == rouge(path, path, caption_key="mine") == [0.5]
    path = table("image,theirs,mine")
    with pytest.raises(CaptionerError, match="--reference-key"):
        rouge(path, path, caption_key="mine")
    assert rouge(path, path, caption_key="mine", reference_key="theirs") == [0.5]
    assert rouge(RESULTS, path, caption_key="theirs") == [0.5]
    with pytest.raises(CaptionerError, match=r"Neither .* 'typo'"):
        rouge(RESULTS, caption_key="typo")


def test_dicts_and_lists():
    texts, lists = list(RESULTS.values()), list(TRUTH.values())
    records = [{"image_id": np.int64(at), "caption": text} for at, text in enumerate(texts)]
    assert rouge(RESULTS) == rouge(texts, lists) == rouge(records, dict(enumerate(lists))) == [0.5]
    assert rouge({"old": RESULTS, "new": {x: y[1] for x, y in TRUTH.items()}}) == [0.5, 1.0]
    with pytest.raises(CaptionerError, match=r"absent\.json: No such file"):
        rouge(["absent.json"])


def test_bare_lists_pair_with_named_pictures_only_on_request():
    with pytest.raises(CaptionerError, match="--in-order"):
        rouge(RESULTS, list(TRUTH.values()))
    assert rouge(RESULTS, list(TRUTH.values()), in_order=True) == [0.5]
    assert rouge(list(RESULTS.values()), in_order=True) == [0.5]


def test_a_picture_whose_references_are_all_flagged_is_left_out(caplog):
    truth = TRUTH | {"fox.jpg": [{"caption": "asdf", "is_rejected": True}]}
    assert rouge(RESULTS, truth) == [1.0]
    assert "1 picture (fox.jpg) without references" in caplog.text


def test_markers_count_as_words_with_a_warning(caplog):
    [value] = rouge({"owl.jpg": "startseq an owl sits endseq"}, subset=True)
    assert value == pytest.approx(2.44 * 0.6 / (1 + 1.44 * 0.6))
    assert "markers such as <start>" in caplog.text


def test_names_reach_the_terminal_without_their_control_codes():
    Path("a.csv").write_text("image,text\n\x1b[2Jowl.jpg,\nfox.jpg,a fox")
    Path("b.csv").write_text("image,text\n\x1b[2Jowl.jpg,an owl\nfox.jpg,a fox")
    for references, status in (("b.csv", 0), (table("image,text,mine"), 1)):
        arguments = ["score", "a.csv", "-r", references, "--metrics", "rouge"]
        result = CliRunner().invoke(cli, arguments, color=True)
        assert result.exit_code == status
        assert "\x1b" not in result.output
        assert r"\x1b[2Jowl.jpg" in result.stderr
