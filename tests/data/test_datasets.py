import json
from collections import Counter

import pytest

from captioner.data.datasets import load_dataset
from captioner.errors import CaptionerError


def annotate(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def named(path, names):
    return annotate(path, [{"file_name": name, "text": "a cat"} for name in names])


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)


@pytest.mark.parametrize("folder", [".", "images", "Flicker8k_Dataset", "images/val2014"])
@pytest.mark.parametrize("file", ["a.jsonl", "annotations/a.jsonl"])
def test_pictures_are_found_in_the_usual_places(tmp_path, folder, file):
    touch(tmp_path / folder, "a.jpg")
    [example] = load_dataset(named(tmp_path / file, ["a.jpg"]))
    assert (example.name, example.picture) == ("a.jpg", tmp_path / folder / "a.jpg")


def test_a_missing_picture_is_named_and_left_out(tmp_path, caplog):
    touch(tmp_path, "a.jpg", "c.jpg")
    examples = load_dataset(named(tmp_path / "a.jsonl", ["a.jpg", "b.jpg", "c.jpg"]))
    assert [example.name for example in examples] == ["a.jpg", "c.jpg"]
    assert "b.jpg" in caplog.text


def test_mostly_missing_pictures_stop_the_run(tmp_path):
    touch(tmp_path, "images/a.jpg")
    with pytest.raises(CaptionerError, match=r"2 of 3 pictures.*Looked in.*images"):
        load_dataset(named(tmp_path / "a.jsonl", ["a.jpg", "b.jpg", "c.jpg"]))


def test_ids_alone_are_text_until_pictures_are_given(tmp_path):
    records = [{"image_id": 9, "captions": [" a cat\n", " "]}, {"image_id": 10, "captions": [""]}]
    path = annotate(tmp_path / "a.jsonl", records)
    touch(tmp_path, "mine/000000000009.jpg")
    [example] = load_dataset(path)
    assert (example.picture, example.captions) == (None, ("a cat",))
    [example] = load_dataset(path, images=tmp_path / "mine")
    assert example.picture.name == "000000000009.jpg"


def test_a_larger_limit_only_adds(tmp_path):
    records = [{"id": i, "text": "a", "split": "val" if i % 2 else "train"} for i in range(200)]
    path = annotate(tmp_path / "a.jsonl", records)
    few, more = load_dataset(path, limit=10), load_dataset(path, limit=50)
    assert Counter(example.split for example in few) == {"train": 10, "val": 5}
    assert Counter(example.split for example in more) == {"train": 50, "val": 10}
    assert set(few) < set(more)


def found(path, **options):
    return [example.picture.read_text() for example in load_dataset(path, **options)]


def test_names_as_other_machines_write_them(tmp_path):
    touch(tmp_path, "Sub/A.JPG", "b.png", "cafe\u0301.jpg", "deep/c.jpg", "set/d.jpg")
    names = ["sub\\a.jpg", "b", "caf\xe9.jpg", "/home/me/deep/c.jpg", str(tmp_path / "set/d.jpg")]
    expected = ["Sub/A.JPG", "b.png", "cafe\u0301.jpg", "deep/c.jpg", "set/d.jpg"]
    assert found(named(tmp_path / "a.jsonl", names)) == expected
    assert found(named(tmp_path / "out/a.jsonl", ["../b.png"])) == ["b.png"]


def test_any_subfolder_of_images_is_searched(tmp_path):
    touch(tmp_path / "mine", "2020/may/a.jpg", "2021/b.jpg", "2020/c.jpg", "2021/c.jpg")
    path = named(tmp_path / "a.jsonl", ["a.jpg", "b.jpg", "c.jpg"])
    assert found(path, images=tmp_path / "mine") == ["2020/may/a.jpg", "2021/b.jpg"]


def test_a_missing_picture_is_never_replaced_by_its_namesake(tmp_path):
    touch(tmp_path, "train/1.jpg", "train/2.jpg", "val/1.jpg", "val/3.jpg", "4.jpg", "5.jpg")
    path = named(tmp_path / "captions_val.jsonl", ["1.jpg", "2.jpg", "3.jpg"])
    assert found(path) == ["val/1.jpg", "val/3.jpg"]
    path = named(tmp_path / "a.jsonl", ["gone/4.jpg", "4.jpg", "5.jpg"])
    assert [example.name for example in load_dataset(path)] == ["4.jpg", "5.jpg"]


def test_one_split_needs_only_its_own_pictures(tmp_path):
    touch(tmp_path, "0.jpg")
    records = [
        {"file": f"{i}.jpg", "text": "a", "split": "train" if i else "test"} for i in range(5)
    ]
    assert found(annotate(tmp_path / "a.jsonl", records), split="test") == ["0.jpg"]


@pytest.mark.parametrize(
    "text", ['{"310_a": {"caption": "an owl"}, "311_b": "a fox"}', "310_a an owl\n311_b a fox"]
)
def test_names_without_an_extension_never_become_text_alone(tmp_path, text):
    (path := tmp_path / "set.txt").write_text(text)
    with pytest.raises(CaptionerError, match="2 of 2 pictures are missing"):
        load_dataset(path)
    assert [example.picture for example in load_dataset(path, image_key="none")] == [None, None]
    touch(tmp_path, "310_a.png", "311_b.jpg", "311_b.nef")
    assert found(path) == found(str(path), images=str(tmp_path)) == ["310_a.png", "311_b.jpg"]


def test_images_that_match_nothing_are_an_error(tmp_path):
    (tmp_path / "a.txt").write_text("an owl\na fox")
    with pytest.raises(CaptionerError, match="names no pictures, so nothing in --images"):
        load_dataset(tmp_path / "a.txt", images=tmp_path)


def test_start_and_end_markers_are_dropped(tmp_path):
    (tmp_path / "a.txt").write_text("<start> an owl <end>\nstartseq a fox endseq\nthe end <3")
    texts = [example.captions[0] for example in load_dataset(tmp_path / "a.txt")]
    assert texts == ["an owl", "a fox", "the end <3"]


def test_label_studio_names_find_their_originals(tmp_path):
    touch(tmp_path, "owl.jpg", "12ab34cd-fox.jpg")
    names = ["/data/upload/3/0011aabb-owl.jpg", "/data/upload/3/12ab34cd-fox.jpg"]
    assert found(named(tmp_path / "a.jsonl", names)) == ["owl.jpg", "12ab34cd-fox.jpg"]
