import re

import numpy as np
import torch
from skimage.color import rgb2lab
from torch.testing import assert_close

from alveus.networks.colouriser import Colouriser, annealed_mean, coloured


def test_it_has_the_size_of_the_published_network():
    with torch.device("meta"):
        network = Colouriser()
        assert network(torch.empty(1, 1, 224, 176)).shape == (1, 2, 56, 44)
    assert (
        sum(parameter.numel() for parameter in network.parameters()) + network.centres.numel() == 32_236_011
    )


def test_lab_becomes_the_rgb_that_scikit_image_made_it_from():
    rgb = np.random.default_rng(0).random((2, 9, 11, 3)) ** 3  # with many dark ones
    lab = torch.tensor(rgb2lab(rgb)).float().movedim(-1, 1)
    np.testing.assert_allclose(coloured(lab[:, :1] / 100, lab[:, 1:]).movedim(1, -1), rgb, atol=2e-4)


def test_black_has_a_finite_gradient():
    gray = torch.zeros(1, 1, 2, 2, requires_grad=True)
    coloured(gray, torch.zeros(1, 2, 1, 1)).sum().backward()
    assert gray.grad.isfinite().all()


def test_the_annealed_mean_runs_from_the_likeliest_bin_to_the_mean():
    logits, centres = (
        torch.tensor([0.2, 0.5, 0.3]).log().view(1, 3, 1, 1),
        torch.tensor([[0, 10.0], [20, 0], [-10, 0]]),
    )
    assert_close(annealed_mean(logits, centres, 1e-3).flatten(), centres[1])
    assert_close(annealed_mean(logits, centres, 1).flatten(), torch.tensor([7.0, 2]))


def test_a_state_laid_out_as_the_authors_release_is_decoded_their_way():
    network, last = Colouriser(2).eval(), torch.randn(2, 313, 1, 1)
    published = {
        re.sub(r"^(\d)", lambda found: f"model{int(found[1]) + 1}", name): tensor
        for name, tensor in network.groups.state_dict().items()
    }
    assert {"model1.4.running_var", "model3.4.weight", "model7.6.bias", "model8.6.weight"} < set(published)
    lightness = 100 * torch.rand(1, 1, 16, 16)
    expected = 110 * torch.conv2d(network.groups((lightness - 50) / 100).softmax(dim=1), last)
    loaded = Colouriser.from_state(published | {"model_out.weight": last}).eval()
    assert_close(loaded(lightness / 100), expected, atol=1e-4, rtol=1e-4)


def test_a_trained_colouriser_sees_any_picture_at_the_size_of_its_crops():
    torch.manual_seed(0)
    trained = Colouriser(2, pixels=16)
    trained.centres.normal_(std=50)
    trained(torch.rand(4, 1, 16, 16))
    loaded, plain = Colouriser.from_state(trained.state_dict()).eval(), Colouriser(2).eval()
    plain.load_state_dict(trained.state_dict() | {"pixels": torch.tensor(0)})
    gray = torch.rand(2, 1, 45, 70)
    small = torch.nn.functional.interpolate(gray, (16, 16), mode="bilinear", antialias=True)
    expected = torch.nn.functional.interpolate(plain(small), plain(gray).shape[2:], mode="bilinear")
    torch.testing.assert_close(loaded(gray), expected)
    torch.testing.assert_close(torch.export.export(loaded, (gray,)).module()(gray), expected)
