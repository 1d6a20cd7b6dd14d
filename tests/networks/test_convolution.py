"""The quicker convolutions against torch's own, in values and gradients."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from alveus.networks.convolution import Conv2d, Conv3d
from alveus.networks.residual import BatchNorm


def assert_same_as_torch(conv, x):
    stock = nn.Conv2d if isinstance(conv, Conv2d) else nn.Conv3d
    ours, theirs = conv(x), stock.forward(conv, x)
    assert type(ours.grad_fn) is not type(theirs.grad_fn)  # or there would be nothing to compare
    assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
    upstream, leaves = torch.randn_like(ours), [t for t in (x, *conv.parameters()) if t.requires_grad]
    for one, other in zip(*(torch.autograd.grad(y, leaves, upstream) for y in (ours, theirs)), strict=True):
        assert_close(one, other, atol=1e-4 * float(other.abs().max()), rtol=0)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("stride", [1, 2])
def test_pointwise_convolutions(stride):
    assert_same_as_torch(Conv2d(5, 3, 1, stride), torch.randn(2, 5, 7, 6, requires_grad=True))
    assert_same_as_torch(Conv3d(5, 3, 1, stride), torch.randn(2, 5, 7, 6, 3, requires_grad=True))


@pytest.mark.parametrize("stride", [1, 2])
@torch.no_grad()
def test_pointwise_convolutions_in_prediction(stride):
    for channels, shape in [(5, (7, 6, 3)), (8, (8, 8, 8)), (1, (1, 1, 1)), (64, (1, 1, 1))]:
        conv, x = Conv3d(channels, 3, 1, stride), torch.randn(2, channels, *shape)
        exact = torch.conv3d(x.double(), conv.weight.double(), conv.bias.double(), stride)
        assert_close(conv(x), exact.float())


@pytest.mark.parametrize(("shape", "bias"), [((5, 7, 6), True), ((1, 1, 2), False)])
def test_the_narrow_stem(shape, bias):
    assert_same_as_torch(Conv3d(1, 6, 3, padding=1, bias=bias), torch.randn(2, 1, *shape, requires_grad=True))


def test_the_patch_stem_drops_what_fills_no_patch():
    assert_same_as_torch(Conv3d(1, 6, 4, 4), torch.randn(2, 1, 8, 14, 9, requires_grad=True))


@pytest.mark.parametrize("shape", [(6, 7, 8), (1, 1, 1), (5, 2, 3)])
@pytest.mark.parametrize(
    ("kernel", "stride", "dilation"), [(3, 1, 1), (3, 2, 1), (3, 1, 2), (3, 2, 2), (7, 2, 1)]
)
def test_depthwise_convolutions(shape, kernel, stride, dilation):
    conv = Conv3d(4, 4, kernel, stride, kernel // 2 * dilation, dilation, groups=4)
    assert_same_as_torch(conv, torch.randn(2, 4, *shape, requires_grad=True))


@pytest.mark.parametrize(
    "options",
    [
        {"kernel_size": 1, "groups": 2},
        {"kernel_size": 1, "padding": 1},
        {"kernel_size": 1, "stride": (1, 2, 3), "padding": "valid"},
        {"in_channels": 1, "kernel_size": 2, "stride": 2, "dilation": 2},
        {"in_channels": 1, "kernel_size": (2, 3, 1), "stride": (2, 3, 1)},
        {"groups": 4, "kernel_size": 3},
        {"groups": 4, "kernel_size": 3, "padding": "same"},
        {"groups": 4, "kernel_size": 2, "padding": 1},
        {"groups": 4, "kernel_size": (3, 3, 1), "padding": 1},
        {"groups": 4, "kernel_size": 3, "padding": 1, "stride": (1, 2, 2)},
        {"groups": 4, "kernel_size": 3, "padding": 1, "padding_mode": "reflect"},
    ],
    ids=str,
)
def test_any_other_convolution_keeps_its_meaning(options):
    conv = Conv3d(**{"in_channels": 4, "out_channels": 4} | options)
    x = torch.randn(2, conv.in_channels, 6, 7, 8)
    assert_close(conv(x), nn.Conv3d.forward(conv, x))


@pytest.mark.parametrize("shape", [(32, 32), (29, 50), (5, 3)])
def test_the_winograd_stem(shape):
    assert_same_as_torch(Conv2d(17, 5, 7, 2, 3, bias=False), torch.randn(3, 17, *shape))


@pytest.mark.parametrize("pixels", [0, 1, 6])
def test_the_winograd_stem_skips_nothing_but_zeros(pixels):
    x = torch.zeros(2, 16, 64, 48)
    x.view(-1)[torch.randint(x.numel(), (pixels,))] = -1
    assert_same_as_torch(Conv2d(16, 3, 7, 2, 3, bias=False), x)


def test_batch_norm_has_true_statistics_after_a_few_steps():
    norm, batches = BatchNorm(3), 5 + 0.1 * torch.randn(20, 50, 3, 4, 4)
    for batch in batches:
        norm(batch)
    assert_close(norm.running_mean, torch.full((3,), 5.0), atol=0.01, rtol=0)
    assert_close(norm.running_var, torch.full((3,), 0.01), atol=0.002, rtol=0)
