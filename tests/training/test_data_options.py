"""Captions without pictures, --extra, and the options that say how to read a set."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

from captioner.cli import cli
from captioner.data.model_file import ModelFile
from captioner.features.text import TextCache
from captioner.training.captioning.cross_entropy import CrossEntropy
from tests.matching.conftest import bag_of_words
from tests.toys import COLOURS, TINY_RECIPE, write_shapes


def command(*words):
    result = CliRunner().invoke(cli, [*map(str, words), "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


@pytest.fixture
def flags(tmp_path, recipe_file, encoder_folder):
    where = ["--encoder-folder", encoder_folder, "--device", "cpu"]
    return ["--out", tmp_path / "run", "--recipe", recipe_file, *where]


def test_text_alone_teaches_a_model_to_read_the_pooled_vector(tmp_path, monkeypatch):
    monkeypatch.setattr(TextCache, "fill", lambda *_: None)
    monkeypatch.setattr(TextCache, "read", bag_of_words)
    lines = [f"A {c} {thing}." for c in COLOURS for thing in ("square", "ring", "star")]
    images = [
        {"split": split, "sentences": [{"raw": line}]}
        for split, copies in [("train", 8), ("val", 1)]
        for line in lines * copies
    ]
    (tmp_path / "text.json").write_text(json.dumps({"images": images}))
    (recipe := tmp_path / "a.toml").write_text("[model]" + TINY_RECIPE.partition("[model]")[2])
    options = ["--recipe", recipe, "--epochs", 6, "--device", "cpu"]
    result = command("train", tmp_path / "text.json", "--out", tmp_path / "run", *options)
    # A model that knew only the language would have to guess one of 12 sentences, of four tokens.
    assert result["validation"]["val_loss"] < np.log(12) / 4 / 2
    assert not ModelFile.load(result["model"]).header.settings["has_seen_grids"]


def test_an_extra_set_joins_the_first_epochs_and_leaves_no_words(
    shapes, flags, tmp_path, monkeypatch
):
    extra, counts, plan = write_shapes(tmp_path), [], CrossEntropy.plan
    extra.write_text(extra.read_text().replace("square", "tile"))

    def count(self, *arguments):
        counts.append(sum(map(len, batches := plan(self, *arguments))))
        return batches

    monkeypatch.setattr(CrossEntropy, "plan", count)
    result = command("train", shapes, "--extra", extra, "--epochs", 3, *flags)
    assert counts == [96, 96, 48]
    assert "tile" not in ModelFile.load(result["model"]).header.words
    assert "tile" not in (tmp_path / "run" / "validation.json").read_text()


@pytest.mark.usefixtures("uncompiled")
def test_train_and_evaluate_read_the_named_fields_less_the_excluded(
    flags, encoder_folder, tmp_path
):
    rows = [
        {
            "photo": x["filename"],
            "ours": x["sentences"][1]["raw"],
            "caption": "wrong",
            "split": x["split"],
        }
        for x in json.loads(write_shapes(tmp_path).read_text())["images"]
    ]
    (data := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    reading = ["--caption-key", "ours", "--image-key", "photo", "--exclude", "31.png"]
    trained = command("train", data, "--epochs", 3, *flags, *reading)
    words = ModelFile.load(trained["model"]).header.words
    assert ("square" in words, "wrong" in words) == (True, False)
    model = ["--model", trained["model"], "--encoder-folder", encoder_folder]
    measured = command("evaluate", data, *model, *reading)
    assert measured["pictures"] == trained["test"]["pictures"] == 3
    assert measured["systems"][0]["scores"]["Bleu_1"] > 0.5
