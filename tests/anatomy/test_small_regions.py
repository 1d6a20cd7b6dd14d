"""The hippocampi and ventricles of the template, and of known changes to it."""

import numpy as np
import pytest

from alveus.anatomy.atlas import default_atlas
from alveus.anatomy.hippocampi import hippocampus_volumes
from alveus.anatomy.synthetic_disease import displacement
from alveus.anatomy.template import mni_grid, template
from alveus.anatomy.tissue import TEMPLATE_LEVELS
from alveus.anatomy.ventricles import ventricle_volumes
from alveus.imaging.filters import blur
from alveus.imaging.volume import Volume

STILL = Volume(np.zeros((3, *mni_grid().shape), np.float32), mni_grid().affine)


def filled(value):
    return Volume(np.full(mni_grid().shape, value, np.float32), mni_grid().affine)


def hippocampi(image=None, warp=STILL, size=1.0):
    image = image or filled(TEMPLATE_LEVELS.gm)
    return np.array([*hippocampus_volumes(image, warp, np.diag([size, 1, 1, 1])).values()])


def test_a_hippocampus_is_the_tissue_in_its_outline():
    outline = default_atlas().where("hippocampus_left")
    assert hippocampi() == pytest.approx(outline.data.sum() * outline.voxel_ml, rel=0.01)
    assert hippocampi(filled(TEMPLATE_LEVELS.csf)) == pytest.approx(0, abs=1e-4)
    assert hippocampi(size=0.8) == pytest.approx(0.8 * hippocampi(), rel=1e-4)


def test_a_loss_that_a_warp_has_smeared_is_sharpened_on_its_own_side():
    region = default_atlas().where("hippocampus_left")
    loss = blur(region.holding(np.log(0.9) * region.data), 1.5)
    smeared = np.exp(loss.data[region.data]).mean()
    left, right = hippocampi(warp=STILL.holding(-displacement(loss))) / hippocampi()
    assert smeared > 0.915 and left == pytest.approx(0.9, abs=0.01) and right == pytest.approx(1, abs=0.001)


@pytest.mark.parametrize("widening_mm", [0, 3])
def test_a_ventricle_is_its_fluid_also_where_the_warp_falls_short(widening_mm):
    from scipy.ndimage import distance_transform_edt

    atlas = default_atlas()
    wide = distance_transform_edt(~atlas.where("lateral_ventricle").data, 1.5) <= widening_mm
    fluid = wide & ((template().wm.data > 0.9) | atlas.where("lateral_ventricle").data)
    image = atlas.labels.holding(np.where(fluid, TEMPLATE_LEVELS.csf, TEMPLATE_LEVELS.wm).astype(np.float32))
    found = ventricle_volumes(image, TEMPLATE_LEVELS, STILL, np.eye(4))
    assert sum(found.values()) == pytest.approx(fluid.sum() * image.voxel_ml, rel=0.1)
