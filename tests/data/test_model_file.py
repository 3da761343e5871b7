import json
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from safetensors.numpy import load_file, save_file

from captioner import CaptionerError, CaptionOptions
from captioner.captioning.writer import Writer
from captioner.data.model_file import ModelFile
from captioner.runtime.decoder import DecoderRunner
from captioner.runtime.encoder import Features
from captioner.runtime.torch_decoder import load_decoder
from captioner.runtime.word_losses import pad, word_losses

# Written by version 0.1.0. Never replace it: every later version has to open this very file.
FORMAT_1 = Path(__file__).with_name("format-1.safetensors")


def test_format_1_opens_and_predicts_what_it_did():
    model = ModelFile.load(FORMAT_1)
    words = model.vocabulary.encode("an orange square")
    grid, pooled = torch.linspace(-1, 1, 64).view(1, 4, 16), torch.linspace(-1, 1, 96)[None]
    losses, _, _ = word_losses(load_decoder(model), grid, pooled, pad([words], 9)[None])
    assert losses.flatten().tolist() == pytest.approx([-0.0, 1.59899, 0.0, 0.71958], abs=1e-4)
    assert model.vocabulary.decode(words) == "an orange square"
    assert model.projection.grid_basis.shape == (96, 16)


def test_saving_again_changes_nothing(tmp_path):
    ModelFile.load(FORMAT_1).save(tmp_path / "model.safetensors")
    assert ModelFile.load(tmp_path).digest == ModelFile.load(FORMAT_1).digest


def test_a_file_cut_anywhere_gets_a_clear_error(tmp_path):
    whole = FORMAT_1.read_bytes()
    for length in [0, *np.random.default_rng(0).integers(len(whole), size=50)]:
        (tmp_path / "cut").write_bytes(whole[:length])
        with pytest.raises(CaptionerError, match="cut off"):
            ModelFile.load(tmp_path / "cut")


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        (None, "not written by captioner"),
        ({"captioner": json.dumps({"format": 99})}, "format 99.*Upgrade"),
        ({"captioner": json.dumps({"format": 1})}, "not a model file"),
    ],
)
def test_a_foreign_or_newer_file_is_refused(tmp_path, metadata, message):
    save_file(load_file(FORMAT_1), tmp_path / "other", metadata)
    with pytest.raises(CaptionerError, match=message):
        ModelFile.load(tmp_path / "other")


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.data())
def test_a_damaged_header_gives_a_caption_or_a_clear_error(tmp_path_factory, data):
    content = bytearray(FORMAT_1.read_bytes())
    place = data.draw(st.integers(0, 7 + int.from_bytes(content[:8], "little")))
    content[place] = data.draw(st.sampled_from(b'019-a", \xff'))
    path = tmp_path_factory.getbasetemp() / "damaged.safetensors"
    path.write_bytes(content)
    with suppress(CaptionerError):
        model = ModelFile.load(path)
        features = Features(np.ones((1, 4, 16), np.float32), np.ones((1, 96), np.float32))
        steps = DecoderRunner.of_module(load_decoder(model), "cpu").begin(features)
        writer = Writer(model, CaptionOptions())
        [[best]] = writer.write(steps, [b""])
        assert writer.words(best).split()


@pytest.mark.parametrize(
    "change",
    [
        lambda model: ModelFile(replace(model.header, words=model.header.words[1:]), model.tensors),
        lambda model: model.with_part("projection", {"grid_basis": np.zeros((96, 15))}),
        lambda model: model.with_part("projection", {"pooled_mean": np.zeros(3)}),
    ],
)
def test_parts_that_do_not_fit_together_are_refused(tmp_path, change):
    change(ModelFile.load(FORMAT_1)).save(tmp_path / "odd")
    with pytest.raises(CaptionerError, match="do not fit"):
        ModelFile.load(tmp_path / "odd")


def test_a_stored_model_keeps_its_digest_when_the_header_gains_fields():
    stored = ModelFile.load(Path(__file__).with_name("format-1.safetensors"))
    assert stored.digest == "4faed9384afcbd3b098b"  # as version 0.3.0 gives it
