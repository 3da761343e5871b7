from pathlib import Path
from types import SimpleNamespace

import numpy as np

from captioner.data.datasets import Item
from captioner.training.captioning.stand_ins import StandIns, pairs_for

TEXT = np.random.default_rng(0).standard_normal((14_000, 3), np.float32)


def drawn_for_the_first_2000(pictures, pairs=12_000):
    items = [
        Item(str(n), n, Path("a") if n >= 2000 else None, (str(n),), None, b"%d" % n)
        for n in range(2000 + pairs)
    ]
    texts = SimpleNamespace(read=lambda captions: TEXT[list(map(int, captions))])
    cache = SimpleNamespace(pooled=lambda some: np.float32(pictures[[x.id for x in some]]))
    text = items[:2000]
    stand_ins = StandIns(text, pairs_for(text, items), texts, cache, is_one_space=True)
    return stand_ins.draw(text, range(2000)).numpy()


def test_stand_ins_follow_the_map_of_the_real_pairs():
    mapping = np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 0]], np.float32)
    fitted = np.linalg.lstsq(TEXT[:2000], drawn_for_the_first_2000(TEXT @ mapping))[0]
    np.testing.assert_allclose(fitted, mapping, atol=0.1)


def test_they_stray_from_the_map_as_the_pictures_of_similar_captions_do():
    is_wild = TEXT[:, 0] > 0
    stray = np.random.default_rng(1).standard_normal(TEXT.shape) * 3 * is_wild[:, None]
    drawn = drawn_for_the_first_2000(stray)
    assert drawn[is_wild[:2000]].std() > 2.7
    assert drawn[TEXT[:2000, 0] < -0.5].std() < 0.7


def test_without_pairs_they_are_the_text_under_noise():
    drawn = drawn_for_the_first_2000(None, pairs=0)
    np.testing.assert_allclose(np.linalg.lstsq(TEXT[:2000], drawn)[0], np.eye(3) / 2, atol=0.1)
    np.testing.assert_allclose(drawn.std(0), 1, atol=0.1)
