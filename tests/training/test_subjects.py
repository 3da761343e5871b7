import numpy as np
import pytest
import torch

from captioner import Captioner, CaptionOptions, explain, train
from captioner.data.datasets import Item
from captioner.data.model_file import ModelFile
from captioner.training.captioning.concept_bank import fit_art
from captioner.training.captioning.subjects import SubjectLessons
from captioner.training.recipe import load_recipe
from tests.toys import TINY_RECIPE

MODEL = ModelFile.load()


def pooled_of(name):
    """A vector in which the model recognizes that concept."""
    row = [concept.name for concept in MODEL.header.concepts].index(name)
    direction = MODEL.part("concepts")["weight"][row]
    return torch.tensor(MODEL.projection.gain * 0.3 * direction / np.linalg.norm(direction))[None]


@pytest.mark.parametrize(
    ("shown", "caption", "taught"),
    [
        ("tree frog", "A green tree frog sits there", "a green <one subject> sits there"),
        ("frog", "Two frogs in a row", "two <several subjects> in a row"),
        ("broccoli", "A pile of broccoli", "a pile of <some subject>"),
        ("baseball", "A baseball player running", "a baseball player running"),
        ("frog", "A bus at night", "a bus at night"),
    ],
)
def test_only_a_noun_that_is_seen_is_hidden(shown, caption, taught):
    item = Item("a", None, None, (caption,), None, b"")
    [lesson] = SubjectLessons(MODEL, 1).draw([item], [caption], pooled_of(shown), [0])
    assert " ".join(MODEL.vocabulary.words[x] for x in lesson.words) == taught
    assert lesson.cue.any() == ("<" in taught)


def test_a_guess_is_a_thing_that_no_reference_names():
    sentences = ["a puppy on a sofa", "a poodle in the grass", "a cat next to a laptop"]
    guesses = SubjectLessons(MODEL, 0).guesses(
        list(map(str.split, sentences)), ["A dog on a couch."]
    )
    assert guesses == [0, 0, 2]


@pytest.mark.usefixtures("uncompiled")
def test_a_cost_on_looking_hands_words_to_the_sentinel(run, tmp_path, shapes, encoder_folder):
    def grounding(cost):
        (recipe := tmp_path / "a.toml").write_text(f"{TINY_RECIPE}looking_cost = {cost}")
        model = run(recipe=recipe, epochs=4, out=tmp_path / str(cost)).model
        words = explain(shapes.parent / "0.png", model=model, encoder_folder=encoder_folder).words
        return np.mean([word.grounding for word in words])

    assert grounding(3) < grounding(0) / 2


def test_the_default_recipe_gives_a_model_with_the_shipped_concepts(shapes, tmp_path):
    assert load_recipe("large").encoder.name == ModelFile.load("large").header.encoder.name
    result = train(shapes, tmp_path / "run", recipe="default", epochs=4)
    assert ModelFile.load(result.model).header.concepts == MODEL.header.concepts
    caption = Captioner(result.model).caption(
        shapes.parent / "0.png", CaptionOptions(mention="zxq")
    )
    assert "zxq" in caption.text.lower()


def test_art_is_found_in_a_style_that_only_the_text_tower_knows():
    torch.manual_seed(0)
    axes = torch.eye(16)

    def pictures(shift):
        return torch.randn(2000, 16) + 6 * shift

    weight, bias = fit_art(pictures(0), [pictures(axes[0]), pictures(axes[1])], axes[2:4])

    def called_art(shift):
        return float(((pictures(shift) @ weight.T + bias).amax(1) > 0).float().mean())

    assert called_art(0) < 0.01
    assert min(called_art(axes[0]), called_art(axes[3])) > 0.85
