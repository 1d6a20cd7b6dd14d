import numpy as np
import pytest
from nibabel.affines import apply_affine

from alveus.views.slices import Slices


@pytest.mark.parametrize(
    ("plane", "top_left", "bottom_right"),
    [
        ("axial", (-90, 90, 18), (90, -126, 18)),
        ("coronal", (-90, -18, 108), (90, -18, -72)),
        ("sagittal", (0, -126, 108), (0, 90, -72)),
    ],
)
def test_a_millimetre_slice_spans_the_mni_box_upright(plane, top_left, bottom_right):
    size = {"axial": (217, 181), "coronal": (181, 181), "sagittal": (181, 217)}[plane]
    grid = Slices(size=size, plane=plane, count=3).grid()
    corners = apply_affine(grid.affine, [(0, 0, 1), (size[0] - 1, size[1] - 1, 1)])
    np.testing.assert_allclose(corners, [top_left, bottom_right])
