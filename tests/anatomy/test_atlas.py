import numpy as np
import pytest

from alveus.anatomy.atlas import default_atlas, read_atlas
from alveus.anatomy.regions import region_volumes
from alveus.anatomy.template import mni_grid, template
from alveus.imaging.volume import Volume
from alveus.imaging.write import write_volume
from alveus.runtime.errors import AlveusError


def index_of(place):
    return tuple(np.round(np.linalg.solve(mni_grid().affine, [*place, 1])[:3]).astype(int))


def cubes(folder, centres, step=1):
    """An atlas of cubes of 3 x 3 x 3 voxels."""
    labels = np.zeros(mni_grid().shape, np.float32)
    for label, centre in enumerate(centres, 1):
        labels[tuple(slice(index - 1, index + 2) for index in index_of(centre))] = label * step
    write_volume(folder / "own.nii.gz", Volume(labels, mni_grid().affine))
    return folder / "own.nii.gz"


@pytest.mark.parametrize(
    ("place", "name"),
    [
        ((-28, -18, -17), "hippocampus_left"),
        ((23, -4, -19), "amygdala_right"),
        ((-6, 6, 14), "lateral_ventricle_left"),
        ((0, -26, -34), "pons"),
        ((3, -58, 42), "precuneus_right"),
        ((-42, -72, -36), "cerebellum_cortex_left"),
    ],
)
def test_well_known_coordinates_lie_in_their_regions(place, name):
    assert default_atlas().names[default_atlas().labels.data[index_of(place)]] == name


def test_a_users_regions_are_named_and_measured_by_the_tissue_that_they_hold(tmp_path):
    file = cubes(tmp_path, [(-28, -18, -17), (6, 6, 14), (-26, -10, 35)])
    (tmp_path / "own.tsv").write_text("label\tname\themi\n1\tHippocampus\tL\n2\tFrontal horn\tR\n")
    amounts = {"gm": 1, "wm": 10, "csf": 100}
    tissues = {
        name: template().gm.holding(np.full(mni_grid().shape, amount)) for name, amount in amounts.items()
    }
    cube_ml = 27 * 1.5**3 / 1000
    assert region_volumes(tissues, read_atlas(file)) == pytest.approx(
        {"hippocampus_left_ml": cube_ml, "frontal_horn_right_ml": 100 * cube_ml, "region_3_ml": 11 * cube_ml}
    )


@pytest.mark.parametrize(
    ("centre", "step", "cause"), [((0, 0, 0), 0.5, "no label"), ((75, 75, 85), 1, "MNI")]
)
def test_what_is_no_atlas_in_mni_space_is_refused(tmp_path, centre, step, cause):
    with pytest.raises(AlveusError, match=cause):
        read_atlas(cubes(tmp_path, [centre], step))
