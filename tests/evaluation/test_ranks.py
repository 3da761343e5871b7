import numpy as np
import pytest

from captioner.evaluation.retrieval import retrieval_scores


def test_ranks_equal_those_found_by_sorting():
    owners = np.arange(30).repeat(3)
    scores = np.random.default_rng(0).standard_normal((30, 90))
    scores[owners, np.arange(90)] += 1
    ranks = {
        "image_to_text": [
            1 + list(owners[np.argsort(-row)]).index(p) for p, row in enumerate(scores)
        ],
        "text_to_image": [
            1 + list(np.argsort(-scores[:, c])).index(p) for c, p in enumerate(owners)
        ],
    }
    found = retrieval_scores(scores, owners)
    for direction, expected in ranks.items():
        assert found[f"{direction}_median_rank"] == np.median(expected)
        for k in (1, 5, 10):
            assert found[f"{direction}_R@{k}"] == np.mean(np.array(expected) <= k)


@pytest.mark.parametrize("value", [0, np.nan])
def test_a_model_that_tells_nothing_apart_ranks_last(value):
    found = retrieval_scores(np.full((20, 40), value, np.float32), np.arange(20).repeat(2))
    assert found["image_to_text_median_rank"] == 39
    assert found["text_to_image_median_rank"] == 20
