import pytest

from captioner.data.annotations import Entry
from captioner.errors import CaptionerError
from captioner.scoring.inputs import line_up, merge_references
from captioner.scoring.pairing import Pictures


def entry(id=None, name=None, captions=("a dog",), split=None):
    return Entry(id, name, tuple(captions), split)


REFERENCES = [
    entry(139, "val2014/COCO_val2014_000000000139.jpg"),
    entry(12, "1000268201.jpg"),
    entry(None, "cats/a.jpg"),
    entry(None, "dogs/a.jpg"),
    entry(None, "café.jpg"),
    entry(285),
    entry("beach"),
    entry(3, "cats/3.jpg"),
    entry(None, "Images/2513260012_03d33305cf.jpg"),
    entry(None, "/data/upload/2/00ff00ff-fox.jpg"),
]


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        (entry(139), [0]),
        (entry("139"), [0]),
        (entry("000000000139"), [0]),
        (entry(None, "photos/000000000139.jpg"), [0]),
        (entry(None, "COCO_val2014_000000000139.jpg"), [0]),
        (entry(1000268201), [1]),
        (entry("1000268201.jpg"), [1]),
        (entry(139, "x/1000268201.png"), [1]),
        (entry(12, "12.jpg"), []),
        (entry(None, "C:\\photos\\dogs\\a.jpg"), [3]),
        (entry(None, "a.jpg"), [2, 3]),
        (entry(None, "cafe\u0301.jpg"), [4]),
        (entry(None, "000000000285.jpg"), [5]),
        (entry(None, "photos/beach.jpg"), [6]),
        (entry(7), []),
        (entry(None, "rockets/a.jpg"), []),
        (entry(None, "rockets/3.jpg"), []),
        (entry(None, "../set/cats/3.png"), [7]),
        (entry(None, "mine/2513260012_03d33305cf.jpg"), [8]),
        (entry(None, "fox.jpg"), [9]),
    ],
)
def test_a_picture_is_found_by_id_or_name(result, expected):
    assert Pictures(REFERENCES).find(result) == expected


THREE = [entry(1, split="test"), entry(2, split="test"), entry(3, split="train")]


@pytest.mark.parametrize(
    ("results", "message"),
    [
        ([entry(1)], r"no caption for 2 pictures \(2, 3\).*--subset.*--split"),
        ([*THREE, entry(8), entry(9)], r"2 pictures \(8, 9\) that the references do not have"),
        ([*THREE, entry("2")], r"more than one caption for 1 picture \(2\)"),
        ([entry(1, captions="ab"), *THREE[1:]], r"more than one caption for 1 picture \(1\)"),
        ([entry()] * 3, "no ids or file names"),
    ],
)
def test_a_mismatch_names_the_pictures(results, message):
    with pytest.raises(CaptionerError, match=message):
        line_up({"run": results}, THREE)


def test_captions_come_in_the_order_of_the_references():
    results = [entry(3, captions="c"), entry(2, captions="b"), entry(1, captions="a")]
    assert line_up({"run": results}, THREE) == (THREE, {"run": ["a", "b", "c"]})
    assert line_up({"run": results}, THREE, split="test") == (THREE[:2], {"run": ["a", "b"]})


def test_a_subset_is_what_every_system_has(caplog):
    caplog.set_level("INFO", "captioner")
    pictures, _ = line_up({"a": THREE[:2], "b": THREE[1:]}, THREE, subset=True)
    assert pictures == [THREE[1]]
    assert "1 of 3 pictures" in caplog.text


def test_plain_files_pair_by_line():
    first, second = [entry(captions="a"), entry(captions="b")], [entry(captions=[""]), entry()]
    merged = merge_references({"first": first, "second": second})
    assert [picture.captions for picture in merged] == [("a",), ("b", "a dog")]
    with pytest.raises(CaptionerError, match="1 line, but the references have 2"):
        line_up({"run": first[:1]}, merged, subset=True)
