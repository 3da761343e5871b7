import threading

import pytest
import torch
from PIL import Image

from captioner import Captioner, CaptionerError, PictureError
from captioner.features.stream import map_batches, map_pictures
from captioner.runtime import options
from captioner.runtime.options import RuntimeOptions


@pytest.fixture
def old_gpu(monkeypatch):
    """One that torch calls available, and has no kernels for."""

    def fail(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available\nmore")

    monkeypatch.setattr(options, "_may_have_gpu", lambda: True)
    monkeypatch.setattr(options, "_fault", options._fault.__wrapped__)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", fail)


def test_auto_falls_back_from_a_gpu_that_cannot_run(old_gpu):
    assert RuntimeOptions().choose_device(10_000) == "cpu"
    with pytest.raises(CaptionerError, match="no kernel image"):
        RuntimeOptions("cuda").choose_device()


def test_8_bits_imply_the_cpu(old_gpu, monkeypatch):
    monkeypatch.setattr(options, "_fault", lambda _: None)
    assert RuntimeOptions().choose_device(10_000) == "cuda"
    assert RuntimeOptions(precision="int8").choose_device(10_000) == "cpu"


def test_an_unknown_precision_is_an_error():
    with pytest.raises(CaptionerError, match="float32, not 'fp32'"):
        Captioner(precision="fp32")


def test_one_thread_owns_a_gpu(tmp_path):
    def work(batch):
        return [threading.get_ident()] * len(batch)

    pictures = [tmp_path / "absent.png", *[Image.new("RGB", (4, 4))] * 99]
    bad, *threads = map_pictures(work, pictures, 4, "mps")
    assert isinstance(bad, PictureError)
    assert threads == [threading.get_ident()] * 99 == list(map_batches(work, range(99), "mps"))


@pytest.mark.parametrize(
    ("count", "sizes"), [(0, []), (1, [1]), (40, [10] * 4), (33, [8, 8, 8, 9])]
)
def test_each_core_gets_an_even_share(monkeypatch, count, sizes):
    monkeypatch.setattr("captioner.features.stream.cpu_cores", lambda: 2)
    batches = list(map_batches(lambda batch: [list(batch)], range(count), "cpu"))
    assert list(map(len, batches)) == sizes
    assert [x for batch in batches for x in batch] == list(range(count))
