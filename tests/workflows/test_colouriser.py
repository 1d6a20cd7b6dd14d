import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from skimage.color import rgb2lab

from alveus.methods.colouriser_file import read_colouriser
from alveus.runtime.errors import AlveusError
from alveus.training.colouring import (
    Colouring,
    colour_bins,
    colour_prior,
    rarity,
    soft_targets,
    untrained_colouriser,
)
from alveus.training.muting import best_muting, muted
from alveus.workflows.colouriser import TrainedColouriser, colouriser


def landscape(random):
    """A made-up photograph: a smooth blue sky and rough green grass of the same lightness, either on top."""
    sky = np.arange(24)[:, None, None] < random.integers(4, 20)
    grass = np.array([70, 150, 50]) * random.uniform(0.6, 1.4, (24, 24, 1))
    tint = random.normal(scale=15, size=3)
    return (
        (np.where(sky ^ (random.random() < 0.5), [80, 135, 220], grass) + tint).clip(0, 255).astype(np.uint8)
    )


def test_its_loss_falls_and_its_colours_beat_gray_on_unseen_photographs(tmp_path):
    random, out = np.random.default_rng(0), tmp_path / "out" / "colours.safetensors"
    for index in range(60):
        Image.fromarray(landscape(random)).save(tmp_path / f"{index}.png")
    Image.new("L", (9, 9)).save(tmp_path / "gray.png")
    (tmp_path / "text.jpg").write_text("no picture")

    result = colouriser(tmp_path, out, epochs=6, width=4, pixels=16, jobs=1)
    assert result.history["train_loss"].iloc[-1] < 0.9 * result.history["train_loss"].iloc[0]
    assert list(result.skipped["reason"]) == ["It has no colour.", "It cannot be read as a picture."]
    assert "--set colouriser_width=4" in str(result) and list(out.parent.iterdir()) == [out]

    lab = torch.tensor(rgb2lab(np.stack([landscape(random) for _ in range(10)]))).float().movedim(-1, 1)
    truth, guess = (
        torch.nn.functional.avg_pool2d(lab[:, 1:], 4),
        read_colouriser(str(out), 4)(lab[:, :1] / 100),
    )
    ours, gray, average = (
        (each - truth).norm(dim=1).mean() for each in (guess, 0, truth.mean((0, 2, 3), True))
    )
    assert ours < 0.8 * min(gray, average)
    with pytest.raises(AlveusError, match="new file"):
        colouriser(tmp_path, out)


@pytest.mark.parametrize(("options", "message"), [({}, "0 readable colour"), ({"pixels": 9999}, "--pixels")])
def test_mistakes_are_refused(options, message, tmp_path):
    with pytest.raises(AlveusError, match=message):
        colouriser(tmp_path, tmp_path / "out.safetensors", **options)


def test_every_srgb_colour_is_close_to_a_bin_and_to_its_soft_target():
    chroma = torch.tensor(rgb2lab(np.random.default_rng(0).random((5000, 3)))[:, 1:]).float()
    bins, shares = soft_targets(chroma)
    assert len(colour_bins().unique(dim=0)) == 313
    assert (colour_bins()[bins[:, 0]] - chroma).abs().max() <= 5.001
    assert ((shares[..., None] * colour_bins()[bins]).sum(dim=1) - chroma).norm(dim=1).max() < 2


def test_a_network_that_cannot_tell_colours_apart_is_muted_to_the_common_one(tmp_path):
    """Four photographs in five are beige. The rebalanced loss's best answer mixes in the fifth's magenta."""
    colours, counts = np.uint8([[150, 135, 115]] * 4 + [[230, 40, 230]]), np.zeros(313)
    for index, colour in enumerate(colours):
        Image.new("RGB", (24, 24), tuple(colour)).save(tmp_path / f"{index}.png")
    chroma = torch.tensor(rgb2lab(colours)[:, 1:]).float()
    np.add.at(counts, soft_targets(chroma)[0][:, 0], 1)
    prior = colour_prior(counts)
    network = untrained_colouriser(2, 16, prior).eval().requires_grad_(False)
    network.groups[-1][-1].weight.zero_()

    lesson = Colouring([], sorted(tmp_path.iterdir()), rarity(prior), 16)
    assert best_muting(network, lesson, torch.device("cpu")) > 0
    fully, gray = muted(network, lesson.weights, 1), torch.full((1, 1, 16, 16), 0.5)
    assert torch.allclose(fully.groups(gray)[0, :, 0, 0].softmax(0), prior, atol=2e-3)
    assert (fully(gray)[0, :, 0, 0] - chroma[0]).norm() < 8 < (network(gray)[0, :, 0, 0] - chroma[0]).norm()


def test_rare_colours_weigh_more():
    counts = np.zeros(313)
    counts[[50, 250]] = 99, 1
    weights = rarity(colour_prior(counts))
    assert weights[50] < 1 < weights[250] < weights[150]


def test_the_loss_is_cross_entropy_with_the_five_nearest_bins_times_the_nearests_weight(tmp_path):
    Image.new("RGB", (24, 24), (200, 80, 40)).save(path := tmp_path / "red.png")
    random = np.random.default_rng(0)
    logits, weights = random.normal(size=313), random.uniform(0.5, 5, 313)
    distances = np.linalg.norm(colour_bins().numpy() - rgb2lab(np.uint8([200, 80, 40]))[1:], axis=1)
    nearest = distances.argsort()[:5]
    shares = np.exp(-(distances[nearest] ** 2) / 50)
    surprise = np.log(np.exp(logits).sum()) - np.average(logits[nearest], weights=shares)

    def network(lightness):
        return torch.tensor(logits).view(1, 313, 1, 1).expand(len(lightness), -1, 4, 4)

    lesson = Colouring([path], [path], torch.tensor(weights), 16)
    loss = lesson.loss(network, lesson.draw(random)[:2], torch.device("cpu"))
    assert loss.item() == pytest.approx(weights[nearest[0]] * surprise, rel=1e-4)


@pytest.mark.parametrize(("plain", "weighed", "warned"), [(29, 40, True), (9, 50, True), (9, 40, False)])
def test_losing_to_gray_by_either_distance_is_said(plain, weighed, warned, tmp_path):
    last = {"error": plain, "gray_error": 13, "rebalanced_error": weighed, "gray_rebalanced_error": 44}
    result = TrainedColouriser(tmp_path, 64, 0, pd.Series(last), pd.DataFrame(), pd.DataFrame())
    assert ("no better than gray" in str(result)) == warned
