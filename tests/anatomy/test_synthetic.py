import numpy as np
import pandas as pd
import pytest

from alveus.anatomy.synthetic import phantom, synthetic_gray_matter, synthetic_head, synthetic_pet
from alveus.anatomy.synthetic_cohort import write_synthetic_cohort
from alveus.anatomy.synthetic_disease import plant_atrophy
from alveus.imaging.read import read_volume
from alveus.imaging.volume import Volume
from alveus.runtime.compute import Compute

HIPPOCAMPUS, VENTRICLE, PRECUNEUS, MOTOR = (27, -18, -17), (14, -10, 22), (4, -54, 33), (38, -20, 56)


def near(places, centre, radius):
    """Within `radius` of a place in MNI space, on either side."""
    mirrored = np.stack([abs(places[0]), places[1], places[2]], -1)
    return np.linalg.norm(mirrored - centre, axis=-1) < radius


def mean_near(volume, centre, radius=10):
    places = np.tensordot(volume.affine[:3, :3], np.indices(volume.data.shape), 1)
    return volume.data[near(places + volume.affine[:3, 3, None, None, None], centre, radius)].mean()


def millilitres(tissue, where=True):
    return (tissue.data * where).sum() * tissue.voxel_ml


def test_a_seed_gives_the_same_head_every_time():
    assert np.array_equal(synthetic_head(3, spacing=4).data, synthetic_head(3, spacing=4).data)


def test_a_person_keeps_their_tissue_volumes_across_scans_and_voxel_sizes():
    first, second = phantom(1, spacing=3), phantom(1, spacing=4, scan=1)
    assert 1100 < millilitres(first.gm) + millilitres(first.wm) + millilitres(first.csf) < 1800
    assert millilitres(second.gm) == pytest.approx(millilitres(first.gm), rel=0.01)
    assert millilitres(second.wm) == pytest.approx(millilitres(first.wm), rel=0.01)


def test_severity_shrinks_the_hippocampus_and_widens_the_ventricles_inside_the_same_skull():
    heads = [phantom(1, severity=severity, spacing=3) for severity in (0, 0.5, 1)]
    hippocampus = [millilitres(head.gm, near(head.in_mni, HIPPOCAMPUS, 10)) for head in heads]
    ventricle = [millilitres(head.csf, near(head.in_mni, VENTRICLE, 14)) for head in heads]
    total = [millilitres(head.gm) + millilitres(head.wm) + millilitres(head.csf) for head in heads]
    assert 0.7 * hippocampus[0] < hippocampus[2] < 0.95 * hippocampus[1] < 0.9 * hippocampus[0]
    assert ventricle[2] > 1.1 * ventricle[1] > 1.2 * ventricle[0]
    assert total[2] == pytest.approx(total[0], rel=0.005)


def test_pet_loses_uptake_in_the_precuneus_and_spares_the_motor_cortex():
    healthy, ill = (synthetic_pet(2, severity=severity, spacing=3, space="MNI") for severity in (0, 1))
    assert 0.7 < mean_near(ill, PRECUNEUS) / mean_near(healthy, PRECUNEUS) < 0.85
    assert mean_near(ill, MOTOR) == pytest.approx(mean_near(healthy, MOTOR), rel=0.02)


def test_two_maps_of_one_person_are_more_alike_than_those_of_two_people():
    first, again, other = (
        synthetic_gray_matter(seed, scan=scan, spacing=3).data for seed, scan in ((1, 0), (1, 1), (2, 0))
    )
    assert np.abs(first - again).mean() < 0.25 * np.abs(first - other).mean()


@pytest.mark.parametrize("ratio", [0.8, 0.9, 1.1])
def test_planted_change_has_the_stated_size_and_stays_on_its_side(ratio):
    affine = np.diag([-1.0, 1.0, 1.5, 1.0])
    x, y, z = np.indices((80, 48, 32))
    here, there = (np.sqrt((x - at) ** 2 + (y - 24) ** 2 + (1.5 * (z - 16)) ** 2) for at in (20, 60))
    balls = Volume((np.clip(9 - here, 0, 1) + np.clip(9 - there, 0, 1)).astype(np.float32), affine)
    head = balls.holding(1 + balls.data)
    planted = plant_atrophy(head, balls.holding(np.log(ratio) * (here < 10.5))).data - 1
    assert planted[:40].sum() / balls.data[:40].sum() == pytest.approx(ratio, abs=0.012)
    assert planted[40:].sum() / balls.data[40:].sum() == pytest.approx(1, abs=0.005)


def test_a_cohort_lists_its_scans_with_return_visits_and_says_that_it_is_synthetic(tmp_path):
    path = write_synthetic_cohort(tmp_path, 2, spacing=4, modality="GM", pet=True, compute=Compute(jobs=1))
    table = pd.read_csv(path, sep="\t")
    assert table.groupby("label").subject.nunique().to_dict() == {"AD": 2, "CN": 2, "MCI": 2}
    assert table.session.value_counts().to_dict() == {1: 6, 2: 3}
    assert set(table.site) == {"synthetic"}
    assert 0.7 < read_volume(tmp_path / table.path[0]).data.max() < 1.5
    assert read_volume(tmp_path / table.pet[0]).data.max() > 1000
