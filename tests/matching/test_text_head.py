import numpy as np

from captioner.data.model_file import ModelFile
from captioner.runtime import torch_matcher
from captioner.runtime.matcher import MOST_WORDS, MatcherRunner


def test_one_graph_reads_sentences_of_every_length_as_torch_does(monkeypatch):
    model, chance = ModelFile.load("align"), np.random.default_rng(0)
    compiled = MatcherRunner.of_file(model)
    reference = MatcherRunner.of_module(torch_matcher.load_matcher(model), "cpu")
    for lengths in ([5, 2, 4], [1], [33, 7], [MOST_WORDS]):
        is_word = np.arange(max(lengths)) < np.array(lengths)[:, None]
        words = chance.standard_normal((*is_word.shape, model.header.settings["text"]), np.float32)
        words /= np.linalg.norm(words, axis=-1, keepdims=True)
        expected = reference.read(words, is_word)
        np.testing.assert_allclose(
            compiled.read(words, is_word), expected, atol=1e-4 * abs(expected).max()
        )
        monkeypatch.setattr("captioner.runtime.matcher.CompiledGraph", None)
