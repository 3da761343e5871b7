from contextlib import suppress

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from captioner import CaptionerError
from captioner.data.model_file import ModelFile
from captioner.training.recipe import BUILT_IN, load_recipe
from tests.toys import TINY_RECIPE, metrics


@pytest.mark.parametrize("name", [path.stem for path in BUILT_IN.glob("*.toml")])
def test_epochs_are_shared_among_a_built_in_recipes_stages(name):
    recipe = load_recipe(name)
    assert recipe.with_epochs(sum(stage.epochs for stage in recipe.stages)) == recipe
    for total in (1, 3, 100):
        epochs = [stage.epochs for stage in recipe.with_epochs(total).stages]
        assert sum(epochs) == total
        assert epochs[0] >= 1


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("[[stages]]\nlearning_rat = 1", r"learning_rat.*stages\[0\]"),
        ("[model]\ndropout = 1.5", "model.dropout"),
        ("seed = ", "line 1|end of document"),
        ("[[stages]]\nepochs = 0", "no stage"),
        ("# nothing yet\n", "is empty"),
        ("stages = [1]", r"stages\[0\]"),
        ('[[stages]]\nobjective = "rank"', r"'rank'.*objective"),
        ("[[stages]]\n[[stages]]\nsamples = 3", "stage 2: cross-entropy does not use samples"),
        (
            '[[stages]]\nobjective = "self-critical"\nlabel_smoothing = 0.1',
            "not use label_smoothing",
        ),
        ('[[stages]]\nobjective = "cca"\nlearning_rate = 0.1', "not use learning_rate"),
    ],
)
def test_a_fault_is_named(tmp_path, text, named):
    (tmp_path / "a.toml").write_text(text)
    with pytest.raises(CaptionerError, match=named):
        load_recipe(tmp_path / "a.toml")


@pytest.mark.parametrize("name", [path.stem for path in BUILT_IN.glob("*.toml")])
def test_a_recipe_reads_back_as_a_run_writes_it(name, tmp_path):
    (tmp_path / "a.toml").write_bytes(msgspec.toml.encode(load_recipe(name).as_table()))
    assert load_recipe(str(tmp_path / "a.toml")) == load_recipe(name)


def test_a_run_goes_on_with_what_a_built_in_name_stood_for(run, tmp_path, monkeypatch):
    monkeypatch.setattr("captioner.training.recipe.BUILT_IN", tmp_path)
    (tmp_path / "tiny.toml").write_text(
        TINY_RECIPE.replace("= 15", "= 1") + "[[stages]]\nepochs = 1"
    )
    run(recipe="tiny")
    for name in ("tiny.toml", "wide.toml"):
        (tmp_path / name).write_text(TINY_RECIPE.replace("hidden = 32", "hidden = 40"))
    with pytest.raises(CaptionerError, match="hidden: was 32, now 40"):
        run(recipe="wide")
    result = run(recipe="tiny", epochs=None)
    assert [(x["stage"], x["epoch"]) for x in metrics(result)] == [(1, 1), (2, 0), (2, 1)]
    new = run(recipe="tiny", out=tmp_path / "new")
    assert [ModelFile.load(x.model).header.settings["hidden"] for x in (result, new)] == [32, 40]


def test_a_recipe_saved_on_windows_reads_the_same(tmp_path):
    (tmp_path / "a.toml").write_text(
        (BUILT_IN / "paper.toml").read_text(), "utf-8-sig", newline="\r\n"
    )
    assert load_recipe(tmp_path / "a.toml") == load_recipe("paper")


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.data())
def test_a_mistyped_recipe_is_read_or_gets_a_message(tmp_path_factory, data):
    text = (BUILT_IN / "paper.toml").read_text()
    place = data.draw(st.integers(0, len(text)))
    typed = data.draw(st.sampled_from(["", "-", "0", ",", '"', "\n", "[", "nan", "e999", "é"]))
    path = tmp_path_factory.getbasetemp() / "mistyped.toml"
    path.write_text(text[:place] + typed + text[place + data.draw(st.integers(0, 4)) :], "utf-8")
    with suppress(CaptionerError):
        stages = load_recipe(path).with_epochs(7).stages
        assert sum(stage.epochs for stage in stages) == 7
        assert all(0 <= stage.learning_rate <= 100 for stage in stages)
