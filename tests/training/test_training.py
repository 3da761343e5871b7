import json
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file

from captioner import Captioner, CaptionerError
from captioner.data.model_file import ModelFile
from tests.toys import COLOURS, TINY_RECIPE, metrics, write_shapes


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


def test_features_are_computed_once(run, tmp_path, monkeypatch):
    run()
    monkeypatch.setattr("captioner.runtime.encoder.EncoderRunner.raw", None)
    assert run(out=tmp_path / "other", seed=1).model.exists()


def test_a_broken_picture_is_named_and_left_out(run, tmp_path, caplog):
    data = write_shapes(tmp_path)
    (tmp_path / "3.png").write_bytes((tmp_path / "3.png").read_bytes()[:60])
    with caplog.at_level("INFO", "captioner"):
        run(data)
    assert "3.png" in caplog.text
    assert "23 to train" in caplog.text


def test_without_a_validation_split_one_is_cut_by_picture_and_saved(run, tmp_path):
    images = json.loads(write_shapes(tmp_path).read_text())["images"]
    rows = [{"file_name": x["filename"], "text": x["sentences"][0]["raw"]} for x in images]
    (tmp_path / "metadata.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    result = run(tmp_path / "metadata.jsonl")
    held_out = json.loads(result.model.with_name("validation.json").read_text())
    assert len(held_out) == 3
    assert result.test is None


def test_fine_tuning_takes_new_words_with_their_capitals(run, tiny_model, tmp_path):
    data = write_shapes(tmp_path)
    text = (
        data.read_text()
        .replace("square on paper", "ACME квадрат")
        .replace("square", "ACME квадрат")
    )
    data.write_text(text, encoding="utf-8")
    result = run(data, start_from=tiny_model, epochs=10)
    assert result.validation["val_loss"] < result.before["val_loss"] / 2
    assert Captioner(result.model).caption(tmp_path / "2.png").text == "A blue ACME квадрат."
    old, new = ModelFile.load(tiny_model), ModelFile.load(result.model)
    assert new.header.words[: len(old.header.words)] == old.header.words
    assert (new.projection.grid_basis == old.projection.grid_basis).all()


def test_confidence_is_low_on_blank_and_unfamiliar_pictures(tiny_model, shapes):
    noise = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)
    pictures = [shapes.parent / "0.png", Image.fromarray(noise), Image.new("RGB", (9, 9), "red")]
    known, strange, blank = (c.confidence for c in Captioner(tiny_model).caption_all(pictures))
    assert 1 >= known > strange >= blank == 0


def test_several_sets_each_take_their_own_pictures(run, shapes, tmp_path, caplog):
    (tmp_path / "elsewhere").mkdir()
    copy = write_shapes(tmp_path / "elsewhere").rename(tmp_path / "copy.json")
    copy.write_text(copy.read_text().replace('"test"', '"train"'))
    with caplog.at_level("INFO", "captioner"):
        run([copy, shapes], images=tmp_path / "elsewhere")
    # The four pictures that the second set tests on are kept out of the first set's training.
    assert "48 to train, 8 to validate, 4 to test" in caplog.text


def test_too_little_disk_for_the_features_is_said_at_once(run, tmp_path, monkeypatch):
    data = write_shapes(tmp_path)
    Image.new("RGB", (9, 9), (1, 2, 3)).save(tmp_path / "0.png")
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=10))
    with pytest.raises(CaptionerError, match="the features need"):
        run(data)


@pytest.mark.parametrize(("arch", "is_changed"), [("adaptive", True), ("show-tell", False)])
def test_pooled_noise_is_for_models_that_can_look_instead(run, tmp_path, arch, is_changed):
    digests = set()
    for noise in (0, 1):
        (recipe := tmp_path / "noisy.toml").write_text(f"{TINY_RECIPE}pooled_noise = {noise}")
        result = run(recipe=recipe, arch=arch, out=tmp_path / str(noise))
        digests.add(ModelFile.load(result.model).digest)
    assert len(digests) == 1 + is_changed


def test_a_feature_rate_of_zero_holds_the_layers_that_read_features(run, tmp_path):
    (recipe := tmp_path / "slow.toml").write_text(f"{TINY_RECIPE}feature_rate = 0")
    stages = run(recipe=recipe).model.with_name("stages")
    before, after = (ModelFile.load(stages / f"{n}-best.safetensors").part("network") for n in "01")
    held = {name.split(".")[0] for name in before if (before[name] == after[name]).all()}
    assert held == {"picture", "cells", "likeness", "cell_likeness"}


def test_a_run_from_an_earlier_shipped_model_goes_on(run, tiny_model, tmp_path, monkeypatch):
    (recipe := tmp_path / "wide.toml").write_text(TINY_RECIPE.replace("hidden = 32", "hidden = 40"))
    newer = run(recipe=recipe, out=tmp_path / "newer").model
    first = metrics(run(start_from=tiny_model))
    with pytest.raises(CaptionerError, match="from: was"):
        run(start_from=newer, epochs=2)

    digests = tuple(ModelFile.load(path).digest for path in (tiny_model, newer))
    monkeypatch.setattr("captioner.data.model_file._UNNAMED_DEFAULTS", digests)
    result = run(start_from=newer, epochs=2)
    assert metrics(result)[:-1] == first
    assert ModelFile.load(result.model).header.settings["hidden"] == 32


def test_averaging_keeps_the_mean_of_the_epochs_and_leaves_training_alone(run, tmp_path):
    def stages(name, epochs, settings=""):
        (recipe := tmp_path / "a.toml").write_text(
            f'{TINY_RECIPE}schedule = "constant"\n{settings}'
        )
        return run(recipe=recipe, epochs=epochs, out=tmp_path / name).model.with_name("stages")

    def last(folder):
        return load_file(folder / "1-checkpoint.safetensors")["weights.network.word_bias"]

    # Without a warm-up, a longer run begins as a shorter one does.
    with mock.patch("captioner.training.loop._WARM_UP_STEPS", 1):
        ends = [last(stages("plain", epochs)) for epochs in (1, 2, 3)]
        averaged = stages("averaged", 3, "average = true")
    np.testing.assert_array_equal(last(averaged), ends[-1])
    kept = ModelFile.load(averaged / "1-best.safetensors").part("network")["word_bias"]
    np.testing.assert_allclose(kept, np.mean(ends, 0), atol=1e-6)


@pytest.mark.parametrize(
    "stages",
    [
        "learning_rate = 30",
        'learning_rate = 0.02\n[[stages]]\nobjective = "self-critical"\nlearning_rate = 30',
    ],
)
def test_a_loss_that_explodes_but_stays_finite_fails_the_run(run, tmp_path, stages):
    text = TINY_RECIPE.partition("[[stages]]")[0] + f"[[stages]]\nepochs = 3\n{stages}"
    (recipe := tmp_path / "wild.toml").write_text(text)
    with pytest.raises(CaptionerError, match="diverged"):
        run(recipe=recipe, epochs=None)


@pytest.mark.parametrize(
    "text",
    [
        TINY_RECIPE.replace("hidden = 32", "hidden = 8192"),
        TINY_RECIPE.replace("size = 64", "size = 256") + "encoder_learning_rate = 1e-5",
    ],
)
def test_a_recipe_too_large_for_the_machine_is_refused(run, tmp_path, monkeypatch, text):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=10**7))
    (recipe := tmp_path / "large.toml").write_text(text)
    with pytest.raises(CaptionerError, match=r"needs at least .* GB of memory"):
        run(recipe=recipe)
    assert run().model.exists()  # a smaller one may take the folder
