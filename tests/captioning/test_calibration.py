import numpy as np
import onnxruntime
import torch
from torch import nn

from captioner.runtime.int8.calibrate import Calibrator
from captioner.runtime.int8.rewrite import quantize
from captioner.runtime.torch_graphs import export

RANGES = torch.logspace(0, 3, 8)


class Uneven(nn.Module):
    """A residual block whose channels differ a thousandfold in range."""

    def __init__(self):
        super().__init__()
        self.cnn = nn.ModuleList(nn.Conv2d(width, 8, 3, padding=1) for width in (3, 8, 8))
        first, inner, outer = self.cnn
        for writer in (first, outer):
            writer.weight.data *= RANGES[:, None, None, None]
            writer.bias.data *= RANGES
        inner.weight.data /= RANGES[:, None, None]

    def forward(self, pixels):
        first, inner, outer = self.cnn
        stream = nn.functional.avg_pool2d(first(pixels).relu(), 2)
        return (outer(inner(stream).relu()) + stream).relu().permute(0, 2, 3, 1)


@torch.no_grad()
def test_small_channels_that_matter_survive_beside_large_ones():
    torch.manual_seed(0)
    network, pixels = Uneven(), torch.randn(48, 3, 16, 16)
    model = export(network, [pixels[:1]], [[]])
    calibration = Calibrator(model.graph, pixels[:40], lambda x: x / RANGES[:, None, None]).run()
    session = onnxruntime.InferenceSession(quantize(model, calibration).SerializeToString())
    rounded = [session.run(None, {"input0": x[None].numpy()})[0] for x in pixels[40:]]
    exact = network(pixels[40:]) / RANGES
    errors = torch.tensor(np.concatenate(rounded)) / RANGES - exact
    assert 0 < errors.square().mean() < 0.01 * exact.var(0).mean()
