import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from alveus.imaging.quaternion_means import STRENGTH, estimate_noise, quaternion_means


def squares(noise):
    clean = np.kron([[0.2, 1.0], [0.7, 0.4]], np.ones((16, 16)))
    return clean, clean + np.random.default_rng(0).normal(0, noise, clean.shape)


def textbook_means(picture, row, column, noise, reach):
    def patch(r, c):
        return picture[r - 2 : r + 3, c - 2 : c + 3]

    others = [(row + r, column + c) for r in range(-reach, reach + 1) for c in range(-reach, reach + 1)]
    distances = np.array([np.mean((patch(*other) - patch(row, column)) ** 2) for other in others])
    return np.average([picture[at] for at in others], weights=np.exp(-distances / (STRENGTH * noise) ** 2))


@pytest.mark.parametrize("channels", [1, 3])
def test_a_gray_picture_gets_ordinary_non_local_means(channels):
    _, noisy = squares(0.1)
    denoised = quaternion_means(np.stack([noisy] * channels), 0.1, reach=3)
    for at in [(5, 5), (15, 16), (16, 9), (24, 26)]:
        assert denoised[:, *at] == pytest.approx(textbook_means(noisy, *at, 0.1, 3), abs=1e-5)


def test_it_removes_noise_far_better_than_any_blur():
    clean, noisy = squares(0.08)
    ours = quaternion_means(noisy[None], estimate_noise(noisy))[0]
    best_blur = min(np.std(gaussian_filter(noisy, sigma) - clean) for sigma in np.linspace(0, 2, 11))
    assert np.std(ours - clean) < best_blur / 2


def test_an_edge_in_one_channel_guides_the_others():
    clean, _ = squares(0)
    faint = 0.01 * clean
    guided = quaternion_means(np.stack([clean, faint, faint]), 0.02)[1]
    alone = quaternion_means(faint[None], 0.02)[0]
    assert np.abs(guided - faint).max() < 0.1 * np.abs(alone - faint).max()


def test_noise_is_estimated_at_its_true_size():
    assert estimate_noise(squares(0.05)[1]) == pytest.approx(0.05, rel=0.15)


def test_a_blank_picture_stays_blank():
    blank = np.zeros((8, 8))
    assert not quaternion_means(blank[None], estimate_noise(blank)).any()
