import pytest

from captioner.data.annotations import read_annotations
from captioner.data.datasets import load_dataset
from captioner.data.xmp import Texts
from captioner.errors import CaptionerError
from tests.labels.people import with_texts


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def captions(folder):
    return {entry.file_name: entry.captions for entry in read_annotations(folder)}


def test_sidecars(tmp_path, caplog):
    files = dict.fromkeys(["a.jpg", "b.PNG", "c.jpg", "sub/d.v2.jpg", "e.jpg", "._a.jpg"], "")
    files |= {"a.txt": "\ufeffOne.\r\nTwo.\r\n\r\n", "a.caption": "Not used.", "B.TXT": "Three."}
    files |= {"c.txt": " ", "c.jpg.xmp": with_texts(b"", Texts("Four & five."))}
    files |= {"sub/d.v2.jpg.caption": "Six.", "README.txt": "Not a caption."}
    assert captions(write(tmp_path, files)) == {
        "a.jpg": ("One.", "Two."),
        "b.PNG": ("Three.",),
        "c.jpg": ("Four & five.",),
        "e.jpg": (),
        "sub/d.v2.jpg": ("Six.",),
    }
    assert len(load_dataset(tmp_path)) == 4
    assert "without a caption: e.jpg" in caplog.text


def test_a_sidecar_that_two_pictures_share_is_not_guessed_at(tmp_path, caplog):
    write(tmp_path, {"a.jpg": "", "a.png": "", "a.txt": "Which?", "a.png.txt": "Mine."})
    assert captions(tmp_path) == {"a.jpg": (), "a.png": ("Mine.",)}
    assert "a.jpg and a.png" in caplog.text


def test_sidecars_without_their_pictures(tmp_path):
    write(tmp_path, {"a.txt": "One.", "sub/b.txt": "Two.", "README.txt": "No."})
    assert captions(tmp_path) == {"a": ("One.",), "sub/b": ("Two.",)}


@pytest.mark.parametrize("inside", ["", "data/"])
def test_split_folders_of_any_kind(tmp_path, inside):
    files = {
        "train/metadata.jsonl": '{"file_name": "1.png", "text": "train"}',
        "validation/Metadata.csv": "file_name,text\n1.png,val",
        "test/1.txt": "test",
    } | {f"{folder}/1.png": folder for folder in ("train", "validation", "test")}
    write(tmp_path / inside, files)
    assert {(x.split, *x.captions, x.picture.read_text()) for x in load_dataset(tmp_path)} == {
        ("train", "train", "train"),
        ("val", "val", "validation"),
        ("test", "test", "test"),
    }


def test_folders_are_splits_only_beside_train(tmp_path):
    write(tmp_path, {"metadata.csv": "file_name,text\ntest/a.jpg,x\n"})
    assert [entry.split for entry in read_annotations(tmp_path)] == [None]
    write(tmp_path, {"metadata.csv": "file_name,text\ntest/a.jpg,x\ntrain/a.jpg,y\n"})
    assert [entry.split for entry in read_annotations(tmp_path)] == ["test", "train"]
    assert read_annotations(tmp_path / "metadata.csv") == read_annotations(tmp_path)


def test_a_folder_with_one_annotation_file(tmp_path):
    write(tmp_path, {"captions.txt": "image,caption\na.jpg,A dog.", "Images/a.jpg": ""})
    [example] = load_dataset(tmp_path)
    assert example.picture == tmp_path / "Images/a.jpg"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.jpg": ""}, "no captions were found. Looked for"),
        ({"train2017/a.jpg": ""}, "coco --images"),
        ({"a.jpg": "", "a.txt": "café".encode("cp1252")}, r"a\.txt: line 1: not UTF-8"),
        ({"a.jpg": "", "a.jpg.xmp": "<x"}, r"a\.jpg\.xmp: not well-formed"),
        ({"metadata.csv": "", "metadata.jsonl": ""}, "has both"),
        ({"captions_a.csv": "", "captions_b.csv": ""}, "name one of its annotation files"),
    ],
)
def test_faults_are_named(tmp_path, files, message):
    with pytest.raises(CaptionerError, match=message):
        read_annotations(write(tmp_path, files))


@pytest.mark.parametrize("text", ["An owl.\n\nIt is dusk.", "An owl.\n**Light:**\nDusk.", "A:\nb"])
def test_a_description_in_paragraphs_is_one_caption(tmp_path, text):
    write(tmp_path, {"a.jpg": "", "a.txt": text})
    assert captions(tmp_path) == {"a.jpg": (" ".join(text.split()),)}


def test_every_sidecar_that_is_not_utf8_is_named_and_left_out(tmp_path, caplog):
    files = {"a.txt": "é".encode("cp1252"), "b.txt": "An owl.", "c.txt": "x".encode("utf-16")}
    write(tmp_path, files | dict.fromkeys(["a.jpg", "b.jpg", "c.jpg"], ""))
    assert [example.name for example in load_dataset(tmp_path)] == ["b.jpg"]
    assert all(f"{name}.txt: line 1: not UTF-8" in caplog.text for name in "ac")
