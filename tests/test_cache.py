import os
import time

import numpy as np
import pytest

from captioner import CaptionerError
from captioner.cache import cache_folder, cache_key, cached
from captioner.features.store import VectorStore
from captioner.runtime import graphs

CONTENT = bytes(range(256)) * 400
NAME = f"graph-{cache_key()}.onnx"


def zero_the_middle(path):
    content, status = path.read_bytes(), path.stat()
    middle = len(content) // 2
    path.write_bytes(content[:middle] + bytes(20_000) + content[middle + 20_000 :])
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def cut_off(path):
    path.write_bytes(path.read_bytes()[:40_000])


DAMAGE = [zero_the_middle, cut_off, lambda x: x.write_bytes(b""), lambda x: x.write_text("x" * 999)]


def load(entry, builds=None):
    def build(path):
        path.write_bytes(CONTENT)
        if builds is not None:
            builds.append(path)

    return cached(entry, build, lambda path: path.read_bytes())


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_built_again_and_a_sound_one_is_not(tmp_path, damage):
    builds = []
    assert load(tmp_path / NAME, builds) == load(tmp_path / NAME, builds) == CONTENT
    assert len(builds) == 1
    damage(tmp_path / NAME)
    assert load(tmp_path / NAME) == CONTENT


def test_an_entry_that_never_loaded_is_not_kept(tmp_path):
    with pytest.raises(ZeroDivisionError):
        cached(tmp_path / NAME, lambda path: path.write_text("bad"), lambda _: 1 / 0)
    assert load(tmp_path / NAME) == CONTENT


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_store_never_gives_a_wrong_vector_and_fills_again(tmp_path, damage):
    path, chance = tmp_path / "vectors.sqlite", np.random.default_rng(0)
    items = {bytes([number]): chance.bytes(30_000) for number in range(20)}
    VectorStore(path).put(items.items())
    damage(path)
    store = VectorStore(path)
    missing = {key: value for key, value in items.items() if store.get(key) != value}
    assert missing
    assert not any(map(store.get, missing))
    store.put(items.items())
    assert {key: store.get(key) for key in items} == items


def test_only_our_own_unused_entries_are_pruned(tmp_path):
    old, used, theirs = (tmp_path / x for x in (f"old-{NAME}", f"used-{NAME}", "theirs.onnx"))
    for entry in (old, used, theirs):
        load(entry)
    for entry in (old, used, theirs):
        os.utime(entry, (time.time() - 100 * 24 * 3600,) * 2)
    load(used)
    load(tmp_path / NAME)
    assert (list(tmp_path.glob("old*")), used.exists(), theirs.exists()) == ([], True, True)


def test_an_unwritable_cache_names_the_path_and_the_remedy(tmp_path, monkeypatch):
    def fill_the_disk(_):
        raise OSError(28, "No space left on device")

    with pytest.raises(CaptionerError, match=rf"{NAME}: No space left.*CAPTIONER_CACHE"):
        cached(tmp_path / NAME, fill_the_disk, str)
    (tmp_path / "file").touch()
    monkeypatch.setenv("CAPTIONER_CACHE", str(tmp_path / "file"))
    with pytest.raises(CaptionerError, match=r"file: .*CAPTIONER_CACHE"):
        cache_folder("graphs")


@pytest.mark.parametrize("cause", ["version", "source_key"])
def test_a_graph_is_keyed_by_the_exporter_and_the_source(monkeypatch, cause):
    monkeypatch.setattr(graphs, "_toolchain", graphs._toolchain.__wrapped__)
    before = graphs.graph_entry("a.onnx", "key")
    monkeypatch.setattr(graphs, cause, lambda *_: "other")
    assert graphs.graph_entry("a.onnx", "key") != before
