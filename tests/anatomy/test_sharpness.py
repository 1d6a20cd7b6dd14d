import numpy as np
import pytest
from scipy.ndimage import fourier_gaussian

from alveus.anatomy.prepare import Source, prepare_scan
from alveus.anatomy.sharpness import evenly_sharp, excess_blur
from alveus.anatomy.template import template
from alveus.imaging.read import read_volume
from alveus.imaging.resample import Grid, resample
from alveus.imaging.volume import Volume
from alveus.imaging.write import write_volume
from alveus.runtime.compute import Compute


def texture(sigma_mm):
    """White noise on a bright ground, whose spectrum is that of its Gaussian blur alone."""
    white = np.random.default_rng(0).standard_normal((64, 60, 56))
    data = np.fft.ifftn(fourier_gaussian(np.fft.fftn(white), sigma_mm / 2)).real + 5
    return Volume(data.astype(np.float32), np.diag([2.0, 2, 2, 1]))


EVERYWHERE = texture(0).holding(np.ones_like(texture(0).data))


@pytest.mark.parametrize("variance", [1, 4])
def test_an_added_blur_is_measured(variance):
    sharp, blurred = (excess_blur(texture(sigma), EVERYWHERE) for sigma in (0, variance**0.5))
    assert blurred - sharp == pytest.approx(variance, rel=0.1)


def test_a_sharper_and_a_more_blurred_scan_end_alike():
    pair = [texture(1.7), texture(2.1)]
    even = [evenly_sharp(each, np.float32(1), EVERYWHERE) for each in pair]
    before, after = (np.std(a.data - b.data) for a, b in (pair, even))
    assert after < 0.2 * before and even[0].data.mean() == pytest.approx(pair[0].data.mean())


def test_where_there_is_no_signal_stays_the_same():
    brain = template(2)
    assert np.array_equal(evenly_sharp(brain.t1, np.float32(1), brain.mask).data > 0, brain.t1.data > 0)


@pytest.mark.parametrize("spacing", [1.2, 4])
def test_fine_and_very_coarse_scans_are_left_alone(spacing):
    brain = template(spacing)
    assert evenly_sharp(brain.t1, np.float32(1), brain.mask) is brain.t1


def test_a_real_head_resliced_by_half_a_voxel_keeps_its_gray_matter(real_data, tmp_path):
    file = sorted((real_data / "ixi-t1/scans").glob("*.nii.gz"))[0]
    scan, shift = read_volume(file), np.eye(4)
    shift[:3, 3] = 0.5 * scan.spacing
    write_volume(tmp_path / "resliced.nii.gz", resample(scan, Grid.of(scan), transform=shift))
    plain, resliced = (
        prepare_scan(Source(each), Compute(1)) for each in (file, tmp_path / "resliced.nii.gz")
    )
    assert resliced.measures["gm_ml"] == pytest.approx(plain.measures["gm_ml"], rel=0.02)
