import numpy as np
import onnxruntime
import pytest
import torch
from transformers import SiglipConfig, SiglipModel

from captioner.models.encoder import Encoder, Head, Trunk
from captioner.models.siglip import SiglipPool, SiglipText, SiglipVision
from captioner.runtime.int8 import token_merging
from captioner.runtime.int8.token_merging import TokenMerge, Tokens
from captioner.runtime.int8.transformer import calibrate, quantize
from captioner.runtime.torch_graphs import export

SIZES = {"hidden_size": 128, "intermediate_size": 512, "num_attention_heads": 2}


@pytest.fixture
def published():
    torch.manual_seed(0)
    config = SiglipConfig(
        text_config=SIZES | {"num_hidden_layers": 2, "vocab_size": 50},
        vision_config=SIZES | {"num_hidden_layers": 1, "image_size": 32, "patch_size": 8},
    )
    model = SiglipModel(config).eval().requires_grad_(False)
    for weight in model.parameters():
        weight += 0.05 * torch.randn_like(weight)
    return model


def test_both_towers_give_transformers_vectors(published):
    pixels, pieces = torch.randn(3, 3, 32, 32), torch.randint(50, (2, 64))
    weights, seen = published.state_dict(), published.vision_model(pixel_values=pixels)
    cells = SiglipVision(weights).forward_features(pixels).flatten(2).mT
    close = {"atol": 1e-4, "rtol": 1e-4}
    torch.testing.assert_close(cells, seen.last_hidden_state, **close)
    torch.testing.assert_close(SiglipPool(weights)(cells), seen.pooler_output, **close)
    read = torch.nn.functional.normalize(published.text_model(input_ids=pieces).pooler_output)
    torch.testing.assert_close(SiglipText(weights)(pieces), read, **close)


def in_8_bits(trunk, calibration, pixels):
    graph = export(quantize(trunk, calibration), [pixels[:1]], [[]])
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    return np.concatenate([session.run(None, {"input0": x[None].numpy()})[0] for x in pixels])


@torch.no_grad()
def test_8_bits_survive_a_large_channel(published):
    trunk = Trunk(SiglipVision(published.state_dict()), [0.5] * 3, [0.5] * 3).eval()
    block = trunk.cnn.tower.blocks[0]
    block.norm2.weight[0] *= 300
    block.mlp.fc1.weight[:, 0] /= 300
    pixels = torch.randint(256, (12, 32, 32, 3), dtype=torch.uint8)
    exact, calibration = trunk(pixels[8:]).numpy(), calibrate(trunk, pixels[:8])
    rounded = in_8_bits(trunk, calibration, pixels[8:])
    assert 0 < np.square(rounded - exact).mean() < 0.005 * exact.var()


def tokens_of(vectors):
    return Tokens.of(torch.tensor(vectors, dtype=torch.float32))


def test_the_most_alike_tokens_merge_and_each_cell_keeps_its_difference():
    cells = [[1, 0, 0], [0, 1, 0], [1, 0.1, 0], [0, 0, 1], [1, 0.2, 0]]
    merged = TokenMerge(torch.tensor([0.1, 0.2, 0.3]), 3)(tokens_of(cells))
    assert merged.sizes[merged.owners].tolist() == [3, 1, 3, 1, 3]
    torch.testing.assert_close(merged.vectors[merged.owners[0]], torch.tensor([1, 0.1, 0]))
    torch.testing.assert_close(merged.unmerged(), torch.tensor(cells))


@pytest.mark.parametrize(("weight", "spared"), [([3, 0, 0, 0], 0), ([0, 0, 3, 0], 2)])
def test_of_two_pairs_the_one_that_matters_stays_apart(weight, spared):
    cells = [[1, 0, 0, 0], [1, 0.3, 0, 0], [0, 0, 1, 0], [0, 0, 1, 0.3]]
    merged = TokenMerge(torch.tensor(weight) + torch.tensor([0, 0.1, 0, 0.1]), 3)(tokens_of(cells))
    assert merged.sizes[merged.owners].tolist() == [
        1 if x // 2 == spared // 2 else 2 for x in range(4)
    ]


def test_a_flat_picture_loses_nothing_to_merging(published):
    """Without positions its tokens are all equal, so that some that are kept get no members."""
    weights = published.state_dict()
    weights["vision_model.embeddings.position_embedding.weight"].zero_()
    trunk = Trunk(SiglipVision(weights), [0.5] * 3, [0.5] * 3)
    pixels = torch.randint(256, (8, 32, 32, 3), dtype=torch.uint8)
    pixels[0] = 200
    with torch.no_grad():
        encoder = Encoder(trunk, Head(SiglipPool(weights), 1), 32, is_transformer=True)
        merges, exact = token_merging.calibrate(encoder, pixels), trunk(pixels[:1]).numpy()
    assert merges["0.merge.kept"] == 7
    rounded = in_8_bits(trunk, calibrate(trunk, pixels) | merges, pixels[:1])
    assert np.square(rounded - exact).mean() < 0.005 * exact.var()
