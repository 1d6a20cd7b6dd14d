import numpy as np

from alveus.imaging.morphology import morphological_mask

ROWS, COLUMNS = np.indices((96, 96)) - 48
RADIUS = np.hypot(ROWS, COLUMNS)


def test_a_bright_scalp_goes_and_the_brain_stays_with_its_ventricle():
    head = 0.8 * (RADIUS < 32) - 0.7 * (RADIUS < 8) + 2.0 * ((RADIUS > 38) & (RADIUS < 41))
    assert (morphological_mask(head, 3) != (RADIUS < 32)).sum() < 20


def test_both_hemispheres_stay_where_a_slice_parts_them_but_an_eye_does_not():
    lobes = (np.hypot(ROWS, np.abs(COLUMNS) - 22) < 18).astype(float)
    eye = np.hypot(ROWS + 36, COLUMNS) < 6
    assert (morphological_mask(lobes + eye, 2) != lobes).sum() < 20


def test_a_blank_slice_has_no_brain():
    assert not morphological_mask(np.zeros((16, 16)), 2).any()
