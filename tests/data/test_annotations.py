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


TWO = [Entry(1, None, ("A dog.", "A pup."), None), Entry(2, None, ("A cat.",), None)]


@pytest.mark.parametrize(
    "content",
    [
        {"1": ["A dog.", "A pup."], "2": "A cat."},
        {"1": [{"id": 7, "caption": "A dog."}, {"caption": "A pup."}], "2": {"caption": "A cat."}},
        {"annotations": [{"image_id": e.id, "caption": c} for e in TWO for c in e.captions]},
        {"data": [{"Image ID": float(e.id), "Captions": e.captions} for e in TWO]},
        [{"id": str(e.id), "text": e.captions, "score": float("nan")} for e in TWO],
        '\ufeff{"id": 1, "text": ["A dog.", "A pup."]}\n{"id": 2, "text": "A cat."}\n',
    ],
)
def test_other_shapes_of_json(read, content):
    assert read(content) == TWO


def test_keys_that_are_file_names_or_splits(read):
    assert read({"a.JPG": "A dog."}) == [Entry(None, "a.JPG", ("A dog.",), None)]
    by_split = {"validation": [{"bild": "a.jpg", "text": "A dog."}]}
    assert read(by_split) == [Entry(None, "a.jpg", ("A dog.",), "val")]


def test_lavis_files_take_their_split_from_their_name(read):
    records = [{"image": "val2014/a.jpg", "image_id": "coco_9", "caption": c} for c in "ab"]
    assert read(records, "coco_karpathy_train.json") == [
        Entry(9, "val2014/a.jpg", ("a", "b"), "train")
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[\n{"image_id": 1,\n"caption": "a",}]', "line 3, column .*not valid JSON"),
        ('{"1": "a", "1": "b"}', "'1' is given more than once"),
        ([{"image_id": 4, "caption": "a \ud83d"}], "picture 4 holds half a character"),
        ([{"image_id": 4, "caption": "a"}, {"caption": "b"}], "item 2: some captions name"),
        ([{"image_id": 4, "label": "a"}], "no 'caption' or 'text' among the keys image_id, label"),
        ([{"image_id": 4, "file": n, "text": "a"} for n in "ab"], "id 4 is given to both a and b"),
        (
            {"images": [{"id": 1}], "annotations": [{"image_id": 1, "bbox": []}]},
            "no 'caption'.* bbox",
        ),
        ({"images": ["a.jpg"], "captions": ["a"]}, "one list of objects"),
        ('[\n"café"]'.encode("cp1252"), "line 2: not UTF-8"),
        ("[" * 100_000, "nested too deeply"),
        ("[]", "no captions"),
        ("", "no captions"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_faults_are_named(read, content, message):
    with pytest.raises(CaptionerError, match=rf"captions\.json: .*{message}"):
        read(content)
