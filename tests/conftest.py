import gc
import os
import socket
import tempfile

import pytest
import timm
import torch
from safetensors.torch import save_file

from captioner.runtime.torch_graphs import TorchGraph
from tests.toys import TINY_ENCODER, TINY_RECIPE, write_shapes


def pytest_configure(config):
    # A new cache, which parallel workers inherit. Set CAPTIONER_CACHE to keep graphs between runs.
    if "CAPTIONER_CACHE" not in os.environ:
        cache = tempfile.TemporaryDirectory(prefix="captioner-tests-", ignore_cleanup_errors=True)
        config.add_cleanup(cache.cleanup)
        os.environ["CAPTIONER_CACHE"] = cache.name
    # With torch's exporter loaded, a full collection takes a second.
    gc.set_threshold(50_000, 20, 20)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """A worker dies sending a report whose log holds a file name that is not UTF-8."""
    report = yield
    report.sections = [
        (k, v.encode(errors="backslashreplace").decode()) for k, v in report.sections
    ]
    return report


@pytest.fixture(scope="session")
def encoder_folder(tmp_path_factory):
    """Random weights for a very small timm CNN, as --encoder-folder takes them."""
    folder = tmp_path_factory.mktemp("encoder")
    torch.manual_seed(0)
    cnn = timm.create_model(TINY_ENCODER, zero_init_last=False)
    save_file(cnn.state_dict(), folder / "model.safetensors")
    return folder


@pytest.fixture(scope="session")
def recipe_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("recipe") / "tiny.toml"
    path.write_text(TINY_RECIPE)
    return path


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """A Karpathy-style annotation file of coloured shapes, with its pictures beside it."""
    return write_shapes(tmp_path_factory.mktemp("shapes"))


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory, shapes, recipe_file, encoder_folder):
    from captioner import train

    out = tmp_path_factory.mktemp("run")
    return train(shapes, out, recipe=recipe_file, encoder_folder=encoder_folder, device="cpu")


@pytest.fixture(scope="session")
def tiny_model(tiny_run, shapes, encoder_folder):
    """A model file whose graphs are compiled, so that it runs without --encoder-folder."""
    from captioner import Captioner

    Captioner(tiny_run.model, encoder_folder=encoder_folder).caption(shapes.parent / "0.png")
    return tiny_run.model


@pytest.fixture
def uncompiled(monkeypatch):
    """Torch runs the decoders, in a test of what they learn. Exporting one takes seconds.

    tests/models/test_decoders.py holds each architecture's export to torch's result.
    """

    def graph(name, key, export):
        run = TorchGraph(export(), "cpu")
        return lambda *inputs: [output.numpy() for output in run(*inputs)]

    monkeypatch.setattr("captioner.runtime.torch_decoder.export", lambda module, *_: module)
    monkeypatch.setattr("captioner.runtime.decoder.CompiledGraph", graph)


@pytest.fixture
def no_network(monkeypatch):
    """Refuses every connection, and lists those that were tried."""
    tried = []

    def refuse(*arguments, **_):
        tried.append(arguments)
        raise OSError("no network")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    return tried
