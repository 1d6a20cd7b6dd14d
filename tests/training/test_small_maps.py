import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

from alveus.runtime.compute import Compute
from alveus.training.loop import Sitting, train_network
from alveus.training.recipe import Recipe
from alveus.training.small_maps import small_maps_in_fp32
from tests.lessons import lesson


@pytest.mark.parametrize(
    ("conv", "size"),
    [
        (nn.Conv2d(32, 32, 3, 2, 1), (1, 1)),
        (nn.Conv2d(32, 32, 3, 1, 6, dilation=6), (20, 40)),
        (nn.Conv3d(32, 32, 3, 1, 1), (2, 2, 2)),
        (nn.Conv3d(32, 8, 4, 4), (4, 4, 4)),
        (nn.ConvTranspose2d(32, 8, 2, 2), (3, 3)),
    ],
)
def test_a_small_map_gets_the_gradient_of_fp32(conv, size):
    x = torch.randn(4, 32, *size, generator=torch.Generator().manual_seed(0)).bfloat16()
    with small_maps_in_fp32(conv), torch.autocast("cpu", torch.bfloat16):
        mixed = conv(x)
    assert mixed.dtype == torch.bfloat16
    assert_close(*(torch.autograd.grad(y.sum(), conv.weight) for y in (mixed, conv(x.float()))))


def test_a_layer_that_the_backward_pass_computes_again_is_guarded_again():
    conv, x = nn.Conv3d(4, 4, 3, 1, 1), torch.randn(2, 4, 2, 2, 2)
    with small_maps_in_fp32(conv):
        with torch.autocast("cpu", torch.bfloat16):
            mixed = checkpoint(conv, x, use_reentrant=False)
        found = torch.autograd.grad(mixed.sum(), conv.weight)
    assert_close(found, torch.autograd.grad(conv(x).sum(), conv.weight))
    assert "forward" not in vars(conv)


def test_a_large_map_stays_in_bf16():
    conv, x = nn.Conv2d(4, 4, 3), torch.randn(2, 4, 7, 7)
    with torch.autocast("cpu", torch.bfloat16):
        expected = conv(x)
        with small_maps_in_fp32(conv):
            assert torch.equal(conv(x), expected)


def test_training_in_bf16_leaves_alone_the_taps_that_see_only_padding(tmp_path):
    torch.manual_seed(0)
    conv = nn.Conv2d(64, 128, 3, 2, 1)
    layers = [nn.Flatten(), nn.Linear(12, 64), nn.Unflatten(1, (64, 1, 1)), conv, nn.Flatten()]
    before, recipe = conv.weight.detach().clone(), Recipe(epochs=3, weight_decay=0)
    sitting = Sitting("test", (0,), tmp_path, Compute(device="cpu", precision="bf16"))
    train_network(nn.Sequential(*layers, nn.Linear(128, 2)), lesson(), recipe, sitting)
    np.testing.assert_array_equal((conv.weight != before).any(dim=(0, 1)), np.pad([[True]], 1))
