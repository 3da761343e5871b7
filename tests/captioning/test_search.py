from collections import Counter
from itertools import pairwise, product

import numpy as np
import pytest
import torch

from captioner.captioning.ensemble import EnsembleSteps, translation
from captioner.captioning.rules import Rules
from captioner.captioning.search import beam_search, sample
from captioner.data.model_file import Habits
from captioner.data.vocabulary import END, UNKNOWN, Vocabulary
from captioner.runtime.decoder import DecoderRunner
from captioner.runtime.encoder import Features
from captioner.runtime.word_losses import pad, word_losses
from tests.toys import random_decoder, random_features

VOCABULARY = Vocabulary(["a", "cat", "on", "mat"])
A, CAT, ON, MAT = WORDS = range(2, 6)
FREE = Rules(VOCABULARY, Habits(max_length=4), allow_repeats=True)


def begin(decoder, features):
    return DecoderRunner.of_module(decoder, "cpu").begin(features)


def search(decoder, features, rules=FREE, **options):
    options = {"max_length": 4, "width": 3} | options
    return beam_search(begin(decoder, features), len(features.grid), rules, **options)


def all_log_probs(decoder, features, longest):
    sentences = [s for n in range(1, longest + 1) for s in product(WORDS, repeat=n)]
    losses, _, _ = word_losses(decoder, *map(torch.tensor, features), pad(sentences, longest)[None])
    return dict(zip(sentences, (-losses[0].sum(-1)).tolist(), strict=True))


@pytest.mark.parametrize("penalty", [0.0, 1.0, 2.0])
@pytest.mark.parametrize("seed", range(4))
def test_a_wide_beam_equals_exhaustive_search(seed, penalty):
    decoder, features = random_decoder(seed=seed), random_features(1, seed)
    log_probs = all_log_probs(decoder, features, 4)
    ranked = sorted(log_probs, key=lambda s: -log_probs[s] / (len(s) + 1) ** penalty)
    [found] = search(decoder, features, width=400, n_best=10, length_penalty=penalty)
    assert [sentence.words for sentence in found] == ranked[:10]
    assert [s.log_prob for s in found] == pytest.approx([log_probs[s] for s in ranked[:10]], 1e-3)


@pytest.mark.parametrize("penalty", [0.0, 1.0])
@pytest.mark.parametrize("seed", range(8))
def test_width_one_is_greedy_search(seed, penalty):
    decoder, features = random_decoder(seed=seed), random_features(1, seed)
    words = []
    while len(words) < 8:
        reading = decoder(*map(torch.tensor, features), torch.tensor([[[END, *words]]]))
        logits = decoder.logits(reading.output)[0, 0, -1]
        logits[[UNKNOWN] if words else [UNKNOWN, END]] = -np.inf
        if logits.argmax() == END:
            break
        words.append(int(logits.argmax()))
    [[found]] = search(decoder, features, width=1, max_length=8, length_penalty=penalty)
    assert found.words == tuple(words)


def test_a_caption_does_not_depend_on_its_batch():
    decoder, features = random_decoder(), random_features(12)
    decoder.word_bias[END] += 3
    together = search(decoder, features, n_best=2, max_length=7, length_penalty=1)
    assert len({len(best.words) for best, _ in together}) > 1
    for place, expected in enumerate(together):
        one = Features(*(part[place : place + 1] for part in features))
        [alone] = search(decoder, one, n_best=2, max_length=7, length_penalty=1)
        assert [s.words for s in alone] == [s.words for s in expected]


def test_a_model_that_never_ends_gives_a_caption_at_the_limit():
    decoder = random_decoder()
    decoder.word_bias[END] = -100
    assert [len(best.words) for [best] in search(decoder, random_features(3))] == [4, 4, 4]


def test_the_unknown_word_is_never_chosen_even_when_likeliest():
    decoder = random_decoder()
    decoder.word_bias[UNKNOWN] = 100
    for found in search(decoder, random_features(3), width=20, n_best=20):
        assert len({sentence.words for sentence in found}) == 20
        assert all(s.words and UNKNOWN not in s.words for s in found)


