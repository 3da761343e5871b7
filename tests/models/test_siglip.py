import numpy as np
import onnxruntime
import pytest
import torch
from transformers import SiglipConfig, SiglipModel

from captioner.models.encoder import Trunk
from captioner.models.siglip import SiglipPool, SiglipText, SiglipVision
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


@torch.no_grad()
def test_8_bits_survive_a_large_channel(published):
    trunk = Trunk(SiglipVision(published.state_dict()), [0.5] * 3, [0.5] * 3).eval()
    block = trunk.cnn.tower.blocks[0]
    block.norm2.weight[0] *= 300
    block.mlp.fc1.weight[:, 0] /= 300
    pixels = torch.randint(256, (12, 32, 32, 3), dtype=torch.uint8)
    exact, calibration = trunk(pixels[8:]).numpy(), calibrate(trunk, pixels[:8])
    graph = export(quantize(trunk, calibration), [pixels[:1]], [[]])
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    rounded = np.concatenate(
        [session.run(None, {"input0": x[None].numpy()})[0] for x in pixels[8:]]
    )
    assert 0 < np.square(rounded - exact).mean() < 0.005 * exact.var()
