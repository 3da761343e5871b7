import json

import pytest

from captioner.captioning.regions import RegionCaptioner
from captioner.data.annotations.entities import read_phrases
from captioner.data.model_file import ModelFile
from captioner.errors import UsageError
from captioner.matching.regions import Aligner, Locator
from captioner.matching.search import Searcher
from tests.toys import COLOURS

PICTURES = {"joint": 16, "hidden": 16}
REGIONS = PICTURES | {"regions": 12}


def scores(result):
    return result.test.systems[0].scores


@pytest.mark.parametrize(
    ("arch", "stage"),
    [("cca", ("cca", 1, {})), ("two-branch", ("ranking", 8, {"structure_weight": 0.1}))],
)
def test_pictures_and_sentences_are_learnt(run, shapes, arch, stage):
    result = run(shapes, arch, PICTURES, [stage])
    assert scores(result)["image_to_text_R@1"] == scores(result)["text_to_image_R@1"] == 1


def test_a_run_goes_on_and_another_starts_from_it(run, shapes, tmp_path):
    def rows(result):
        lines = result.model.with_name("metrics.jsonl").read_text().splitlines()
        return [json.loads(line) for line in lines]

    first = rows(run(shapes, "two-branch", PICTURES, [("ranking", 1, {})], tmp_path))
    longer = run(shapes, "two-branch", PICTURES, [("ranking", 2, {})], tmp_path)
    assert rows(longer)[:-1] == first
    child = run(shapes, "two-branch", {}, [("ranking", 1, {})], start_from=longer.model)
    assert child.before == longer.validation


def test_phrases_are_located_by_the_compiled_model(run, squares, encoder_folder):
    stages = [
        ("boxes", 12, {"learning_rate": 0.002}),
        ("ranking", 3, {"structure_weight": 0.1}),
        ("hard-negatives", 5, {}),
    ]
    result = run(squares, "two-branch", REGIONS, stages)
    assert scores(result)["whole_picture_R@1"] == 0
    assert scores(result)["R@1"] >= 0.75

    locator, errors = Locator(result.model, encoder_folder=encoder_folder), []
    for name in (f"{number}.jpg" for number in range(8)):
        for phrase in read_phrases(squares, name):
            [found] = locator.locate(squares / "images" / name, phrase.text)
            errors.append(max(abs(a - 128 * b) for a, b in zip(found.box, phrase.box, strict=True)))
    assert sum(error < 20 for error in errors) >= 24
    with pytest.raises(UsageError, match="cannot search"):
        Searcher(result.model)


def test_alignment_learns_from_captions_and_its_decoder_from_the_snippets(
    run, shapes, encoder_folder
):
    stages = [("max-margin", 8, {"margin": 1}), ("snippets", 6, {"bonus": 100})]
    result = run(shapes, "alignment", REGIONS | {"embedding": 16, "regions": 2}, stages)
    assert scores(result)["text_to_image_R@1"] == 1
    assert set(COLOURS) <= set(ModelFile.load(result.model).header.words)
    assert result.validation["val_loss"] < 0.6
    with pytest.raises(UsageError, match="from 1 to 1"):
        RegionCaptioner(result.model).caption(shapes.parent / "0.png", 2)
    with pytest.raises(UsageError, match="cannot align"):
        Aligner(ModelFile.load("default"))


@pytest.mark.parametrize(
    ("arch", "model", "objective", "message"),
    [
        ("two-branch", REGIONS, "ranking", "phrases with boxes"),
        ("two-branch", PICTURES, "cross-entropy", "cannot train by cross-entropy"),
        ("adaptive", {}, "ranking", "cannot train by ranking"),
        ("alignment", PICTURES, "max-margin", "2 or more"),
    ],
)
def test_a_recipe_that_cannot_work_is_refused(run, shapes, arch, model, objective, message):
    with pytest.raises(UsageError, match=message):
        run(shapes, arch, model, [(objective, 1, {})])