def test_captions_keep_the_models_habits():
    habits = Habits(max_length=6, dangling=("a", "on"), repeatable=("a", "on"))
    decoder = random_decoder()
    decoder.word_bias[[A, ON, END]] += 3
    found = search(
        decoder,
        random_features(20),
        Rules(VOCABULARY, habits),
        max_length=6,
        width=8,
        length_penalty=3,
    )
    assert any(best.words.count(A) > 1 for [best] in found)
    for [best] in found:
        assert best.words[-1] in (CAT, MAT)
        assert max(best.words.count(CAT), best.words.count(MAT)) == 1
        assert max(Counter(pairwise(best.words)).values(), default=1) == 1


def test_banned_words_and_phrases_are_left_out():
    rules = Rules(
        VOCABULARY, Habits(max_length=4), banned=["Mat", "a cat", "a zebra"], allow_repeats=True
    )
    [found] = search(
        random_decoder(), random_features(1), rules, width=200, n_best=200, max_length=2
    )
    expected = {(A,), (CAT,), (ON,), *product([A, CAT, ON], repeat=2)} - {(A, CAT)}
    assert {sentence.words for sentence in found} == expected


def test_a_forced_beginning_conditions_the_rest():
    decoder, features = random_decoder(), random_features(1)
    log_probs = all_log_probs(decoder, features, 4)
    expected = max((s for s in log_probs if s[:2] == (MAT, ON)), key=log_probs.get)
    [[found]] = search(decoder, features, width=100, beginning=[MAT, ON])
    assert (MAT, ON, *found.words) == expected


def test_sampling_follows_the_models_probabilities():
    decoder, features = random_decoder(), random_features(1)
    decoder.word_bias[UNKNOWN] = -100
    first = np.exp(begin(decoder, features).step(np.zeros((1, 1), int))[0, 0, 2:].numpy())
    [drawn] = sample(
        begin(decoder, features), [np.random.default_rng(0)], FREE, max_length=3, count=4000
    )
    shares = np.bincount([sentence.words[0] for sentence in drawn], minlength=6)[2:] / 4000
    np.testing.assert_allclose(shares, first / first.sum(), atol=0.03)
    log_probs = all_log_probs(decoder, features, 3)
    assert [s.log_prob for s in drawn] == pytest.approx([log_probs[s.words] for s in drawn], 1e-3)


def test_an_ensemble_averages_probabilities_word_by_word():
    features, start = random_features(2), np.zeros((2, 1), int)
    decoders = random_decoder(seed=1), random_decoder(seed=2)
    other = Vocabulary(["mat", "on", "cat", "dog"])
    translations = [translation(VOCABULARY, vocabulary) for vocabulary in (VOCABULARY, other)]
    mixed = np.exp(EnsembleSteps([begin(d, features) for d in decoders], translations).step(start))
    one, two = (begin(decoder, features).step(start).exp().numpy() for decoder in decoders)
    np.testing.assert_allclose(mixed[..., MAT], (one[..., MAT] + two[..., 2]) / 2, rtol=1e-5)
    np.testing.assert_allclose(mixed[..., A], one[..., A] / 2, rtol=1e-5)


def test_a_thing_is_named_once_and_banned_in_either_number():
    vocabulary = Vocabulary(
        ["dog", "dogs", "bike", "bicycles", "bicycle", "man", "men"], one_article=True
    )
    rules = Rules(vocabulary, Habits(max_length=9), banned=["man"], synonyms=[("bicycle", "bike")])

    def penalties(said):
        history, words = np.array([[vocabulary.encode(said)]]), np.arange(2, 9)[None, None]
        return [
            x
            for x, cost in zip(
                vocabulary.spellings, rules.penalties(history, words, 5)[0, 0], strict=True
            )
            if cost
        ]

    assert penalties("dogs") == ["dog", "dogs", "man", "men"]
    assert penalties("bike") == ["bike", "bicycles", "bicycle", "man", "men"]
