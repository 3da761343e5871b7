from unittest.mock import Mock

import numpy as np
import pytest

from captioner import Captioner, CaptionerError, explain, train
from captioner.data.model_file import ModelFile
from captioner.training.loop import Loop
from tests.toys import TINY_RECIPE, write_shapes

PAIR = TINY_RECIPE.replace("[model]", "[model]\nmembers = 2")


@pytest.fixture(scope="module")
def pair_recipe(tmp_path_factory):
    path = tmp_path_factory.mktemp("recipe") / "pair.toml"
    path.write_text(PAIR)
    return path


@pytest.fixture(scope="module")
def pair(shapes, pair_recipe, encoder_folder, tmp_path_factory):
    out = tmp_path_factory.mktemp("pair")
    return train(shapes, out, recipe=pair_recipe, encoder_folder=encoder_folder, device="cpu")


def test_each_member_is_an_ordinary_run_with_its_own_seed(pair, run, tmp_path):
    joined = ModelFile.load(pair.model)
    for seed in (0, 1):
        alone = ModelFile.load(run(seed=seed, epochs=None, out=tmp_path / str(seed)).model)
        np.testing.assert_equal(joined.part(f"network.seats.{seed}"), alone.part("network"))


@pytest.mark.usefixtures("uncompiled")
def test_the_members_are_scored_and_used_as_one_model(pair, shapes, encoder_folder):
    assert pair.validation["CIDEr"] > 1
    assert pair.test.systems[0].scores["Bleu_1"] == pytest.approx(1)
    picture, options = shapes.parent / "2.png", {"encoder_folder": encoder_folder}
    text = Captioner(pair.model, **options).caption(picture).text
    assert text.startswith("A blue square")
    assert explain(picture, model=pair.model, **options).text == text


def test_a_stop_in_the_second_member_loses_nothing(pair, run, pair_recipe, monkeypatch):
    step = Loop._step

    def stop_once(self, *arguments):
        if self.seed == 1 and self.position.steps == 7:
            self._save()
            raise KeyboardInterrupt
        step(self, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Loop, "_step", stop_once)
        with pytest.raises(KeyboardInterrupt):
            run(recipe=pair_recipe, epochs=None)
    resumed = run(recipe=pair_recipe, epochs=None)
    assert ModelFile.load(resumed.model).digest == ModelFile.load(pair.model).digest


def test_one_decoder_and_a_committee_cannot_take_each_others_folder(run, pair_recipe, tmp_path):
    for name, order in [("a", [{}, {"recipe": pair_recipe}]), ("b", [{"recipe": pair_recipe}, {}])]:
        run(out=tmp_path / name, **order[0])
        with pytest.raises(CaptionerError, match="members: was"):
            run(out=tmp_path / name, **order[1])


def test_an_unfinished_committee_keeps_its_settings_when_others_are_refused(
    run, pair_recipe, tmp_path, monkeypatch
):
    monkeypatch.setattr(Loop, "_step", Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        run(recipe=pair_recipe)
    settings = (tmp_path / "run" / "recipe.toml").read_text()
    with pytest.raises(CaptionerError, match="seed: was"):
        run(recipe=pair_recipe, seed=7)
    assert (tmp_path / "run" / "recipe.toml").read_text() == settings


@pytest.mark.usefixtures("uncompiled")
def test_fine_tuning_teaches_every_member_the_new_words(pair, run, encoder_folder, tmp_path):
    data = write_shapes(tmp_path)
    data.write_text(data.read_text().replace("square", "tile"))
    result = run(data, start_from=pair.model, epochs=10)
    caption = Captioner(result.model, encoder_folder=encoder_folder).caption(tmp_path / "2.png")
    assert caption.text.startswith("A blue tile")
    old, new = (ModelFile.load(x.model).part("network.seats") for x in (pair, result))
    for seat in "01":
        assert len(new[f"{seat}.word_bias"]) == len(old[f"{seat}.word_bias"]) + 1
        assert (new[f"{seat}.mix.weight"] != old[f"{seat}.mix.weight"]).any()


@pytest.mark.parametrize(
    ("text", "arch", "message"),
    [
        (PAIR, "cca", "not for cca"),
        (PAIR, "hard", "not for hard"),
        (f"{TINY_RECIPE}feature_rate = 0.5", "mrnn", "not for mrnn"),
        (f"{TINY_RECIPE}cell_dropout = 0.5", "soft", "not for soft"),
        (f"{PAIR}encoder_learning_rate = 1e-5", None, "share one encoder"),
    ],
)
def test_what_cannot_be_joined_is_refused_before_training(run, tmp_path, text, arch, message):
    (recipe := tmp_path / "recipe.toml").write_text(text)
    with pytest.raises(CaptionerError, match=message):
        run(recipe=recipe, arch=arch)
    assert not (tmp_path / "run" / "run.json").exists()
