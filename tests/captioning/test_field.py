"""The toy model of test_concepts.py, trained on a user's pictures."""

import numpy as np
import pytest
from msgspec.structs import replace

from captioner.captioning.confidence import unit
from captioner.captioning.field import kinds_of
from captioner.data.model_file import ModelFile
from captioner.training.captioning.field import with_field
from tests.captioning.test_concepts import MODEL, NAMES, describe

OWN = "A green bird on branch."  # all that the decoder likes to say
CHART, FROG, RICE = {"chart": 1, "photo": 1e-7}, {"tree frog": 1}, {"rice": 1}


def pooled(*pictures):
    odds = [[({"photo": 0.1} | shares).get(x, 1e-7) for x in NAMES] for shares in pictures]
    return np.log(odds, dtype=np.float32)


def taught(reach, *pictures, bar=0.4):
    own = pooled(*pictures) + 15
    parts = {"pictures": unit(own), "others": unit(pooled({}) + 15), "bar": np.array([bar])}
    kinds = tuple(kinds_of(MODEL, pooled(*pictures)))
    return ModelFile(
        replace(MODEL.header, reach=reach, field_kinds=kinds), MODEL.tensors
    ).with_part("field", parts)


@pytest.fixture(autouse=True)
def centred(monkeypatch):
    monkeypatch.setattr("captioner.captioning.field.unit", lambda vectors: unit(vectors + 15))


def texts(model, *pictures, **options):
    return [x.text for x in describe(*pictures, model=model, **options)]


def test_own_words_win_in_the_field_and_concepts_elsewhere():
    usual = texts(MODEL, CHART, FROG)
    assert OWN not in usual
    assert texts(taught("near", CHART), CHART, FROG) == [OWN, usual[1]]
    assert texts(taught("near", FROG), CHART, FROG) == [usual[0], OWN]
    assert texts(taught("photos", RICE), CHART, FROG) == [usual[0], OWN]


def test_a_field_of_photos_leaves_other_kinds_alone():
    assert texts(taught("near", FROG, bar=-9), RICE, CHART) == [OWN, *texts(MODEL, CHART)]


def test_kinds_keywords_and_names_work_in_the_field():
    model = taught("near", FROG)
    [caption] = describe(FROG, model=model, keywords=1)
    assert (caption.text, caption.kind, caption.keywords) == (OWN, "photo", ("tree frog",))
    assert texts(model, FROG, mention="Rex") == ["Rex on branch."]
    assert texts(model, FROG, mention="green bird") == [OWN]


@pytest.mark.parametrize(
    ("reach", "offset", "expected"),
    [("all", 0, "photos"), ("all", 3, "near"), ("none", 0, "none"), ("none", 3, "near")],
)
def test_a_field_is_as_wide_as_its_pictures(reach, offset, expected):
    everyday, own = np.random.default_rng(0).standard_normal((2, 40, len(NAMES)), np.float32)
    parent = MODEL.with_part("familiar", {"prototypes": unit(everyday)})
    model = ModelFile(replace(MODEL.header, reach=reach), MODEL.tensors)
    model = with_field(model, own + offset, parent, is_parent=True, has_text=False)
    assert model.header.reach == expected
    assert (model.parent and model.parent.digest) == (None if expected == "none" else parent.digest)


@pytest.mark.parametrize("count", [1, 3])
def test_a_handful_of_pictures_does_not_take_over_every_photo(count):
    everyday, own = np.random.default_rng(0).standard_normal((2, 40, len(NAMES)), np.float32)
    parent = MODEL.with_part("familiar", {"prototypes": unit(everyday)})
    model = ModelFile(replace(MODEL.header, reach="all"), MODEL.tensors)
    model = with_field(model, own[:count], parent, is_parent=True, has_text=False)
    assert model.header.reach == "near"
