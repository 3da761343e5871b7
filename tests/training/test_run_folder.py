"""Whose a folder is, and the runs that version 0.3.0 left."""

import json
import shutil
from pathlib import Path

import pytest

from captioner import CaptionerError, train
from captioner.data.model_file import ModelFile
from tests.toys import TINY_RECIPE, metrics

# Written by 0.3.0, with the pictures and encoder whose checksums the runs hold. Never remake it.
STORED = Path(__file__).parent.parent / "data" / "runs-0.3.0.tar.xz"


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def go_on(tmp_path):
    shutil.unpack_archive(STORED, tmp_path, filter="data")
    where = {"encoder_folder": str(tmp_path / "encoder"), "device": "cpu"}
    data = str(tmp_path / "shapes" / "shapes.json")
    return lambda out, **options: train(data, str(tmp_path / out), **where, **options)


@pytest.mark.parametrize("recipe", [None, "default", "unfinished/recipe.toml"])
def test_an_unfinished_run_of_0_3_0_goes_on(go_on, tmp_path, monkeypatch, recipe):
    monkeypatch.chdir(tmp_path)
    first = json.loads(Path("unfinished/metrics.jsonl").read_text())
    rows = metrics(go_on("unfinished", recipe=recipe))
    assert rows[0] == first
    assert [(x["stage"], x["epoch"]) for x in rows] == [(1, 1), (1, 2), (1, 3), (2, 0), (2, 1)]
    unbroken = json.loads(Path("finished/metrics.jsonl").read_text().splitlines()[2])
    assert rows[2]["val_loss"] == pytest.approx(unbroken["val_loss"], abs=0.1)  # CPUs round apart


def test_a_finished_run_of_0_3_0_is_left_alone_or_given_more_epochs(go_on, tmp_path):
    before = ModelFile.load(tmp_path / "finished").digest
    assert ModelFile.load(go_on("finished").model).digest == before
    with pytest.raises(CaptionerError, match="seed: was 0, now 1"):
        go_on("finished", seed=1)
    assert [x["epoch"] for x in metrics(go_on("finished", epochs=5))] == [1, 2, 3, 4, 0, 1]


def test_a_key_that_a_run_lacks_was_at_its_default(run, tmp_path):
    record = run().model.with_name("run.json")
    stored = json.loads(record.read_text())
    del stored["recipe"]["stages"][0]["flip"]
    record.write_text(json.dumps(stored))
    (recipe := tmp_path / "flip.toml").write_text(f"{TINY_RECIPE}flip = true")
    with pytest.raises(CaptionerError, match="flip: was False, now True"):
        run(recipe=recipe)
    assert len(metrics(run(epochs=2))) == 2


@pytest.mark.parametrize("members", [1, 2])
def test_a_model_outlives_its_stages(run, tmp_path, members):
    recipe = tmp_path / "a.toml"
    recipe.write_text(TINY_RECIPE.replace("[model]", f"[model]\nmembers = {members}"))
    folder = run(recipe=recipe).model.parent
    shutil.rmtree(folder / "stages")
    before = contents(folder)
    for change in ({}, {"limit": 9}, {"start_from": folder}):
        with pytest.raises(CaptionerError, match="holds a trained model"):
            run(recipe=recipe, **change)
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *(("run.json", x) for x in ("{}", "[1]", "{", '{"format": 1, "recipe": {"seed": 1}}')),
        *((x, "mine") for x in ("model.safetensors", "curves.png", "stages/.notes", ".lock")),
    ],
)
def test_someone_elses_folder_is_left_as_it_is(run, tmp_path, name, text):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text(text)
    before = contents(tmp_path)
    with pytest.raises(CaptionerError, match="not a run folder"):
        run(out=tmp_path)
    assert contents(tmp_path) == before


def test_a_folder_that_was_only_looked_at_or_failed_in_is_empty(run, tmp_path):
    (tmp_path / ".DS_Store").write_text("view")
    with pytest.raises(CaptionerError, match="limit"):
        run(out=tmp_path, limit=0)
    assert run(out=tmp_path).model.exists()
