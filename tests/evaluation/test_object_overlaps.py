import numpy as np
import pytest

from captioner import CaptionerError
from captioner.captioning.teacher_forcing import Gaze
from captioner.evaluation.object_overlaps import attention_box, localize_objects
from captioner.scoring.instances import Instance, PictureObjects


def looking(rows, columns):
    attention = np.zeros((7, 7), np.float32)
    attention[rows, columns] = 1
    return attention


def test_the_box_is_round_the_largest_part_and_not_the_highest():
    attention = looking(slice(1, 3), slice(3, 7))
    attention[6, 0] = 1.2
    np.testing.assert_allclose(7 * attention_box(attention, 0.5), [3, 1, 7, 3], atol=0.15)


def test_a_mention_is_scored_by_its_own_map_against_its_best_box():
    left, corner = looking(slice(7), slice(3)), looking(slice(2), slice(5, 7))
    tokens = ["a", "puppy", "with", "a", "cat", "and", "a", "kite"]  # the cat is not there
    maps = np.stack([left if token == "puppy" else corner for token in tokens])
    objects = (
        Instance("dog", (600, 300, 50, 50), False),
        Instance("dog", (0, 0, 300, 350), False),
        Instance("kite", (0, 300, 50, 50), False),
        Instance("kite", (500, 0, 200, 100), True),  # a crowd, where the model looks
    )
    picture = PictureObjects(1, None, 700, 350, objects)
    found = localize_objects([tokens], [Gaze(maps, None)], [picture], 0.5)
    assert [(x["class"], round(x["localization"], 2)) for x in found.classes] == [
        ("dog", 1),
        ("kite", 0),
    ]
    assert [(x["size"], round(x["localization"], 2)) for x in found.sizes] == [
        ("under 5%", 0),
        ("over 25%", 1),
    ]
    assert found.central_side == 1
    central = (3 / 7 + 1 / 98) / 2
    expected = {"localization": 0.5, "central_box": central, "gain": 0.5 - central, "mentions": 2}
    assert found.scores == pytest.approx(expected, abs=1e-4)
    with pytest.raises(CaptionerError, match="No caption names"):
        localize_objects([["cat"]], [Gaze(maps, None)], [picture], 0.5)
