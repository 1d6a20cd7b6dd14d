from dataclasses import replace

import numpy as np
import pytest

from alveus.anatomy.prepare import Source, prepare_scan
from alveus.anatomy.quality_t1 import Findings, doubling, ghosting, rate_t1
from alveus.anatomy.synthetic import HEAD_CENTRE, phantom
from alveus.imaging.read import read_volume
from alveus.imaging.volume import Volume
from alveus.runtime.compute import Compute
from alveus.runtime.errors import ScanError
from tests.scans import noise_like, prepared

FROM_MNI = np.diag([0.92, 0.92, 0.92, 1])  # near enough to how a synthetic head lies
FROM_MNI[:3, 3] = -0.92 * HEAD_CENTRE


@pytest.fixture(scope="module")
def head():
    return phantom(1, spacing=2.5).t1


def findings(head, **changes):
    return replace(
        Findings(head, FROM_MNI, noise=0.02, contrast=0.25, bias=0.1, fit=0.8, coverage=1), **changes
    )


def ghosted(head, strength, axis, parts):
    return head.holding(head.data + strength * np.roll(head.data, head.data.shape[axis] // parts, axis))


def test_a_clean_head_is_ordinary_and_each_flaw_lowers_its_score(head):
    clean = rate_t1("a", findings(head)).score
    flaws = [{"noise": 0.1}, {"contrast": 0.05}, {"bias": 0.4}, {"fit": 0.55}, {"coverage": 0.9}]
    assert clean >= 70
    assert all(rate_t1("a", findings(head, **flaw)).score < 70 for flaw in flaws)


@pytest.mark.parametrize(("axis", "parts"), [(0, 2), (1, 2), (1, 7), (2, 4)])
def test_a_heavy_ghost_fails_the_scan_whichever_way_it_lies(head, axis, parts):
    with pytest.raises(ScanError, match="ghost"):
        rate_t1("a", findings(ghosted(head, 0.35, axis, parts)))


def test_doubling_is_the_autocorrelation_of_a_copy():
    texture = Volume(
        np.random.default_rng(0).normal(size=(60, 40, 40)).astype(np.float32), np.diag([3, 3, 3, 1])
    )
    assert doubling(texture) < 0.03
    assert doubling(ghosted(texture, 0.4, 0, 4)) == pytest.approx(0.4 / (1 + 0.4**2), abs=0.02)


def test_noisy_air_beside_zero_padding_is_not_taken_for_a_ghost():
    noisy = phantom(1, spacing=2.5, noise=0.08).t1
    noisy.data[:, :, -6:] = 0
    assert ghosting(noisy, FROM_MNI) < 0.03


@pytest.mark.parametrize(
    "spoil",
    [
        lambda scan: Volume(scan.data[:, :, :45], scan.affine),
        noise_like,
        lambda scan: ghosted(scan, 0.4, 0, 2),
    ],
    ids=["half", "noise", "ghosted"],
)
def test_a_spoilt_real_head_fails(real_data, tmp_path, spoil):
    with pytest.raises(ScanError, match="fails quality control"):
        prepared(tmp_path, spoil(read_volume(real_data / "ixi-t1/scans/IXI012-HH-1211_T1.nii.gz")))


def test_the_oldest_real_head_is_ordinary(real_data):
    assert prepare_scan(Source(real_data / "ixi-t1/scans/IXI538-HH-2411_T1.nii.gz"), Compute(1)).quality >= 70
