import os
import sys
from pathlib import Path

import pytest

from captioner.data.folders import find_pictures, scan_pictures
from captioner.errors import CaptionerError

posix_only = pytest.mark.skipif(os.name == "nt", reason="needs links and pipes")


@pytest.fixture(autouse=True)
def in_tmp(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def touch(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()


def found(*paths):
    return [path.as_posix() for path in find_pictures(paths)]


def test_pictures_come_in_order_of_path_and_each_once():
    touch("b.JPG", "a/z.webp", "a/b/c.jfif", "c.heic", "a.png")
    assert found(".") == ["a.png", "a/b/c.jfif", "a/z.webp", "b.JPG", "c.heic"]
    assert found("c.heic", "a", "./c.heic", ".", "b.JPG", Path("a").resolve()) == [
        *("c.heic", "a/b/c.jfif", "a/z.webp", "a.png", "b.JPG")
    ]


def test_clutter_is_passed_over_and_raw_files_are_counted(monkeypatch):
    monkeypatch.setitem(sys.modules, "rawpy", None)
    clutter = ["x.zip", ".DS_Store", "._a.jpg", "Thumbs.db", "a.txt"]
    names = ["a.jpg", "d.CR2", "b.cr2", "c.nef", *clutter]
    touch(*names, ".thumbnails/a.jpg", "@eaDir/a.jpg")
    for paths in (["."], names):
        scan = scan_pictures(paths)
        assert (scan.pictures, scan.problems) == (["a.jpg"], [])
        assert scan.unsupported == {".cr2": 2, ".nef": 1}


def test_a_file_named_outright_needs_no_suffix():
    touch("download")
    assert found("download") == ["download"]


@posix_only
def test_links_are_followed_and_loops_end():
    touch("set/real/a.jpg", "elsewhere/b.jpg")
    for link, target in {"alias": "real", "real/up": "..", "more": "../elsewhere"}.items():
        Path("set", link).symlink_to(target)
    Path("set/self.jpg").symlink_to("self.jpg")
    os.mkfifo("set/pipe.jpg")
    assert found("set") == ["set/real/a.jpg", "set/self.jpg", "set/more/b.jpg"]


def test_a_folder_that_cannot_be_listed_is_named(monkeypatch):
    touch("a.jpg", "locked/b.jpg", "open/c.jpg")
    scandir = os.scandir

    def refusing(path):
        if "locked" in path:
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    scan = scan_pictures([".", "absent.jpg"])
    assert len(scan.pictures) == 2
    assert scan.problems[0] == f"locked{os.sep}: Permission denied"
    assert scan.problems[1].startswith("absent.jpg: ")


def test_no_pictures_is_an_error_that_says_what_is_there(monkeypatch):
    monkeypatch.setitem(sys.modules, "rawpy", None)
    touch("raw/a.nef")
    with pytest.raises(
        CaptionerError, match=r"(?s)No pictures were found in raw.*1 \.nef.*`raw` extra"
    ):
        find_pictures(["raw"])


@pytest.mark.parametrize(
    ("exclude", "left_out"),
    [
        ("*.PNG", ["set/b.png"]),
        ("drafts", ["set/drafts/c.jpg", "set/drafts/old/d.jpg"]),
        ("./set/drafts/", ["set/drafts/c.jpg", "set/drafts/old/d.jpg"]),
        ("drafts/*", ["set/drafts/c.jpg", "set/drafts/old/d.jpg"]),
        ("**/old/**", ["set/drafts/old/d.jpg"]),
        ("drafts/**/*.jpg", ["set/drafts/c.jpg", "set/drafts/old/d.jpg"]),
        (["a.*", "v [2]"], ["set/a.jpg", "set/v [2]/e.jpg"]),
        ("*se*", []),  # the folder that was named is not its own pattern's victim
    ],
)
def test_excluded_files_and_folders_are_left_out(exclude, left_out):
    names = ["a.jpg", "b.png", "drafts/c.jpg", "drafts/old/d.jpg", "v [2]/e.jpg"]
    touch(*(names := [f"set/{name}" for name in names]))
    kept = [path.as_posix() for path in find_pictures(["set"], exclude)]
    assert kept == [name for name in names if name not in left_out]


def test_masks_and_photo_libraries_are_passed_over():
    touch("dog.jpg", "dog-masklabel.png", "dog_mask.png", "carnival_mask.png")
    touch("Trip.photoslibrary/originals/0/x.heic", "Trip Previews.lrdata/y.jpg")
    assert found(".") == found(*sorted(Path().iterdir())) == ["carnival_mask.png", "dog.jpg"]


def test_a_raw_file_and_its_jpeg_are_one_photo():
    pytest.importorskip("rawpy")
    touch("a.NEF", "a.jpg", "b.nef", "other/a.nef")
    assert found(".") == ["a.jpg", "b.nef", "other/a.nef"]
