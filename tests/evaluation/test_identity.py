import io

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from alveus.anatomy.synthetic import synthetic_gray_matter, synthetic_pet
from alveus.anatomy.template import mni_grid
from alveus.evaluation import neighbours
from alveus.evaluation.fingerprints import VOLUME_MM, picture_fingerprints, volume_fingerprints
from alveus.evaluation.identity import components, near_pairs
from alveus.evaluation.stacks import find_stacks
from alveus.imaging.read import read_picture
from alveus.imaging.resample import resample
from tests.slices import stack_of_slices


def pairs_of(images, fingerprint=picture_fingerprints):
    found = [fingerprint(image) for image in images]
    return near_pairs({name: np.stack([one[name] for one in found]) for name in found[0]})


def groups(images, fingerprint=picture_fingerprints):
    pairs = pairs_of(images, fingerprint)
    return components(len(images), pairs[pairs["same"]]).tolist()


def as_jpeg(image):
    image.save(stream := io.BytesIO(), "jpeg", quality=40)
    return Image.open(stream)


ALTERATIONS = {
    "mirrored": lambda image: image.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
    "upside down": lambda image: image.transpose(Image.Transpose.FLIP_TOP_BOTTOM),
    "half a turn": lambda image: image.rotate(180),
    "a quarter turn": lambda image: image.rotate(90),
    "tilted and moved": lambda image: image.rotate(9, Image.Resampling.BICUBIC, translate=(4, -2)),
    "cropped": lambda image: image.crop((8, 3, 58, 62)),
    "stretched": lambda image: image.resize((300, 200)),
    "darker": lambda image: image.point(lambda value: 200 * (value / 255) ** 1.4),
    "compressed": as_jpeg,
}


@pytest.mark.parametrize("alteration", ALTERATIONS)
def test_an_altered_copy_joins_its_original_and_no_other(alteration):
    images = [stack_of_slices(person, 1)[0] for person in range(8)]
    copy = ALTERATIONS[alteration](Image.fromarray((255 * images[3]).astype(np.uint8)))
    assert groups([*images, np.asarray(copy, np.float32) / 255]) == [*range(8), 3]


@pytest.mark.parametrize("people", [1, 2, 3, 6])
def test_strangers_stay_apart_in_the_smallest_cohorts(people):
    images = [stack_of_slices(person, 1)[0] for person in range(people)] + [np.zeros((9, 9), np.float32)] * 2
    assert groups(images) == list(range(people + 2))


def test_one_picture_in_more_noisy_copies_than_there_are_strangers_is_one_person():
    images = [stack_of_slices(person, 1)[0] for person in range(15)]
    noise = np.random.default_rng(0).normal(0, 0.01, (20, 64, 64)).astype(np.float32)
    assert groups([*images, *(images[0] + noise)]) == [*range(15), *[0] * 20]


@pytest.mark.parametrize(
    "make", [synthetic_gray_matter, lambda *given, **more: synthetic_pet(*given, space="MNI", **more)]
)
def test_a_repeat_scan_joins_its_person_and_a_shared_disease_joins_nobody(make):
    people = [*range(7), 1]
    scans = [make(seed, severity=1, spacing=4, scan=number) for number, seed in enumerate(people)]
    assert groups([resample(scan, mni_grid(VOLUME_MM)) for scan in scans], volume_fingerprints) == people


@pytest.mark.parametrize(
    ("levels", "doubt"),
    [(range(8), ""), ([0, 1, 2, 3, 7, 8, 9, 10], "gaps"), ([0, 7], "belong to no stack")],
)
def test_stacks_are_rebuilt_or_else_doubted(levels, doubt):
    images = np.concatenate([stack_of_slices(person, 12)[list(levels)] for person in range(12)])
    pairs = pairs_of(images)
    stacks = find_stacks(pairs, pairs[pairs["same"]], np.ones(len(images), bool))
    assert doubt in stacks.doubt and bool(doubt) == bool(stacks.doubt)
    if not doubt:
        assert (components(len(images), pairs[pairs["same"]], stacks.links) == np.arange(96) // 8).all()


def test_the_search_in_tiles_finds_what_trying_every_flip_of_every_pair_does(monkeypatch):
    monkeypatch.setattr(neighbours, "TILE_ROWS", 16)
    fingerprints = np.random.default_rng(0).integers(-50, 50, (50, 4, 30)).astype(np.int8)
    unit = fingerprints / np.linalg.norm(fingerprints.astype(float), axis=(1, 2), keepdims=True)
    signs = np.array([[1, across, down, across * down] for across in (1, -1) for down in (1, -1)])
    expected = 1 - np.einsum("fp,apv,bpv->fab", signs, unit, unit).max(axis=0) + 9 * np.eye(50)
    found = neighbours.nearest_pairs(fingerprints, 0.1).sort_values(["one", "distance"])
    assert (found["other"] == np.argsort(expected)[:, :16].ravel()).all()
    np.testing.assert_allclose(found["distance"], np.sort(expected)[:, :16].ravel(), atol=1e-5)


def test_real_slices_fall_into_their_people(real_data):
    table = pd.read_csv(real_data / "kaggle-slices/cohort.tsv", sep="\t")
    table = table[table["slice"] <= 8][:240].sample(frac=1, random_state=0)
    found = groups([read_picture(real_data / "kaggle-slices" / path) for path in table["path"]])
    assert found == pd.factorize(table["subject"])[0].tolist()
