import json
import math
import shutil

import pytest
from click.testing import CliRunner

from captioner import evaluate, score
from captioner.cli import cli
from captioner.data import annotations
from captioner.data.annotations import Entry
from captioner.evaluation.captions import novel_share


@pytest.fixture
def run(tiny_model, shapes):
    def run(*flags, data=shapes):
        words = ["evaluate", data, "--model", tiny_model, *flags]
        return CliRunner().invoke(cli, list(map(str, words)))

    return run


def scores(result):
    return result.report.systems[0].scores


def test_its_scores_are_those_of_its_captions(run, shapes, tmp_path):
    found = json.loads(run("--json", "-o", tmp_path / "a.json").stdout)
    again = score([tmp_path / "a.json"], [shapes], split="test").systems[0].scores
    assert found["systems"][0]["scores"].items() > again.items()
    assert found["systems"][0]["scores"]["novel"] == 0
    assert "split:test" in found["signature"]


def test_the_annotations_are_read_once(tiny_model, shapes, monkeypatch):
    read, files = annotations.read_file, []
    monkeypatch.setattr(annotations, "read_file", lambda *x: files.append(x[0]) or read(*x))
    evaluate(shapes, tiny_model)
    assert files == [shapes]


def test_perplexity_is_what_training_measured(tiny_run, tiny_model, shapes):
    expected = pytest.approx(math.exp(tiny_run.validation["val_loss"]), rel=0.01)
    assert scores(evaluate(shapes, tiny_model, split="val"))["perplexity"] == expected
    assert scores(evaluate(shapes, tiny_model, tiny_model, split="val"))["perplexity"] == expected


def test_a_caption_is_novel_by_its_tokens():
    training = [Entry(None, None, ("a dog .", "A cat"), "train")]
    assert novel_share(["A dog.", "A dog runs.", "A dog runs.", "A cat."], training) == 0.5


def test_novelty_can_be_judged_against_other_data(run, tmp_path):
    (tmp_path / "a.json").write_text(
        json.dumps({"a.jpg": ["A red square", "A red square on paper"]})
    )
    found = json.loads(run("--json", "--trained-on", tmp_path / "a.json").stdout)
    assert found["systems"][0]["scores"]["novel"] == 0.75


@pytest.mark.parametrize("members", [1, 2])
def test_each_colour_retrieves_its_own_captions(tiny_model, shapes, members):
    found = scores(evaluate(shapes, *[tiny_model] * members, task="retrieval"))
    assert found["image_to_text_R@1"] == found["text_to_image_R@1"] == 1


def test_limit_counts_the_splits_pictures(run):
    assert "pictures:3|captions:6" in run("--task=retrieval", "--limit=3").stdout
    assert "pictures:7|" in run("--task=grounding", "--limit=7", "--split=train").stdout


def test_grounding_lists_each_word(tiny_model, shapes):
    result = evaluate(shapes, tiny_model, task="grounding")
    rows = result.as_json()["words"]
    assert {row["word"]: row["count"] for row in rows}.items() >= {("square", 4), ("red", 1)}
    mean = sum(row["count"] * row["grounding"] for row in rows) / sum(r["count"] for r in rows)
    assert scores(result)["grounding"] == pytest.approx(mean)


@pytest.mark.parametrize("damage", ["unlink", "touch"])
def test_a_lost_picture_is_named_and_fails_the_run(run, shapes, tmp_path, damage):
    folder = shutil.copytree(shapes.parent, tmp_path / "copy")
    (folder / "31.png").unlink()
    if damage == "touch":
        (folder / "31.png").touch()
    result = run("--task=grounding", data=folder / shapes.name)
    assert (result.exit_code, "31.png" in result.stderr) == (1, True)
    assert "pictures:3" in result.stdout


def test_an_output_is_replaced_only_when_asked(run, tmp_path):
    (target := tmp_path / "a.json").write_text("mine")
    assert run("--task=grounding", "-o", target).exit_code == 1
    assert target.read_text() == "mine"
    run("--task=grounding", "-o", target, "--overwrite")
    assert json.loads(target.read_text())["words"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--split=none", "There is no split 'none'"),
        ("--limit=0", "limit must be at least 1"),
        ("--threshold=0", "threshold must be above 0"),
        ("--task=grounding --model=default", "An ensemble has no attention"),
    ],
)
def test_wrong_use_is_refused(run, flags, message):
    result = run(*flags.split())
    assert result.exit_code == 2
    assert message in result.stderr
