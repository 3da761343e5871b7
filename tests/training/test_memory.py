from types import SimpleNamespace

import pytest
from torch import nn

from captioner.errors import CaptionerError
from captioner.training.memory import require_memory
from captioner.training.recipe import parse_recipe


class Linear(nn.Linear):
    """16 MB of weights, as a transformer holds them, and 2,048 values kept of a picture."""

    def forward(self, pixels):
        return super().forward(pixels.flatten(1)[:, :2048].float().requires_grad_())


@pytest.mark.parametrize(("megabytes", "fits"), [(64, False), (68, True)])
def test_a_tuned_encoders_weights_count_four_times_whatever_the_batch(monkeypatch, megabytes, fits):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=megabytes * 10**6))
    module = SimpleNamespace(trunk=Linear(2048, 2048))
    encoder = SimpleNamespace(device="cpu", spec=SimpleNamespace(size=32), module=lambda: module)
    recipe = parse_recipe({"stages": [{"encoder_learning_rate": 1e-5, "batch_size": 8}]})
    if fits:
        require_memory(recipe, nn.Identity, encoder, 1000, 0)
    else:
        with pytest.raises(CaptionerError, match="GB of memory"):
            require_memory(recipe, nn.Identity, encoder, 1000, 0)
