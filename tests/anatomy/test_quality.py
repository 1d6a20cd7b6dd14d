import numpy as np
import pytest

from alveus.anatomy.prepare import Source, prepare_scan
from alveus.anatomy.quality import Check, rate
from alveus.anatomy.synthetic import synthetic_gray_matter, synthetic_head, synthetic_pet
from alveus.anatomy.template import template
from alveus.runtime.compute import Compute
from alveus.runtime.errors import ScanError
from tests.scans import left_half, noise_like, prepared, shifted

RISING = Check("noise", 1, 3, 9, "noise of {}")
FALLING = Check("fit", 0.9, 0.8, 0.5, "a fit of {}")


def mni_pet(severity=0):
    return synthetic_pet(1, severity=severity, spacing=3, space="MNI")


def gray_matter(severity=0):
    return synthetic_gray_matter(1, severity=severity, spacing=3)


@pytest.mark.parametrize(("noise", "fit", "score"), [(0, 1, 100), (3, 1, 70), (0, 0.8, 70), (9, 0.9, 40)])
def test_the_marks_give_100_70_and_40(noise, fit, score):
    assert rate("a.nii", [(RISING, noise), (FALLING, fit)]).score == score


def test_two_flaws_score_less_than_either_and_the_warning_names_the_worse():
    rating = rate("a.nii", [(RISING, 2.9), (FALLING, 0.8)])
    assert 60 < rating.score < 70
    assert "a fit of 0.8" in rating.warnings[0]


@pytest.mark.parametrize("fit", [0.49, np.nan])
def test_a_measure_past_its_last_mark_fails_the_scan_however_good_the_rest(fit):
    with pytest.raises(ScanError, match=rf"a\.nii fails quality control: a fit of {fit}"):
        rate("a.nii", [(RISING, 0), (FALLING, fit)])


@pytest.mark.parametrize(("modality", "make"), [("FDG", mni_pet), ("GM", gray_matter)])
def test_disease_does_not_lower_the_score_of_a_map(tmp_path, modality, make):
    healthy, ill = (prepared(tmp_path, make(severity), modality, "MNI") for severity in (0, 1.5))
    assert ill.quality >= healthy.quality - 1 >= 85


@pytest.mark.parametrize(
    ("modality", "make", "cause"),
    [
        ("FDG", lambda: shifted(mni_pet(), (0, 18, 0)), "said to be in MNI space, but is not"),
        ("FDG", lambda: left_half(mni_pet()), "of the brain is in the image"),
        ("FDG", lambda: noise_like(mni_pet()), "no whole brain"),
        ("FDG", lambda: template(3).t1, "--modality T1"),
        ("FDG", lambda: synthetic_head(1, spacing=4), "--modality T1"),
        ("GM", lambda: shifted(gray_matter(), (12, 0, 0)), "12 mm from where it does in MNI space"),
        ("GM", lambda: left_half(gray_matter()), "of the brain is in the image"),
        ("GM", lambda: template(3).t1, "no gray-matter map"),
        ("GM", lambda: template(3).wm, "quality control"),
        ("GM", lambda: noise_like(gray_matter()), "no gray-matter map"),
    ],
)
def test_a_map_that_is_not_what_it_is_said_to_be_fails_with_the_cause(tmp_path, modality, make, cause):
    with pytest.raises(ScanError, match=cause):
        prepared(tmp_path, make(), modality, "MNI")


def test_a_gray_matter_map_stored_from_0_to_255_is_rescaled_with_a_warning(tmp_path):
    plain = prepared(tmp_path, template(3).gm, "GM", "MNI")
    bytewise = prepared(tmp_path, template(3).gm.holding(255 * template(3).gm.data), "GM", "MNI")
    assert bytewise.measures["gm_ml"] == pytest.approx(plain.measures["gm_ml"], rel=0.1)
    assert (len(plain.warnings), len(bytewise.warnings)) == (0, 1)


def test_every_real_pet_scores_70_or_more(real_data):
    files = sorted((real_data / "cdi-fdg-pet/scans").iterdir())
    assert min(prepare_scan(Source(file, "FDG", "MNI"), Compute(1)).quality for file in files) >= 70
