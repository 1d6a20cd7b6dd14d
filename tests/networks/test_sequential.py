"""Pooling before the norm, against torch's own layers in their own order."""

from copy import deepcopy

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from alveus.methods.custom import QUICKER


def pair(axes, channels, **pooling):
    torch.manual_seed(0)
    norm, pool = (getattr(nn, f"{name}{axes}d") for name in ("BatchNorm", "MaxPool"))
    theirs = nn.Sequential(norm(channels, eps=0.1), nn.ReLU(), pool(**pooling or {"kernel_size": 2}))
    for parameter in theirs.parameters():
        nn.init.normal_(parameter)  # so that some gains are negative, and reverse the order
    ours = deepcopy(theirs)
    for module in ours.modules():
        module.__class__ = QUICKER.get(type(module), type(module))
    return ours, theirs


def distinct(shape, kind):
    """No two values of a pooling cell are equal, even in bf16: a tie may send its gradient either way."""
    places = torch.meshgrid(*(torch.arange(side) % 2 for side in shape[2:]), indexing="ij")
    within = sum(place << axis for axis, place in enumerate(places))
    return ((8 * torch.randint(-6, 20, shape) + within) / 32).to(kind).requires_grad_()


@pytest.mark.parametrize("shape", [(4, 8, 6, 4, 8), (3, 5, 2, 2, 2), (2, 70, 4, 2, 6), (3, 4, 6, 10)])
@pytest.mark.parametrize(("kind", "error"), [(torch.float32, 1e-4), (torch.bfloat16, 0.02)])
def test_outputs_gradients_and_running_statistics(shape, kind, error):
    ours, theirs = pair(len(shape) - 2, shape[1])
    x, found = distinct(shape, kind), []
    upstream = 1 + torch.randn(*shape[:2], *(side // 2 for side in shape[2:]))
    for network, given in ((ours, x), (theirs, x.float())):
        y = network(given)
        gradients = torch.autograd.grad(y, [x, *network.parameters()], upstream.to(y))
        with torch.no_grad():
            found.append([y, *gradients, *network.buffers(), network.eval()(given)])
    assert "NormReluPool" in str(found[0][0].grad_fn.next_functions) and found[0][0].dtype == kind
    for one, other in zip(*found, strict=True):
        assert_close(one.float(), other.float(), atol=error * float(other.detach().abs().max()), rtol=0)


@pytest.mark.parametrize(
    ("shape", "pooling"),
    [
        ((2, 3, 5, 4, 4), {"kernel_size": 2}),
        ((2, 3, 6, 6, 6), {"kernel_size": 3}),
        ((2, 3, 4, 4, 4), {"kernel_size": 2, "stride": 1}),
        ((2, 3, 4, 4, 4), {"kernel_size": (1, 2, 2)}),
        ((2, 3, 4, 4, 4), {"kernel_size": 2, "padding": 1}),
    ],
)
def test_other_poolings_are_left_to_torch(shape, pooling):
    ours, theirs = pair(3, 3, **pooling)
    x = torch.randn(shape)
    assert_close(ours(x), theirs(x))


def test_the_next_layer_may_work_in_place():
    x, found = distinct((2, 3, 4, 4, 4), torch.float32), []
    for network in pair(3, 3):
        found.append(torch.autograd.grad(network(x).add_(1).square().sum(), x))
    assert_close(*found, atol=1e-3, rtol=1e-3)


def test_a_hook_still_sees_its_layer():
    (ours, _), seen = pair(3, 3), []
    ours[1].register_forward_hook(lambda _, __, output: seen.append(output.shape))
    ours(torch.randn(2, 3, 4, 4, 4))
    assert seen == [(2, 3, 4, 4, 4)]


def test_a_value_that_is_not_a_number_is_not_pooled_away():
    ours, _ = pair(3, 3)
    x = torch.randn(2, 3, 4, 4, 4)
    x[0, 1, 2, 2, 2] = torch.nan
    with torch.no_grad():
        assert ours.eval()(x).flatten(1).isnan().any(1).tolist() == [True, False]
        assert ours.train()(x)[:, 1].isnan().all()
