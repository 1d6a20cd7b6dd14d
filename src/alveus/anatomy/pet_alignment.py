"""A raw PET brought into line: its frames with each other, then their mean with a T1 or the template."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from alveus.anatomy.align import Alignment, about, align, turn
from alveus.anatomy.template import BRAIN_CENTRE, template
from alveus.anatomy.uptake import expected_uptake, likeness, surrounding
from alveus.imaging.filters import blur
from alveus.imaging.resample import Grid, coarsen, resample
from alveus.imaging.volume import Volume

USUAL_SIZE = 0.92  # of a head, over the template
BRAIN_ML = 1400
NODS = np.radians([-25, 25])  # heads differ most in how far they tip
SAME_SCENE = 0.7  # a frame that correlates less with the first shows something else


def average_frames(frames: Sequence[Volume]) -> Volume:
    """The frames' mean, each moved rigidly onto the first. Those before the tracer's arrival are left out."""
    totals = np.array([frame.data.clip(0).sum() for frame in frames])
    first, *later = (frame for frame, total in zip(frames, totals, strict=True) if total >= totals.max() / 2)
    region = surrounding(_brightest_body(first))
    total, counts, used = first.data.copy(), np.ones_like(first.data), 1
    for frame in later:
        fit = align(first, frame, np.eye(4), region, rigid=True, blurs_mm=(6, 3))
        if fit.correlation > SAME_SCENE:
            total += resample(frame, Grid.of(first), transform=fit.transform).data
            counts += resample(
                frame.holding(np.ones_like(total)), Grid.of(first), transform=fit.transform
            ).data
            used += 1
    doubt = f"Only {used} of its {len(frames)} frames were averaged: the others are faint or do not match."
    return replace(first, data=total / counts, warnings=first.warnings + (doubt,) * (used < len(frames)))


def align_with_template(pet: Volume) -> Alignment:
    """The affine transform from MNI millimetres to the scan's, whichever way the header says the head lies.

    A brain that faces backwards fits nearly as well as one that faces forwards, so 12 turns are tried.
    """
    brain = template(3.0)
    expected, region = expected_uptake(brain.gm, brain.wm), surrounding(brain.mask)
    turns = [turn((nod, 0, 0))[:3, :3] for nod in NODS] + list(Rotation.create_group("T").as_matrix())
    starts = np.array([about(USUAL_SIZE * rotation, BRAIN_CENTRE) for rotation in turns])
    starts[:, :3, 3] += _centre(_brightest_body(pet)) - BRAIN_CENTRE
    rigid = align(expected, pet, starts, region, rigid=True, blurs_mm=(8,)).transform
    rough = align(expected, pet, rigid, region, blurs_mm=(5,)).transform
    return align(_expected(pet, rough, brain.gm, brain.wm), pet, rough, region, blurs_mm=(3,))


def align_with_t1(
    pet: Volume, from_mni: np.ndarray, gm: Volume, wm: Volume, t1_from_mni: np.ndarray
) -> Alignment:
    """The rigid transform from the millimetres of a T1, with this gray and white matter, to the PET's.

    The two contrasts have little in common, so the PET is matched with the uptake that the T1's tissue
    predicts. The search starts from how each lies against the template, so their headers need not agree.
    """
    rough = from_mni @ np.linalg.inv(t1_from_mni)
    left, _, right = np.linalg.svd(rough[:3, :3])
    centre = (t1_from_mni @ [*BRAIN_CENTRE, 1])[:3]
    start = rough @ about(np.linalg.inv(rough[:3, :3]) @ left @ right, centre)  # the nearest without stretch
    gm, wm = coarsen(gm, 2), coarsen(wm, 2)
    region = surrounding(gm.holding(gm.data + wm.data))
    return align(_expected(pet, from_mni, gm, wm), pet, start, region, rigid=True, blurs_mm=(5, 2.5))


def _expected(pet: Volume, from_mni: np.ndarray, gm: Volume, wm: Volume) -> Volume:
    """The uptake of this tissue at this scan's contrast, since another contrast would bias the size."""
    return expected_uptake(gm, wm, float(np.clip(likeness(pet, from_mni).white_share, 0.2, 0.7)))


def _brightest_body(pet: Volume) -> Volume:
    """Of the bright patches, the one nearest a brain in size: a scan may also hold a heart and a bladder."""
    smooth = blur(coarsen(pet, 4), 8)
    brightest = np.sort(smooth.data, axis=None)[::-1]
    level = brightest[min(int(0.4 * BRAIN_ML / smooth.voxel_ml), brightest.size // 4)]  # past any hot spot
    patches, count = ndimage.label(smooth.data > level / 2)
    sizes = np.bincount(patches.ravel(), minlength=2)[1:] * smooth.voxel_ml
    chosen = 1 + np.abs(np.log(np.maximum(sizes, 1) / BRAIN_ML)).argmin()
    return smooth.holding((patches == chosen if count else patches == 0).astype(np.float32))


def _centre(body: Volume) -> np.ndarray:
    return (body.affine @ [*ndimage.center_of_mass(body.data), 1])[:3]
