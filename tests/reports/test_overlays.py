import numpy as np
import pytest

from alveus.imaging.volume import Volume
from alveus.reports.overlays import RED, Outline, Tint, three_planes

BOX = [(-20, 20)] * 3


def ball(centre, flipped=False):
    affine = np.diag([-1.0 if flipped else 1.0, 1, 1, 1])
    affine[:3, 3] = -20 * affine.diagonal()[:3]
    places = np.moveaxis(np.indices((41, 41, 41)), 0, -1) * affine.diagonal()[:3] + affine[:3, 3]
    return Volume((np.linalg.norm(places - centre, axis=-1) < 5).astype(np.float32), affine)


@pytest.mark.parametrize("flipped", [False, True])
def test_left_is_on_the_left_and_up_is_up_however_the_voxels_are_stored(flipped):
    spot = ball((-10, 5, -10), flipped)
    picture = three_planes(
        spot.holding(0 * spot.data), [Tint(spot, RED, 1)], through=(-10, 5, -10), box=BOX, height=81
    )
    centres = [np.argwhere((panel == RED).all(-1)).mean(0) for panel in np.split(picture, 3, axis=1)]
    assert np.allclose(
        centres, [(60, 50), (60, 20), (30, 20)], atol=0.5
    )  # rows and columns, two to a millimetre


def test_an_outline_rings_its_region_and_leaves_the_inside_visible():
    spot = ball((0, 0, 0))
    panel = three_planes(spot, [Outline(spot, RED)], through=(0, 0, 0), box=BOX, height=81)[:, :81]
    radii = np.linalg.norm(np.argwhere((panel == RED).all(-1)) - 40, axis=1) / 2
    assert np.allclose(radii, 4.6, atol=0.9)
    assert (panel[40, 40] == 255).all()
