import json
import logging
import shutil
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import msgspec
import pytest
from click.testing import CliRunner

from captioner.cli.download import download
from captioner.data.coco import sources
from captioner.data.datasets import load_dataset
from captioner.errors import CaptionerError, UsageError
from tests.coco_server import SPLIT, TRAIN, VAL, archive, karpathy_images, picture
from tests.coco_server import coco_server as coco_server

WHOLE = {"train": 24, "val": 6, "test": 6}


def load(counts=WHOLE, **options):
    """Loads COCO, and checks every picture's bytes, from several threads as training reads them."""
    examples = load_dataset("coco", **options)
    assert Counter(example.split for example in examples) == counts
    with ThreadPoolExecutor(4) as pool:
        contents = list(pool.map(lambda example: example.picture.read_bytes(), examples))
    assert contents == [picture(example.id) for example in examples]
    return [replace(example, picture=None) for example in examples]


def ranges(server, path):
    return [asked for requested, asked in server.requests if requested == path]


def test_it_is_downloaded_once_and_not_unpacked(coco_server, caplog):
    caplog.set_level(logging.INFO, "captioner")
    first = load()
    size = len(coco_server.files[TRAIN]) + len(coco_server.files[VAL])
    assert f"{size / 1000:.1f} kB to fetch and to store" in caplog.text
    assert first[0].captions == ("A green square.", "One green square on paper")
    assert not list(coco_server.folder.rglob("*.jpg"))
    (coco_server.folder / ".lock").unlink(missing_ok=True)
    changed = coco_server.folder.stat().st_mtime_ns
    assert load() == first
    assert coco_server.folder.stat().st_mtime_ns == changed  # so it may be read-only
    assert sorted(coco_server.requests) == [(SPLIT, None), (TRAIN, None), (VAL, None)]


def test_dropped_connections_go_on_where_they_stopped(coco_server):
    coco_server.drops[TRAIN] = 8  # more than the retries, which progress renews
    load()
    assert ranges(coco_server, TRAIN)[0] is None
    assert all(ranges(coco_server, TRAIN)[1:])
    assert coco_server.sent[TRAIN] < 1.2 * len(coco_server.files[TRAIN])


def test_an_outage_is_waited_for_but_not_for_ever(coco_server):
    coco_server.outages[VAL] = 8
    with pytest.raises(CaptionerError, match=r"val2014\.zip: the server answered 503"):
        load()
    load()
    assert len(ranges(coco_server, TRAIN)) == 1


def test_a_server_that_ignores_range_starts_the_file_again(coco_server):
    coco_server.ignores_range, coco_server.drops[TRAIN] = True, 2
    load()
    assert len(ranges(coco_server, TRAIN)) == 3


def test_a_corrupt_download_is_fetched_again(coco_server):
    coco_server.corruptions.update([TRAIN, SPLIT])
    load()
    assert len(ranges(coco_server, TRAIN)) == 2


def test_a_file_that_is_corrupt_on_the_server_is_never_used(coco_server):
    coco_server.corruptions[TRAIN] = 99
    with pytest.raises(CaptionerError, match=r"train2014\.zip: the checksum was wrong"):
        load()
    assert not list((coco_server.folder / "zips").iterdir())


def test_a_page_in_place_of_the_archive_is_refused(coco_server):
    coco_server.files[TRAIN] = b"<html>Sign in</html>"
    with pytest.raises(CaptionerError, match="it has 20 bytes"):
        load()


def test_a_copy_that_was_cut_short_is_completed(coco_server):
    (coco_server.folder / "zips").mkdir(parents=True)
    (coco_server.folder / TRAIN).write_bytes(coco_server.files[TRAIN][:1000])
    load()
    assert ranges(coco_server, TRAIN) == ["bytes=1000-"]


def test_the_second_split_source_gives_the_same_data(coco_server, tmp_path):
    expected = load(data_folder=tmp_path / "other")
    del coco_server.files[SPLIT]
    coco_server.drops["coco_karpathy_train.json"] = 1
    assert load() == expected
    coco_server.requests.clear()
    assert load() == expected
    assert not coco_server.requests


def test_both_split_sources_are_named_when_both_fail(coco_server):
    coco_server.files.clear()
    with pytest.raises(CaptionerError, match=r"(?s)datasets\.zip.*404.*karpathy_train.*404"):
        load()


@pytest.mark.parametrize("limit", [None, 20])
def test_too_little_disk_is_found_before_any_picture_is_fetched(coco_server, monkeypatch, limit):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=5000))
    with pytest.raises(CaptionerError, match=r"no room.* kB are needed.* 5\.0 kB free"):
        load(limit=limit)
    assert None not in ranges(coco_server, TRAIN) + ranges(coco_server, VAL)
    assert not list(coco_server.folder.rglob("*.jpg"))


