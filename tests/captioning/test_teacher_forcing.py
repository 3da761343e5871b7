import numpy as np
import pytest
import torch

from captioner.captioning.teacher_forcing import Trace, follow, gaze
from captioner.models.architectures import DECODERS
from captioner.runtime.decoder import DecoderRunner
from captioner.runtime.prefix_tree import PrefixTree
from captioner.runtime.word_losses import pad, word_losses
from tests.toys import random_decoder, random_features

# Pictures differ in their number of sentences; some sentences share beginnings, or are the same.
SENTENCES = [[[2], [2, 3, 4, 5], [2, 3]], [[4, 4]], [[2, 3], [5, 1, 2, 2, 3, 4]]]
FEATURES = random_features(3)


def teacher_forced(decoder, picture, words):
    grid, pooled = (torch.tensor(part[[picture]]) for part in FEATURES)
    losses, _, reading = word_losses(decoder, grid, pooled, pad([words], 9)[None])
    return -losses[0, 0], reading.attention[0, 0]


@pytest.mark.parametrize("arch", DECODERS)
def test_following_gives_what_training_sees(arch):
    decoder = random_decoder(arch)
    found = follow(DecoderRunner.of_module(decoder, "cpu").begin(FEATURES), SENTENCES)
    for picture, (sentences, traces) in enumerate(zip(SENTENCES, found, strict=True)):
        for words, trace in zip(sentences, traces, strict=True):
            log_probs, attention = teacher_forced(decoder, picture, words)
            np.testing.assert_allclose(trace.log_probs, log_probs, atol=1e-4)
            np.testing.assert_allclose(trace.attention, attention, atol=1e-4)


@pytest.mark.parametrize("arch", DECODERS)
def test_a_prefix_tree_gives_every_pairs_likelihood(arch):
    decoder, sentences = random_decoder(arch), [words for own in SENTENCES for words in own]
    start = decoder.start(*map(torch.tensor, FEATURES))
    found = PrefixTree(sentences, "cpu").log_probs(decoder, *start).sum(-1)
    expected = [
        [teacher_forced(decoder, p, words)[0].sum() for words in sentences] for p in range(3)
    ]
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_grounding_is_what_the_sentinel_leaves():
    attention = np.array([[0.1, 0.3, 0, 0, 0.6], [0, 0, 0, 0, 1]], np.float32)  # a word, the end
    maps, grounding = gaze(Trace(np.zeros(2), attention))
    np.testing.assert_allclose(maps, [[[0.25, 0.75], [0, 0]]], atol=1e-6)
    np.testing.assert_allclose(grounding, [0.4])
    assert gaze(Trace(np.zeros(2), attention[:, :4])).grounding is None
