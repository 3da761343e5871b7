import json
import shutil

import numpy as np
import pytest

from captioner.data.tokenizer import tokenize
from captioner.scoring.scorer import Scorer
from tests.scoring import oracle


def assert_equal(result, expected):
    assert result.scores == pytest.approx(expected["scores"], rel=0, abs=1e-9)
    for key, values in expected["per_picture"].items():
        np.testing.assert_allclose(result.per_picture[key], values, rtol=0, atol=1e-9, err_msg=key)


def test_scores_equal_the_stored_ones_of_pycocoevalcap():
    references, candidates = oracle.awkward_set(seed=0, size=60)
    assert_equal(Scorer(references).score(candidates), json.loads(oracle.STORED.read_text()))


@pytest.mark.skipif(not shutil.which("java"), reason="pycocoevalcap needs Java")
def test_tokens_and_scores_equal_those_of_pycocoevalcap():
    references, candidates = oracle.awkward_set(seed=1, size=300)
    expected = oracle.run(references, candidates)
    assert [" ".join(tokenize(text)) for text in candidates] == expected["candidates"]
    assert_equal(Scorer(references).score(candidates), expected)


def test_a_score_does_not_depend_on_what_else_is_in_the_call():
    references, candidates = oracle.awkward_set(seed=2, size=30)
    scorer = Scorer(references)
    together = scorer.score(candidates).per_picture
    for pictures in ([4], [24, 0, 24, 7]):
        apart = scorer.score([candidates[at] for at in pictures], pictures).per_picture
        for key, values in apart.items():
            np.testing.assert_allclose(values, together[key][pictures], atol=1e-12)
