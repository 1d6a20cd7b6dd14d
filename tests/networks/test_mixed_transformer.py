import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import scaled_dot_product_attention
from torch.testing import assert_close

from alveus.networks.mixed_transformer import (
    ExternalAttention,
    GaussianAxialAttention,
    LocalGlobalAttention,
    MixedTransformerUNet,
    SelfAttention,
)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_self_attention_is_torchs():
    ours, theirs, tokens = (
        SelfAttention(8, 2),
        nn.MultiheadAttention(8, 2, batch_first=True),
        torch.randn(2, 5, 8),
    )
    theirs.in_proj_weight, theirs.in_proj_bias = ours.query_key_value.parameters()
    theirs.out_proj = ours.out
    assert_close(ours(tokens), theirs(tokens, tokens, tokens)[0])


@pytest.mark.parametrize("weight", [0.0, 0.7])
def test_axial_attention_is_full_attention_kept_to_a_line_and_plain_at_zero_weight(weight):
    attention, tokens = GaussianAxialAttention(6), torch.randn(2, 3, 4, 6)
    nn.init.constant_(attention.sharpness, weight**0.5)
    places = torch.cartesian_prod(torch.arange(3.0), torch.arange(4.0))
    bias = -weight * torch.cdist(places, places) ** 2
    parts = attention.query_key_value(tokens.flatten(1, 2)).chunk(3, dim=-1)
    lines = [bias.masked_fill(line[:, None] != line, -np.inf) for line in places.T]
    expected = attention.out(sum(scaled_dot_product_attention(*parts, attn_mask=line) for line in lines))
    assert_close(attention(tokens).flatten(1, 2), expected)


def test_windows_hear_of_each_other_only_along_their_row_and_column():
    attention, tokens = LocalGlobalAttention(8, 2), torch.randn(1, 7, 10, 8, requires_grad=True)
    attention(tokens)[0, 1, 5].sum().backward()
    reached = torch.zeros(7, 10, dtype=torch.bool)
    reached[:4], reached[:, 4:8] = True, True
    assert torch.equal(tokens.grad[0].any(dim=-1), reached)


def test_external_attention_normalises_over_tokens_and_then_over_slots():
    attention, tokens = ExternalAttention(8, 2), torch.randn(1, 2, 3, 8)
    read = []
    for query in attention.query(tokens.reshape(6, 8)).split(4, dim=1):
        weights = attention.keys(query).exp()
        weights = weights / weights.sum(dim=0)
        read.append(attention.values(weights / weights.sum(dim=1, keepdim=True)))
    assert_close(attention(tokens).reshape(6, 8), attention.out(torch.cat(read, dim=1)))


def test_the_segmenter_labels_every_pixel_and_uses_every_parameter():
    segmenter = MixedTransformerUNet(160, channels=3, width=2)  # the smallest with two windows at every scale
    logits = segmenter(torch.randn(1, 3, 160, 160))
    logits.square().sum().backward()
    assert logits.shape == (1, 4, 160, 160)
    assert [name for name, weight in segmenter.named_parameters() if not weight.grad.any()] == []
