import pytest
import torch
from torch import nn
from torch.testing import assert_close

from alveus.methods.custom import QUICKER


@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize(
    ("stock", "shape"),
    [
        (nn.AdaptiveAvgPool3d, (2, 3, 4, 5, 6)),
        (nn.AdaptiveAvgPool3d, (3, 4, 5, 6)),
        (nn.AdaptiveAvgPool2d, (2, 3, 4, 5)),
    ],
)
def test_it_averages_as_torch_does(stock, shape, size):
    x = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    assert_close(QUICKER[stock](size)(x), stock(size)(x))


def test_it_exports_overlapping_cells_as_torch_averages_them():
    x = torch.randn(2, 3, 7, 5, 2, generator=torch.Generator().manual_seed(0))
    exported = torch.export.export(QUICKER[nn.AdaptiveAvgPool3d]((4, None, 3)), (x,))
    assert_close(exported.module()(x), nn.AdaptiveAvgPool3d((4, None, 3))(x))


def test_its_gradient_has_the_channels_last():
    x = torch.ones(2, 3, 4, 5, 6, requires_grad=True)
    (gradient,) = torch.autograd.grad(QUICKER[nn.AdaptiveAvgPool3d](1)(x).square().sum(), x)
    assert gradient.is_contiguous(memory_format=torch.channels_last_3d)
