import json

import pytest

from captioner.data.annotations import Entry, read_annotations, select_split
from captioner.data.picture_ids import coco_id
from captioner.errors import CaptionerError, UsageError


@pytest.fixture
def read(tmp_path):
    def read(content, name="captions.json"):
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_annotations(tmp_path / name)

    return read


def test_coco_annotations(read):
    images = [{"id": 2, "file_name": "b.jpg"}, {"id": 1, "file_name": "a.jpg"}]
    captions = [(1, "one"), (2, "two\n"), ("1", "three"), (7, "unlisted")]
    annotations = [{"image_id": id_, "id": 5, "caption": text} for id_, text in captions]
    assert read({"info": {}, "images": images, "annotations": annotations}) == [
        Entry(2, "b.jpg", ("two\n",), None),
        Entry(1, "a.jpg", ("one", "three"), None),
        Entry(7, None, ("unlisted",), None),
    ]


def test_a_doubled_id_in_results_has_two_captions(read):
    results = [
        {"image_id": 1, "caption": "one"},
        {"image_id": 0, "file_name": "a.jpg", "caption": "", "confidence": 0.5},
        {"image_id": "1", "caption": "two"},
    ]
    assert read(results) == [Entry(1, None, ("one", "two"), None), Entry(0, "a.jpg", ("",), None)]


def test_karpathy_splits(read):
    image = {"filepath": "val2014", "filename": "a.jpg", "cocoid": 9, "imgid": 0}
    entries = read({"images": [image | {"split": "restval", "sentences": [{"raw": "A cat."}]}]})
    assert entries == [Entry(9, "val2014/a.jpg", ("A cat.",), "train")]
    assert select_split(entries, "Train") == entries
    with pytest.raises(UsageError, match="splits are: train"):
        select_split(entries, "test")


def test_json_lines(read):
    text = (
        '{"image_id": 3, "captions": ["a", "b\u2028c"]}\r\n\r\n{"file_name": "x.png", "text": "d"}'
    )
    assert read(text, "a.jsonl") == [
        Entry(3, None, ("a", "b\u2028c"), None),
        Entry(None, "x.png", ("d",), None),
    ]


@pytest.mark.parametrize("caption", [None, 5])
def test_a_caption_that_is_not_text_is_named(read, caption):
    with pytest.raises(CaptionerError, match=r"captions\.json.*picture 139.*not text"):
        read([{"image_id": 139, "caption": caption}])


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("COCO_val2014_000000000139.jpg", 139),
        ("val2017/000000581929.jpg", 581929),
        ("C:\\coco\\000000000009.JPG", 9),
        ("202401311200.jpg", None),
        ("139.jpg", None),
        ("copy of 000000000009.jpg", None),
    ],
)
def test_coco_id(name, expected):
    assert coco_id(name) == expected
