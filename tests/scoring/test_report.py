import json
import random

import numpy as np
import pytest

from captioner.data.annotations import Entry
from captioner.data.tokenizer import tokenize
from captioner.errors import CaptionerError
from captioner.outputs.score_tables import score_table
from captioner.scoring.coco_objects import Mention, mentions
from captioner.scoring.instances import read_instances
from captioner.scoring.report import Report, SystemReport, score_captions
from captioner.scoring.significance import corrected
from tests.scoring.oracle import captions_of_a_picture


def pictures_of(references):
    return [Entry(at + 1, None, tuple(texts), None) for at, texts in enumerate(references)]


def test_intervals_and_tests_agree_with_normal_theory():
    rng = random.Random(0)
    sets = [captions_of_a_picture(rng, 5) for _ in range(400)]
    first, alike = ([texts[n] for texts in sets] for n in (0, 1))
    systems = {"first": first, "same": first, "alike": alike, "shifted": first[::-1]}
    report = score_captions(pictures_of(x[2:] for x in sets), systems, metrics="bleu,cider")
    first, same, alike, shifted = report.systems

    values = first.per_picture["CIDEr"]
    low, high = first.intervals["CIDEr"]
    assert (high - low) / 2 == pytest.approx(1.96 * values.std() / 20, rel=0.1)
    assert all(low < first.scores[key] < high for key, (low, high) in first.intervals.items())
    assert set(same.p_values.values()) == {1}
    assert set(shifted.p_values.values()) == {3 / 1001}  # the least, times three systems
    gaps = alike.per_picture["CIDEr"] - values
    normal = np.random.default_rng(0).normal(0, gaps.std() / 20, 100_000)
    expected = np.mean(np.abs(normal) >= abs(gaps.mean()))
    assert alike.p_values["CIDEr"] == pytest.approx(min(1, 2 * expected), abs=0.1)
    low, high = alike.difference_intervals["CIDEr"]
    assert alike.differences["CIDEr"] == pytest.approx(gaps.mean())
    assert (high - low) / 2 == pytest.approx(1.96 * gaps.std() / 20, rel=0.1)
    assert set(same.difference_intervals.values()) == {(0, 0)}
    assert f"{gaps.mean():+.4f} [{low:+.3f}, {high:+.3f}] p=" in score_table(report)
    assert "| shifted - first | -0." in score_table(report, "markdown")


def test_holms_correction():
    assert corrected([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    assert corrected([0.2]) == [0.2]


@pytest.mark.parametrize(
    ("caption", "warning"),
    [
        ("a\rdog", "pycocoevalcap would give other scores"),
        ("🐶!", "empty for 1 picture (1)"),
        ("一只狗", "do not look English"),
        ("a dog " * 3, "far longer"),
        ("a dog", "always 0"),
    ],
)
def test_warnings(caption, warning, caplog):
    score_captions(pictures_of([["a dog"]]), {"run": [caption]}, metrics="cider")
    assert warning in caplog.text


def test_the_signature_follows_the_references_and_not_their_order():
    def signature(references):
        return score_captions(pictures_of(references), {"x": ["a", "b"]}, metrics="bleu").signature

    assert signature([["a", "b"], ["c"]]) == signature([["c"], ["b", "a"]])
    assert signature([["a", "b"], ["c"]]) != signature([["a"], ["b", "c"]])


@pytest.mark.parametrize(
    ("caption", "classes"),
    [
        ("Two women eat hot-dogs beside a dog.", ["person", "hot dog", "dog"]),
        ("A baby elephant and a baby with teddy bears", ["elephant", "person", "teddy bear"]),
        ("An orange cat at a train station with an orange", ["cat", "orange"]),
        ("Knives, buses and a toilet bowl", ["knife", "bus", "toilet"]),
    ],
)
def test_classes_named(caption, classes):
    assert [mention.name for mention in mentions(tokenize(caption))] == classes


def test_a_mention_has_its_place():
    assert mentions(["a", "fire", "hydrant"]) == [Mention("fire hydrant", 1, 3)]


def test_chair_counts_objects_that_neither_boxes_nor_references_have(tmp_path):
    path = tmp_path / "instances.json"
    content = {
        "images": [{"id": id, "width": 64, "height": 48} for id in (1, 2)],
        "categories": [{"id": 7, "name": "sofa"}],
        "annotations": [{"image_id": 1, "category_id": 7, "bbox": [1, 2, 3, 4]}],
    }
    path.write_text(json.dumps(content))
    instances = read_instances(path)
    assert [(x.name, x.bbox) for x in instances[0].objects] == [("couch", (1, 2, 3, 4))]

    pictures, captions = pictures_of([["a cat"], ["a cat"]]), ["a kitten on a couch"] * 2
    [system] = score_captions(
        pictures, {"x": captions}, metrics="bleu", instances=instances
    ).systems
    assert (system.scores["CHAIRs"], system.scores["CHAIRi"]) == (1 / 2, 1 / 4)
    assert system.diagnostics == {"length": 5, "distinct": 0.5, "vocabulary": 4, "empty": 0}
    with pytest.raises(CaptionerError, match=r"1 picture \(2\)"):
        score_captions(pictures, {"x": captions}, instances=instances[:1])


def test_a_name_stays_text_in_every_table():
    system = SystemReport("a|<b>_\\x\n%", {"CIDEr": 1.0}, {"CIDEr": (0.9, 1.1)}, {"CIDEr": 0.01})
    report = Report("signature", (system,))
    assert r"| a\|\<b\>\_\\x % | 1.000 ± 0.100\* |" in score_table(report, "markdown")
    assert (
        r"a\textbar{}\textless{}b\textgreater{}\_\textbackslash{}x \% & 1.000 $\pm$ 0.100{*} \\"
        in score_table(report, "latex")
    )
    assert "1.0000 [0.900, 1.100]" in score_table(report)
