from pathlib import Path
from types import SimpleNamespace

import numpy as np

from captioner.training.corpus import Item
from captioner.training.stand_ins import StandIns


def test_stand_ins_follow_the_map_and_the_noise_of_the_real_pairs():
    random = np.random.default_rng(0)
    text = random.standard_normal((14_000, 3), np.float32)
    mapping = np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 0]], np.float32)
    pictures = text @ mapping + random.standard_normal(text.shape, np.float32) * [0.5, 0.5, 1.5]
    items = [
        Item(str(n), Path("a") if n >= 2000 else None, b"%d" % n, (str(n),)) for n in range(14_000)
    ]
    texts = SimpleNamespace(read=lambda captions: text[list(map(int, captions))])
    cache = SimpleNamespace(read=lambda keys: (None, pictures[list(map(int, keys))]))

    drawn = StandIns(items[:2000], items, texts, cache).draw(items[:2000], range(2000)).numpy()
    fitted = np.linalg.lstsq(text[:2000], drawn)[0]
    np.testing.assert_allclose(fitted, mapping, atol=0.1)
    np.testing.assert_allclose((drawn - text[:2000] @ fitted).std(0), [0.5, 0.5, 1.5], atol=0.1)
