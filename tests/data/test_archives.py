import io
import sys
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from captioner.data.annotations import parquet
from captioner.data.datasets import load_dataset
from captioner.errors import CaptionerError


def pack(path, files):
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, text in files.items():
                archive.writestr(name, text)
        return path
    with tarfile.open(path, "w") as archive:
        for name, text in files.items():
            info = tarfile.TarInfo(f"./{name}")
            info.size = len(text)
            archive.addfile(info, io.BytesIO(text.encode()))
    return path


def table(path, rows):
    pyarrow = pytest.importorskip("pyarrow")
    write = pytest.importorskip("pyarrow.parquet").write_table
    write(pyarrow.Table.from_pylist(rows), path, row_group_size=40)
    return path


def pairs(path, **options):
    return [(x.picture.read_bytes().decode(), *x.captions) for x in load_dataset(path, **options)]


@pytest.mark.parametrize("suffix", [".zip", ".tar"])
@pytest.mark.parametrize(
    "files",
    [
        {"7.jpg": "owl", "7.txt": "An owl.", "7.json": '{"caption": "No."}'},
        {"7.jpg": "owl", "7.json": '{"url": "http://a/b.jpg", "caption": "An owl."}'},
        {"set/x/7.jpg": "owl", "set/x/7.txt": "An owl.", "__MACOSX/set/._7.jpg": ""},
        {"train/7.jpg": "owl", "train/metadata.csv": "file_name,text\n7.jpg,An owl."},
        {"Pics/7.jpg": "owl", "captions.txt": "image,caption\n7.jpg,An owl."},
    ],
)
def test_an_archive_is_read_as_its_folder(tmp_path, suffix, files):
    assert pairs(pack(tmp_path / f"set{suffix}", files)) == [("owl", "An owl.")]
    assert len(list(tmp_path.iterdir())) == 1


def test_a_folder_of_shards(tmp_path):
    for split in ("train", "validation"):
        files = {"0.png": split, "0.txt": f"{split}.", "0.json": '{"more": {"long": "Long."}}'}
        pack(tmp_path / f"data/{split}-000.tar", files)
    assert pairs(tmp_path) == [("train", "train."), ("validation", "validation.")]
    assert pairs(tmp_path, split="val", caption_key="json.more.long") == [("validation", "Long.")]
    assert pairs(tmp_path, exclude="val*") == [("train", "train.")]


def test_threads_share_a_zip(tmp_path):
    files = {f"{i}.{kind}": f"{i} " * 300 for i in range(200) for kind in ("jpg", "txt")}
    examples = load_dataset(pack(tmp_path / "a.zip", files))
    with ThreadPoolExecutor(8) as pool:
        read = list(pool.map(lambda x: x.picture.open("rb").read().decode(), examples))
    assert read == [files[x.name] for x in examples]


def test_parquet_pictures_are_read_in_any_order(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "_KEPT_BYTES", 20)
    rows = [{"image": {"bytes": b"%d" % i, "path": None}, "text": str(i)} for i in range(100)]
    examples = load_dataset(table(tmp_path / "a.parquet", rows))
    for at in (99, 0, 1, 45, 41, 39, 40, 79, 80):
        assert examples[at].picture.read_bytes().decode() == examples[at].captions[0] == str(at)


def test_parquet_rows_of_one_name_are_one_picture_only_if_their_bytes_agree(tmp_path):
    cells = [(b"owl", "a"), (b"fox", "b"), (b"owl", "c")]
    rows = [{"image": {"bytes": x, "path": "image.jpg"}, "caption": [y]} for x, y in cells]
    table(tmp_path / "train-0.parquet", rows)
    assert pairs(tmp_path) == [("owl", "a", "c"), ("fox", "b")]


def test_parquet_with_two_pictures_or_none(tmp_path, monkeypatch):
    path = table(tmp_path / "a.parquet", [{"left": b"owl", "right": b"fox", "text": "a"}])
    with pytest.raises(CaptionerError, match="left or right"):
        pairs(path)
    assert pairs(path, image_key="right") == [("fox", "a")]
    (tmp_path / "a.jpg").write_text("owl")
    assert pairs(table(path, [{"file_name": "a.jpg", "text": "a"}])) == [("owl", "a")]
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(CaptionerError, match="`parquet` extra"):
        pairs(path)


@pytest.mark.parametrize("name", ["a.zip", "a.tar", "a.parquet", "a.tar.gz", "a.xlsx"])
def test_what_cannot_be_opened_is_not_called_text(tmp_path, name):
    (tmp_path / name).write_bytes(b"\x1f\x8b\xff" * 300)
    with pytest.raises(CaptionerError, match=rf"{name}: .*(damaged|Parquet|are not read)"):
        load_dataset(tmp_path / name)