def test_a_limit_fetches_only_its_pictures(coco_server):
    few = load({"train": 4, "val": 5, "test": 5}, limit=4)
    assert len(list(coco_server.folder.rglob("*.jpg"))) == 14
    assert coco_server.sent[TRAIN] < len(coco_server.files[TRAIN]) / 2
    coco_server.requests.clear()
    assert load({"train": 4, "val": 5, "test": 5}, limit=4) == few
    assert not coco_server.requests
    assert set(few) < set(load({"train": 9, "val": 5, "test": 5}, limit=9))


def test_a_limit_survives_faults(coco_server):
    coco_server.drops[VAL] = coco_server.outages[TRAIN] = 3
    load({"train": 20, "val": 5, "test": 5}, limit=20)


def test_a_single_picture_is_checked(coco_server):
    name = "train2014/COCO_train2014_000000000002.jpg"
    content = coco_server.files[TRAIN]
    at = content.index(name.encode()) + 200
    coco_server.files[TRAIN] = content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]
    with pytest.raises(CaptionerError, match=r"000002\.jpg has the wrong checksum"):
        load(limit=24)
    assert not list(coco_server.folder.rglob("*000002.jpg"))


def test_a_limit_takes_whole_archives_if_range_is_ignored(coco_server, caplog):
    coco_server.ignores_range = True
    load({"train": 20, "val": 5, "test": 5}, limit=20)
    assert "whole archive" in caplog.text


def test_one_split_needs_only_its_archive(coco_server):
    load({"test": 6}, split="test")
    assert not ranges(coco_server, TRAIN)


def test_a_mirror_serves_every_file(coco_server, monkeypatch):
    coco_server.files = {f"mirror/{path}": data for path, data in coco_server.files.items()}
    del coco_server.files[f"mirror/{SPLIT}"]
    monkeypatch.setenv("CAPTIONER_COCO_MIRROR", f"{coco_server.url}/mirror/")
    load()
    assert all(path.startswith("mirror/") for path, _ in coco_server.requests)
    with pytest.raises(UsageError, match="--images"):
        load(mirror="/mnt/coco")


@pytest.mark.parametrize("year", [2014, 2017])
@pytest.mark.parametrize("layout", ["{}", "images/{}", "{}.zip", "zips/{}.zip", "{0}/{0}", "all"])
def test_a_copy_that_the_user_has(coco_server, tmp_path, year, layout):
    folders = {}
    for image in karpathy_images():
        id_, folder, name = image["cocoid"], image["filepath"], image["filename"]
        if year == 2017:  # split anew, across the Karpathy splits
            folder, name = "train2017" if id_ % 5 else "val2017", f"{id_:012}.jpg"
        folders.setdefault(folder, {})[name] = picture(id_)
    for folder, pictures in folders.items():
        place = tmp_path / "copy" / layout.format(folder)
        if place.suffix:
            place.parent.mkdir(parents=True, exist_ok=True)
            place.write_bytes(archive({f"{folder}/{name}": b for name, b in pictures.items()}))
        else:
            place.mkdir(parents=True, exist_ok=True)
            for name, content in pictures.items():
                (place / name).write_bytes(content)
    load(images=tmp_path / "copy")
    assert coco_server.requests == [(SPLIT, None)]

    (tmp_path / "copy/dataset_coco.json").write_text(json.dumps({"images": karpathy_images()}))
    load(images=tmp_path / "copy", data_folder=tmp_path / "unused")
    assert len(coco_server.requests) == 1
    assert not (tmp_path / "unused").exists()


def test_several_processes_fetch_each_file_once(coco_server):
    program = (
        "import sys, msgspec\n"
        "from captioner.data.coco import sources\n"
        "from captioner.data.datasets import load_dataset\n"
        "sources.CATALOG = msgspec.json.decode(sys.argv[1], type=sources.Catalog)\n"
        "print('ready', flush=True); input()\n"
        "print(len(load_dataset('coco')))"
    )
    command = [sys.executable, "-c", program, msgspec.json.encode(sources.CATALOG).decode()]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen(command, **pipes) for _ in range(3)]
    assert [process.stdout.readline() for process in processes] == ["ready\n"] * 3
    with ThreadPoolExecutor(3) as pool:
        printed = pool.map(lambda process: process.communicate("\n", timeout=60)[0], processes)
    assert list(printed) == ["36\n"] * 3
    assert len(coco_server.requests) == 3


def test_the_command_downloads_and_repairs(coco_server, tmp_path):
    arguments = ["coco", "--data-folder", str(tmp_path / "shared"), "--json"]
    result = CliRunner().invoke(download, arguments)
    assert json.loads(result.stdout) == {"folder": str(tmp_path / "shared/coco"), "pictures": WHOLE}

    (tmp_path / "shared/coco" / VAL).write_bytes(bytes(len(coco_server.files[VAL])))
    with pytest.raises(CaptionerError, match="captioner download coco"):
        load(data_folder=tmp_path / "shared")
    assert CliRunner().invoke(download, arguments).exit_code == 0
    load(data_folder=tmp_path / "shared")
    assert len(ranges(coco_server, TRAIN)) == 1
