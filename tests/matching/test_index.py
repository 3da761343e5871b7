import os
import shutil

import numpy as np
import pytest

from captioner.cache import cache_folder
from captioner.data.pictures import PictureError
from captioner.matching.index import Indexer


class Folder:
    """Files that hold an angle in place of a picture, and a record of which were encoded."""

    def __init__(self, path):
        self.path, self.encoded = path, []
        self.indexer = Indexer("key", 2, self.embed)

    def embed(self, files):
        for file in files:
            self.encoded.append(file.name)
            if (text := file.read_text()) == "stop":
                raise KeyboardInterrupt
            if text.isdigit():
                yield np.array([np.cos(int(text)), np.sin(int(text))])
            else:
                yield PictureError(file, "broken")

    def write(self, **angles):
        for name, angle in angles.items():
            (self.path / f"{name}.jpg").write_text(str(angle))

    def check(self, encoded, **angles):
        self.encoded = []
        index = self.indexer.index(self.path)
        scores = dict(zip(index.names, index.scores(np.float32([1, 0])), strict=True))
        assert scores == pytest.approx({f"{k}.jpg": np.cos(v) for k, v in angles.items()}, abs=1e-4)
        assert sorted(self.encoded) == [f"{name}.jpg" for name in encoded]
        return index


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("CAPTIONER_CACHE", str(tmp_path / "cache"))
    (tmp_path / "photos").mkdir()
    folder = Folder(tmp_path / "photos")
    folder.write(b=1, c=2)
    folder.check("bc", b=1, c=2)
    return folder


def test_the_index_follows_added_changed_and_removed_pictures(folder):
    folder.check("", b=1, c=2)
    folder.write(a=3)
    folder.check("a", a=3, b=1, c=2)
    before = (folder.path / "c.jpg").stat()
    folder.write(c=4)
    os.utime(folder.path / "c.jpg", ns=(before.st_atime_ns, before.st_mtime_ns + 10**9))
    folder.check("c", a=3, b=1, c=4)
    (folder.path / "b.jpg").unlink()
    folder.check("", a=3, c=4)
    assert sorted(os.listdir(folder.path)) == ["a.jpg", "c.jpg"]  # noqa: PTH208


def test_a_rename_a_move_and_a_damaged_snapshot_cost_no_encoding(folder):
    (folder.path / "b.jpg").rename(folder.path / "d.jpg")
    folder.check("", d=1, c=2)
    folder.path = shutil.move(folder.path, folder.path.with_name("moved"))
    folder.check("", d=1, c=2)
    for snapshot in cache_folder("search").glob("*.safetensors"):
        snapshot.write_bytes(snapshot.read_bytes()[:-3])
    folder.check("", d=1, c=2)


def test_a_picture_that_breaks_is_named_and_tried_again(folder):
    folder.write(b="xx", c="yy")
    for _ in range(2):
        assert [x.endswith(".jpg: broken") for x in folder.check("bc").problems] == [True, True]
    folder.write(b=5, c=2)
    assert folder.check("b", b=5, c=2).problems == []


def test_a_stop_keeps_what_was_encoded(folder):
    many = {f"n{number:02}": 10 + number for number in range(16)}
    folder.write(**many, **{f"z{number}": "stop" for number in range(16)})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OMP_NUM_THREADS", "1")
        with pytest.raises(KeyboardInterrupt):
            folder.indexer.index(folder.path)
    for file in folder.path.glob("z*"):
        file.unlink()
    folder.check("", b=1, c=2, **many)
