"""The narrow batch norm against torch's own."""

from copy import deepcopy

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from alveus.networks.narrow_norm import BatchNorm3d


@pytest.mark.parametrize("shape", [(4, 8, 6, 4, 8), (3, 5, 3, 1, 7), (2, 16, 1, 1, 1)])
@pytest.mark.parametrize(("kind", "error"), [(torch.float32, 1e-3), (torch.bfloat16, 0.04)])
def test_outputs_gradients_and_running_statistics(shape, kind, error):
    torch.manual_seed(0)
    theirs = nn.BatchNorm3d(shape[1], eps=0.1)
    for parameter in theirs.parameters():
        nn.init.normal_(parameter)
    ours = deepcopy(theirs)
    ours.__class__ = BatchNorm3d
    x = (3 + torch.randn(shape)).to(kind, memory_format=torch.channels_last_3d).requires_grad_()
    upstream, found = 1 + torch.randn_like(x), []
    for norm in (ours, theirs):
        y = norm(x)
        found.append([y, *torch.autograd.grad(y, [x, *norm.parameters()], upstream), *norm.buffers()])
    assert type(found[0][0].grad_fn) is not type(found[1][0].grad_fn)
    for one, other in zip(*found, strict=True):
        assert_close(one, other, atol=error * float(other.detach().abs().max()), rtol=0)
