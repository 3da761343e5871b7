import torch
from timm.layers import AttentionPool2d

from captioner.models.clip import ClipPool


def test_the_folded_pool_equals_timms():
    torch.manual_seed(0)
    pool = AttentionPool2d(32, 3, out_features=8, num_heads=4, qkv_separate=True)
    for weight in pool.parameters():
        torch.nn.init.normal_(weight, std=0.3)
    grid = torch.randn(2, 32, 3, 3)
    torch.testing.assert_close(ClipPool(pool, 3)(grid.flatten(2).mT), pool(grid))
