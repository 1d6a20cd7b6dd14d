import torch
from torch.nn.functional import interpolate

from alveus.networks.resizer import Resizer


def test_it_has_the_published_size():
    assert sum(parameter.numel() for parameter in Resizer(224).parameters()) == 12_035


def test_it_starts_as_bilinear_resizing_and_learns_to_differ():
    resizer, images = Resizer(24), torch.rand(2, 3, 17, 31)
    bilinear = interpolate(images, (24, 24), mode="bilinear")
    assert torch.equal(resizer(images), bilinear)
    resizer(images).square().mean().backward()
    torch.optim.SGD(resizer.parameters(), 1e-4).step()
    assert resizer(images).square().mean() < bilinear.square().mean()
