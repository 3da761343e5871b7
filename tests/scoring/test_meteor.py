import gzip
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from captioner.scoring.meteor import paraphrases
from captioner.scoring.meteor.lexicon import lexicon
from captioner.scoring.meteor.normalise import normalise
from captioner.scoring.scorer import Scorer


@pytest.mark.parametrize(
    ("tokens", "expected"),
    [
        ("man 's do n't o'clock", "man ' s do n 't o 'clock"),
        ("t-shirt a-b-c-d", "t shirt a b-c d"),
        ("u.s. flag st. louis a st.", "us flag st. louis a st ."),
        ("3:30 black/white 1,000", "3 : 30 black / white 1,000"),
        ("<unk> -lrb- 一只猫", "< unk > -lrb- 一 只 猫"),
    ],
)
def test_normalisation(tokens, expected):
    assert normalise(tokens.split(), lexicon().prefixes) == expected.split()


@pytest.mark.parametrize(
    ("caption", "expected"),
    [("sofa", 1), ("sofaness", 0.6), ("couch", 0.8), ("zebra", 0), ("", 0), ("|||", 0)],
)
def test_each_module_has_its_weight(caption, expected):
    assert Scorer([["sofa"]], "meteor").score([caption]).scores["METEOR"] == pytest.approx(expected)


@pytest.mark.parametrize("length", [63, 64, 65, 300])
def test_there_is_no_limit_on_length(length):
    words = [f"w{number}" for number in range(length)]
    swapped = " ".join(words[30:] + words[:30])
    score = Scorer([[" ".join(words)]], "meteor").score([swapped]).scores["METEOR"]
    assert score == pytest.approx(1 - 0.6 * (2 / length) ** 0.2)


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.setenv("CAPTIONER_CACHE", str(tmp_path / "cache"))
    path = tmp_path / "table.gz"
    path.write_bytes(gzip.compress(b"0.1\nnext to\nnear\n0.2\nnext to\nby the side of\n"))
    return path


def test_the_index_is_built_once_by_several_at_a_time(table, caplog):
    caplog.set_level("INFO", "captioner")
    with ThreadPoolExecutor(3) as pool:
        indexes = list(pool.map(paraphrases.cached_index, [table] * 3, ["index.npy"] * 3))
    assert [index[0] for index in indexes] == [3, 3, 3]
    assert caplog.text.count("Indexing") == 1


def test_a_damaged_or_unwritable_cache_gives_the_same_index(table, tmp_path, monkeypatch):
    expected = paraphrases.cached_index(table, "whole.npy")
    folder = tmp_path / "cache" / "meteor"
    (folder / "cut.npy").write_bytes((folder / "whole.npy").read_bytes()[:-8])
    np.testing.assert_array_equal(paraphrases.cached_index(table, "cut.npy"), expected)
    monkeypatch.setenv("CAPTIONER_CACHE", str(table))  # a file, so no folder can be made in it
    np.testing.assert_array_equal(paraphrases.cached_index(table, "whole.npy"), expected)
