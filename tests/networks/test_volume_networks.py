from copy import deepcopy

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from alveus.methods.method import Task
from alveus.methods.registry import find_method
from alveus.methods.settings import with_settings
from alveus.networks.repbotnet import Rep3x3, RepBoTNet, SelfAttention
from alveus.networks.residual import BatchNorm, fuse
from alveus.networks.vecnn import VECNN
from alveus.networks.volumes import Standardise


def published(name, classes, **changes):
    method = with_settings(find_method(name, "paper"), changes)
    with torch.device("meta"):
        return method.build(Task(tuple("abc"[:classes]), "GM"))


def count(network):
    return sum(parameter.numel() for parameter in network.parameters())


def trained(network, x):
    """With batch norms that do something."""
    torch.manual_seed(0)
    for norm in network.modules():
        if isinstance(norm, BatchNorm):
            nn.init.uniform_(norm.weight, 0.2, 0.6)
            nn.init.uniform_(norm.bias, -0.3, 0.3)
            norm.num_batches_tracked.fill_(-1)  # a momentum of 1, or the signal dies out on its way
    network(x)
    return network.eval()


@pytest.mark.parametrize(
    ("name", "classes", "changes", "parameters"),
    [
        ("resnet50", 2, {}, 23_932_354),  # torchvision's 25,557,032, with 137 channels in and 2 classes out
        ("resnet50-se", 2, {}, 23_932_354 + 3 * (2 * 512 * 32 + 32 + 512)),
        ("resnet50-cbam", 2, {}, 24_032_290 + 3 * 2 * 7 * 7),
        ("botnet50", 2, {}, 19_234_754),
        ("botnet-s1", 2, {}, 19_242_946),
        ("repbotnet", 2, {}, 19_722_178),
        ("repbotnet-cesa", 2, {}, 19_723_714),
        ("repbotnet101-cesa", 2, {}, 39_847_362),
        ("repbotnet152-cesa", 2, {}, 56_423_874),
        ("vecnn", 3, {}, 14_025_283),
        ("vecnn", 3, {"convolutions": 1}, 13_769_155),
        ("vecnn", 3, {"convolutions": 1, "depthwise": False}, 52_467_715),
        ("vecnn", 3, {"depthwise": False}, 130_120_963),
        # torchvision's, with 2 classes out, a stem of 7 x 7 x 7 on one channel, and 3 x 3 x 3 for each 3 x 3
        (
            "resnet50-3d",
            2,
            {},
            23_512_130 + 64 * (343 - 147) + 18 * (3 * 64**2 + 4 * 128**2 + 6 * 256**2 + 3 * 512**2),
        ),
    ],
)
def test_parameter_counts(name, classes, changes, parameters):
    assert count(published(name, classes, **changes)) == parameters


def test_the_last_maps_have_the_papers_sizes():
    sizes = {"repbotnet-cesa": (8, 8), "botnet50": (4, 4), "resnet50": (4, 4)}
    for name, size in sizes.items():
        network = published(name, 2).network.eval()
        assert network.features(torch.empty(1, 137, 128, 128, device="meta")).shape == (1, 2048, *size)
    for name in ("vecnn", "resnet50-3d"):
        network = published(name, 2).network.eval()
        assert network.features(torch.empty(1, 1, 112, 112, 112, device="meta")).shape == (1, 2048, 4, 4, 4)


@pytest.mark.parametrize("stride", [1, 2])
def test_a_rep_block_fuses_into_one_convolution(stride):
    x = torch.randn(4, 8, 9, 9)
    block = trained(Rep3x3(8, stride), x)
    assert isinstance(block.fused(), nn.Conv2d)
    assert_close(block.fused()(x), block(x))


@pytest.mark.parametrize(
    ("make", "shape"),
    [(lambda: RepBoTNet(3, 20, 64, width=16), (20, 64, 64)), (lambda: VECNN(3, width=8), (1, 40, 40, 40))],
)
def test_fusing_a_network_keeps_its_output(make, shape):
    """In fp64, as random weights magnify fp32's rounding. The contract test has trained networks in fp32."""
    x = torch.randn(4, *shape).double()
    network = trained(make().double(), x)
    fused = fuse(deepcopy(network))
    assert count(fused) < count(network) and network(x).std(dim=0).min() > 1e-3
    assert not any(isinstance(module, Rep3x3) for module in fused.modules())
    assert_close(fused(x), network(x), atol=1e-9, rtol=0)


def test_attention_follows_its_equation():
    attention, x = SelfAttention(6, side=3, heads=2, cubic=True), torch.randn(1, 6, 3, 3)
    query, key, value = attention.qkv(x).reshape(3, 2, 3, 9)  # heads, channels, places
    position = (attention.rows + attention.columns + attention.channels).reshape(9, 2, 3)
    logits = torch.einsum("hci,hcj->hij", query, key) + torch.einsum("ihc,hcj->hij", position, query)
    expected = torch.einsum("hij,hcj->hci", (logits / 3**0.5).softmax(2), value)
    assert_close(attention(x), expected.reshape(x.shape))


def test_standardised_training_scans_have_mean_0_and_variance_1_whatever_their_gain():
    volumes = torch.rand(12, 4, 5, 6) * (torch.arange(6) > 1)  # with a background
    scaling = Standardise(volumes.shape[1:])
    scaling.fit(volumes, mirrored=True)
    both = scaling(torch.cat([volumes, 7 * volumes.flip(1)]))
    assert_close(both.mean(0), torch.zeros(4, 5, 6))
    assert both[..., 2:].square().mean() == pytest.approx(1, abs=1e-4) and not both[..., :2].any()


def test_a_shallow_start_still_sees_every_voxel():
    network = VECNN(2, width=4, depths=(2, 2, 2, 2))
    network.start_shallow()
    volumes = torch.randn(2, 1, 40, 40, 40, requires_grad=True)
    assert torch.autograd.grad(network(volumes)[0, 0], volumes)[0].ne(0).float().mean() > 0.99
    assert sum(not block.expand.norm.weight.any() for block in network.blocks()) == 5
