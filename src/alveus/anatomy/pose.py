"""Where the brain is in a head scan and how it lies, whatever the header says."""

import itertools
from dataclasses import dataclass
from functools import cache

import numpy as np

from alveus.anatomy.align import about, align
from alveus.anatomy.mask import brain_odds
from alveus.anatomy.template import BRAIN_CENTRE, template
from alveus.imaging.filters import blur
from alveus.imaging.resample import Grid, coarsen, resample
from alveus.imaging.volume import Volume
from alveus.runtime.compute import Compute

SURE_FIT = 0.45  # no wrong pose fits this well, so the search ends
HEAD_MM = 200  # from the crown to below the cerebellum; the rest is neck
SMALLEST_ML = 400
TEMPLATE_ML = 1887


@dataclass(frozen=True, eq=False)
class Brain:
    odds: Volume  # over 0.5 inside the skull; in the scan's millimetres
    from_mni: np.ndarray  # (4, 4), from MNI millimetres to the scan's
    fit: float  # correlation with the template, away from the brain's edge


def find_brain(head: Volume, compute: Compute) -> Brain:
    """Take the header's word for the orientation first, and try every other if the brain then fits badly."""
    head = coarsen(head, 2)
    best = _settle(head, _glimpse(head, np.eye(3), compute), [np.eye(3)], compute)
    for upright in _quarter_turns()[::8]:
        if best.fit >= SURE_FIT:
            break
        other = _settle(head, _glimpse(head, upright, compute), _quarter_turns(), compute)
        if other.fit > 0 and np.allclose(other.from_mni[:3, :3], best.from_mni[:3, :3], atol=0.05):
            break  # of all poses, the same one won again
        best = max(best, other, key=lambda brain: brain.fit)
    return best


def _glimpse(head: Volume, upright: np.ndarray, compute: Compute) -> Volume:
    """A first mask, from a wide view of the top of all that is bright. `upright` holds the head's axes."""
    rough = coarsen(head, 6)
    bright = np.argwhere(rough.data > 0.7 * rough.data.mean()) @ rough.affine[:3, :3].T + rough.affine[:3, 3]
    if not len(bright):
        return rough
    height = bright @ upright[:, 2]
    centre = bright[height >= np.percentile(height, 99.5) - HEAD_MM].mean(0)
    return brain_odds(head, _box((96, 96, 96), 2.5, centre).moved(about(upright, centre)), compute)


def _settle(head: Volume, odds: Volume, turns: list[np.ndarray], compute: Compute) -> Brain:
    """Align by a first mask from the best of these turns, then mask again as the network likes: upright."""
    standard, around, core = _target()
    inside = np.argwhere(odds.data[::2, ::2, ::2] > 0.5) * 2
    millilitres = 8 * len(inside) * odds.voxel_ml
    if millilitres < SMALLEST_ML:
        return Brain(odds, np.eye(4), -1.0)
    size = max(np.cbrt(millilitres / TEMPLATE_ML), 0.85)  # a part of a brain is not a small brain
    starts = np.array([about(size * rotation, BRAIN_CENTRE) for rotation in turns])
    starts[:, :3, 3] += odds.affine[:3] @ [*inside.mean(0), 1] - BRAIN_CENTRE

    brain = _stripped(coarsen(head, 3.5), odds)
    posed = align(standard, brain, starts, around, rigid=True, blurs_mm=[7])
    first = align(standard, brain, posed.transform, around, blurs_mm=[5])
    shape, spacing = ((96, 128, 128), 2.1) if head.spacing.min() < 2.5 else ((96, 96, 96), 2.6)
    odds = brain_odds(head, _box(shape, spacing, BRAIN_CENTRE - [0, 0, 15]).moved(first.transform), compute)
    brain = _stripped(head, odds)
    final = align(standard, brain, first.transform, around, blurs_mm=[2.5])
    aligned = resample(brain, Grid.of(standard), transform=final.transform)
    judged = core.data & (aligned.data > 0)
    fit = np.corrcoef([blur(image, 2.5).data[judged] for image in (aligned, standard)])[0, 1]
    return Brain(odds, final.transform, float(fit))


@cache
def _target() -> tuple[Volume, Volume, Volume]:
    """The template's brain, the region to align it by, and the region in which to judge the fit."""
    standard = template(3)
    soft = blur(standard.mask, 6)
    return _stripped(standard.t1, standard.mask), soft.holding(soft.data > 0.2), soft.holding(soft.data > 0.9)


def _stripped(head: Volume, odds: Volume) -> Volume:
    """The brain alone, roughly freed of shading."""
    mask = resample(odds, Grid.of(head))
    brain = head.holding(head.data * mask.data)
    # The ratio of these two is a local mean that favours bright voxels, and so ignores the ventricles.
    squares, sums = (blur(coarsen(brain.holding(data), 8), 20) for data in (brain.data**2, brain.data))
    gain = sums.holding(sums.data / (squares.data + 1e-4 * squares.data.max() + 1e-30))
    return brain.holding(brain.data * resample(gain, Grid.of(head)).data)


def _box(shape: tuple[int, int, int], spacing_mm: float, centre: np.ndarray) -> Grid:
    affine = np.diag([spacing_mm, spacing_mm, spacing_mm, 1.0])
    affine[:3, 3] = centre - spacing_mm * (np.array(shape) - 1) / 2
    return Grid(shape, affine)


def _quarter_turns() -> list[np.ndarray]:
    """The 24 ways to lay a box down, in fours that share an up."""
    axes = [sign * axis for axis in np.eye(3)[::-1] for sign in (1, -1)]
    return [
        np.column_stack([np.cross(front, up), front, up])
        for up, front in itertools.product(axes, axes)
        if not up @ front
    ]
