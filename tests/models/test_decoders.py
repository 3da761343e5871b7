from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import torch

from captioner.arrays import to_numpy
from captioner.models.architectures import DECODERS
from captioner.models.decoder import DecoderSettings
from captioner.runtime.decoder import DecoderRunner
from captioner.runtime.torch_decoder import export_start, export_step
from tests.toys import random_decoder, random_features

every_decoder = pytest.mark.parametrize("arch", DECODERS)
with_committee = pytest.mark.parametrize(
    ("arch", "members"), [*((arch, 1) for arch in DECODERS), ("adaptive", 3)]
)
WORDS = np.random.default_rng(1).integers(6, size=(3, 2, 5))  # [pictures, sentences, words]
WORDS[..., 0] = 0


def stepped(runner, features):
    steps = runner.begin(features)
    first = to_numpy(steps.step(WORDS[:, :1, 0])).repeat(2, 1)
    steps.keep(np.arange(3), np.zeros((3, 2), int))
    return np.stack([first, *(to_numpy(steps.step(WORDS[..., t])) for t in range(1, 5))], 2)


@with_committee
def test_stepping_gives_the_teacher_forced_logits(arch, members):
    decoder, features = random_decoder(arch, members=members), random_features(3)
    reading = decoder(*map(torch.tensor, (*features, WORDS)))
    expected = decoder.logits(reading.output).log_softmax(-1)
    actual = stepped(DecoderRunner.of_module(decoder, "cpu"), features)
    np.testing.assert_allclose(actual, expected, atol=1e-4, rtol=1e-4)


@with_committee
def test_exported_steps_give_torchs_result(arch, members):
    def graph(model):
        session = onnxruntime.InferenceSession(model.SerializeToString())
        names = [value.name for value in session.get_inputs()]
        return lambda *inputs: session.run(None, {name: inputs[int(name[5:])] for name in names})

    decoder, features = random_decoder(arch, members=members), random_features(3)
    exported = DecoderRunner(graph(export_start(decoder)), graph(export_step(decoder)), 0)
    expected = stepped(DecoderRunner.of_module(decoder, "cpu"), features)
    np.testing.assert_allclose(stepped(exported, features), expected, atol=1e-4, rtol=1e-4)


def test_a_committee_gives_the_mean_of_its_members():
    committee = random_decoder(members=3)
    inputs = list(map(torch.tensor, (*random_features(3), WORDS)))
    whole, parts = committee(*inputs), [member(*inputs) for member in committee.members]
    logits = [x.logits(part.output) for x, part in zip(committee.members, parts, strict=True)]
    assert not torch.allclose(logits[0], logits[1])
    torch.testing.assert_close(committee.logits(whole.output), sum(logits) / 3)
    torch.testing.assert_close(whole.attention, sum(part.attention for part in parts) / 3)


def test_attention_and_sentinel_weights_sum_to_one():
    weights = random_decoder()(*map(torch.tensor, (*random_features(3), WORDS))).attention
    assert weights.shape == (3, 2, 5, 4 + 1)
    assert (weights > 0).all()
    torch.testing.assert_close(weights.sum(-1), torch.ones(3, 2, 5))


def test_without_a_grid_the_sentinel_takes_all_the_attention():
    grid, pooled = map(torch.tensor, random_features(3))
    weights = random_decoder()(grid[:, :0], pooled, torch.tensor(WORDS)).attention
    assert torch.equal(weights, torch.ones(3, 2, 5, 1))


@every_decoder
def test_the_picture_and_the_earlier_words_both_count(arch):
    decoder, words = random_decoder(arch), torch.tensor(WORDS)
    grid, pooled = map(torch.tensor, random_features(3))
    last = decoder(grid, pooled, words).output[:, :, -1]
    assert not torch.allclose(decoder(-grid, -pooled, words).output[:, :, -1], last)
    words[..., -2] = (words[..., -2] + 1) % 6
    assert not torch.allclose(decoder(grid, pooled, words).output[:, :, -1], last)


@pytest.mark.parametrize(
    ("arch", "places"), [("spatial", 4), ("soft", 4), ("hard", 4), ("show-tell", 0), ("mrnn", 0)]
)
def test_only_the_adaptive_model_has_a_sentinel(arch, places):
    weights = random_decoder(arch)(*map(torch.tensor, (*random_features(3), WORDS))).attention
    torch.testing.assert_close(weights.sum(-1), torch.full((3, 2, 5), float(places > 0)))
    assert weights.shape[-1] == places


@pytest.mark.parametrize("arch", ["adaptive", "spatial"])
def test_a_skipped_cell_gets_no_attention(arch):
    decoder = random_decoder(arch)
    decoder.settings = replace(decoder.settings, skips_last_cell=True)
    weights = decoder(*map(torch.tensor, (*random_features(3), WORDS))).attention
    assert weights[..., :3].all()
    assert not weights[..., 3].any()


def test_an_untrained_model_favours_the_words_that_resemble_what_it_looks_at():
    torch.manual_seed(0)
    decoder = DECODERS["spatial"](DecoderSettings(6, 8, 8, 12, 5, 8, dropout=0.0))
    vectors, turn = torch.eye(6, 8), torch.eye(8).roll(3, 0)
    decoder.start_from_word_vectors(vectors, turn)
    grid = (5 * vectors @ turn)[:, None]  # each picture is one cell, which shows one word
    reading = decoder(grid, torch.zeros(6, 8), torch.zeros(6, 1, 1, dtype=torch.int64))
    assert decoder.logits(reading.output).argmax(-1).flatten().tolist() == list(range(6))
