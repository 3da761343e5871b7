import json

import pytest

from captioner import Captioner, CaptionerError, train
from captioner.data.model_file import ModelFile
from tests.toys import COLOURS


@pytest.fixture
def run(shapes, recipe_file, encoder_folder, tmp_path):
    def run(data=shapes, **options):
        defaults = {"recipe": recipe_file, "encoder_folder": encoder_folder, "device": "cpu"}
        return train(data, **{"out": tmp_path / "run", "epochs": 1} | defaults | options)

    return run


def metrics(result):
    lines = result.model.with_name("metrics.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]


def test_a_tiny_set_is_overfitted(tiny_run, tiny_model, shapes):
    # Half the captions end after "square": a loss of log 2 in a mean of five words is the floor.
    assert metrics(tiny_run)[-1]["loss"] < 0.17
    captions = Captioner(tiny_model).caption_all(shapes.parent / f"{n}.png" for n in range(24))
    openings = [caption.text.split()[:2] for caption in captions]
    assert openings == [["An" if c == "orange" else "A", c] for c in COLOURS] * 6


def test_a_run_leaves_its_records_and_keeps_the_best_epoch(tiny_run):
    folder = tiny_run.model.parent
    assert tiny_run.validation["val_loss"] == min(row["val_loss"] for row in metrics(tiny_run))
    assert (folder / "curves.png").read_bytes().startswith(b"\x89PNG")
    assert len(list((folder / "samples").iterdir())) == 15
    assert "hidden = 32" in (folder / "recipe.toml").read_text()
    assert tiny_run.test.systems[0].scores["Bleu_1"] == pytest.approx(1)


def test_more_epochs_continue_a_run_and_a_finished_one_is_left_alone(run):
    first = metrics(run())
    longer = run(epochs=3)
    rows, digest = metrics(longer), ModelFile.load(longer.model).digest
    assert [row["epoch"] for row in rows] == [1, 2, 3]
    assert rows[0] == first[0]
    assert metrics(run(epochs=3)) == rows
    assert ModelFile.load(longer.model).digest == digest


@pytest.mark.parametrize(
    ("change", "named"), [({"seed": 5}, "recipe seed: was 0, now 5"), ({"limit": 9}, "data train")]
)
def test_other_settings_are_refused_by_name(run, change, named):
    model = run().model
    before = model.read_bytes()
    with pytest.raises(CaptionerError, match=named):
        run(**change)
    assert model.read_bytes() == before
