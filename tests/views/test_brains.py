import numpy as np
from scipy.ndimage import median_filter
from scipy.stats import rankdata

from alveus.anatomy.template import mni_grid, template
from alveus.methods.registry import find_method
from alveus.views.brains import BRAIN_BOX_MM, PaddedMap, enhanced


def test_cat12s_grid_is_padded_by_7_before_and_8_after():
    grid = PaddedMap().grid()
    assert grid.shape == (128, 137, 128)
    np.testing.assert_allclose(grid.affine @ [7, 0, 7, 1], mni_grid(1.5).affine[:, 3])


def test_the_default_grid_is_its_own_mirror_image():
    grid = find_method("repbotnet-cesa").view().grid()
    assert grid.affine[0] @ [(grid.shape[0] - 1) / 2, 0, 0, 1] == 0


def test_the_cube_holds_the_whole_brain():
    mask = template(3.0).mask
    places = np.argwhere(mask.data > 0.2) * 3.0 + mask.affine[:3, 3]
    assert (places > BRAIN_BOX_MM[0]).all() and (places < BRAIN_BOX_MM[1]).all()


def test_enhancing_ranks_the_median_filtered_brain():
    brain = np.pad(np.random.default_rng(0).gamma(2, size=(12, 14, 10)), 2).astype(np.float32)
    result, inside = enhanced(brain), brain > 0
    expected = rankdata(median_filter(brain, 3, mode="constant")[inside], "max") / inside.sum()
    np.testing.assert_allclose(result[inside], expected, atol=0.011)  # the clipped ends are ties
    assert not result[~inside].any() and result.max() == 1
