import numpy as np
import pytest

from captioner.data.encoders import CLIP, SIGLIP
from captioner.features.text import TextCache, TextEncoder
from tests.toys import require_encoder

TEXTS = ["A Dog's ball, on wet grass!", "café"]
# The first numbers of the unit vectors that open_clip and transformers give.
EXPECTED = {
    CLIP: [
        [0.0107, -0.0422, 0.0177, 0.0004, -0.0013, 0.0112],
        [0.0236, 0.0577, 0.0119, -0.0004, -0.0156, 0.0079],
    ],
    SIGLIP: [
        [0.0061, -0.0115, 0.0041, -0.0115, -0.0247, 0.0304],
        [0.003, -0.0048, 0.0061, 0.0033, -0.0099, -0.0033],
    ],
}


@pytest.mark.parametrize("entry", EXPECTED, ids=lambda entry: entry.family)
def test_the_published_towers_give_the_reference_vectors(entry):
    require_encoder(entry)
    compiled = TextEncoder(entry, None).encode(TEXTS)
    np.testing.assert_allclose(compiled[:, :6], EXPECTED[entry], atol=2e-4)
    assert (TextCache(entry, "cpu", None).encode(TEXTS) * compiled).sum(1).min() > 0.999
