import torch
from torch import nn
from torch.testing import assert_close

from alveus.networks.slicewise import Slicewise


class Difference(nn.Module):
    def forward(self, first, second):
        return (first - 2 * second)[:, 0, :2, 3]


def test_a_stack_gets_the_mean_of_its_slices_however_they_are_batched():
    first, second = torch.randn(2, 3, 200, 260, 5)
    expected = (first - 2 * second)[:, :2, 3].mean(dim=2)
    network = Slicewise(Difference()).eval()
    assert_close(network(first, second), expected)
    with torch.no_grad():
        assert_close(network(first, second), expected)
