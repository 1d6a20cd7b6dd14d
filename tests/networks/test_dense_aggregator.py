import pytest
import torch
from torch import nn
from torch.nn.functional import cosine_similarity
from torch.testing import assert_close

from alveus.networks.dense_aggregator import (
    ChannelAttention,
    DilatedDepthwise,
    SpatialAttention,
    linear_attention,
)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def explicit(query, key, value):
    weights = 1 + cosine_similarity(query[:, :, None], key[:, None], dim=-1)
    return weights / weights.sum(dim=-1, keepdim=True) @ value


@pytest.mark.parametrize(("items", "features"), [(20, 3), (4, 30)])
def test_linear_attention_equals_explicit_weights(items, features):
    query, key, value = torch.randn(3, 2, items, features)
    assert_close(linear_attention(query, key, value), explicit(query, key, value))


def test_one_attention_mixes_pixels_and_the_other_channels_once_their_gates_open():
    spatial, channel, maps = SpatialAttention(16), ChannelAttention(), torch.randn(2, 16, 3, 5)
    assert_close(spatial(channel(maps)), maps)
    spatial.gate.data, channel.gate.data = torch.ones(2)
    channels, pixels = maps.flatten(2), maps.flatten(2).mT
    among_pixels = explicit(spatial.query(pixels), spatial.key(pixels), spatial.value(pixels))
    assert_close((spatial(maps) - maps).flatten(2).mT, among_pixels)
    assert_close((channel(maps) - maps).flatten(2), explicit(channels, channels, channels))


@pytest.mark.parametrize("size", [3, 6, 7])
def test_skipping_the_taps_on_padding_changes_nothing(size):
    convolution, maps = DilatedDepthwise(4, 6), torch.randn(2, 4, 2, size)
    assert_close(convolution(maps), nn.Conv2d.forward(convolution, maps))
