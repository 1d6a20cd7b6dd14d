"""A raw T1 head matched with the template: its brain found, aligned, denoised and warped."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import torch
from nibabel.orientations import inv_ornt_aff, io_orientation
from torch import Tensor

from alveus.anatomy.bias import Bias, fit_bias
from alveus.anatomy.denoise import denoise, noise_level
from alveus.anatomy.pose import Brain, find_brain
from alveus.anatomy.quality import failure
from alveus.anatomy.sharpness import evenly_sharp
from alveus.anatomy.template import template
from alveus.anatomy.tissue import Levels, pure_levels
from alveus.anatomy.warp import can_settle, find_warp, near_hippocampi, settle_hippocampi
from alveus.imaging.boxes import box_holding
from alveus.imaging.fields import sample, transform_points
from alveus.imaging.filters import blur
from alveus.imaging.resample import Grid, coarsen, crop, resample, subdivide
from alveus.imaging.volume import Volume
from alveus.runtime.compute import Compute

FINEST_MM = 1.0  # finer scans are averaged down to this, which bounds time and memory
FIELD_OF_VIEW_MM = (50, 1000)  # along any axis, of a scan that could hold most of a brain
LEAST_FIT = 0.15  # low, as huge ventricles spoil an affine fit; the rating judges the fit after the warp
PURE = 0.85  # the odds from which a place in the template stands for one tissue
DARKEST_SHARE = 0.15  # of the places in the ventricles and cisterns, by their surroundings: pure CSF
SURROUNDINGS_MM = 2.5  # their sigma
COARSE_MM = (1.2, 2.0)  # the voxels from which that starts to count, and counts alone
NO_T1 = (
    "it shows no whole brain with the contrast of a T1-weighted MRI. It may be a T2, a PET (for which give "
    "--modality FDG), a part of a head or no head at all"
)


@dataclass(frozen=True, eq=False)
class Registered:
    head: Volume  # in RAS order, as scanned
    found: Brain
    mask: Volume  # 0 or 1, on the part of the head's grid that holds the brain
    brain: Volume  # on the same grid; evenly sharp, denoised and bias-corrected
    warp: Volume
    seen: "Survey"
    pure_csf: float  # steadier than `seen.levels.csf` under a change of pose, but less so under atrophy
    toned: Volume | None  # around the hippocampi, if the warp was settled there
    noise: float  # its standard deviation as scanned, over white matter's intensity


@dataclass(frozen=True, eq=False)
class Survey:
    """What a scan holds at the template's landmarks, as far as it has a signal there."""

    points: Tensor  # (3, N) in MNI millimetres, where the scan's anatomy lies after the affine alignment
    priors: Tensor  # (3, N): the template's CSF, gray and white matter
    values: Tensor  # (N,), bias-corrected
    bias: Bias
    levels: Levels
    coverage: float  # the share of the landmarks that have a signal


def standardise(scan: Volume) -> Volume:
    """In RAS order, no finer than 1 mm, and from 0 to about 1, so that storage cannot change the result."""
    if scan.spacing.min() < 0.85 * FINEST_MM:
        scan = coarsen(scan, FINEST_MM)
    order = io_orientation(scan.affine)
    shape = tuple(scan.data.shape[axis] for axis in np.argsort(order[:, 0]))
    head = resample(scan, Grid(shape, scan.affine @ inv_ornt_aff(order, scan.data.shape)))
    air, bright = np.percentile(head.data[::2, ::2, ::2], [10, 99.5]).tolist()
    air = min(air, 0)  # below zero in a scan that was scaled to a mean of zero
    return head.holding(((head.data - air) / (bright - air + 1e-30)).clip(0, 10))


def register(name: str, head: Volume, compute: Compute) -> Registered:
    """Match a standardised head with the template, or raise ScanError if it is no T1 of a brain."""
    extent = head.spacing * head.data.shape
    if extent.min() < FIELD_OF_VIEW_MM[0] or extent.max() > FIELD_OF_VIEW_MM[1]:
        size = " x ".join(f"{side:.3g}" for side in extent)
        raise failure(name, f"its header says that it spans {size} mm, which is no head's size")
    found, device = find_brain(head, compute), compute.anatomy_device()
    if not found.fit > LEAST_FIT:
        raise failure(name, NO_T1)
    inside = 2 * np.argwhere(found.odds.data[::2, ::2, ::2] > 0.5).T
    edges = found.odds.affine[:3, :3] @ inside + found.odds.affine[:3, 3:]
    brain = crop(head, box_holding(Grid.of(head), edges, 6))
    mask = brain.holding((resample(found.odds, Grid.of(brain)).data > 0.5).astype(np.float32))

    seen = survey(name, brain, found.from_mni)
    white = seen.points[:, (seen.values > 0.92) & (seen.priors[2] > 0.6)]
    shading = seen.bias.on(Grid.of(brain))
    in_white = transform_points(np.linalg.inv(brain.affine) @ found.from_mni, white)
    spread = noise_level(torch.from_numpy(brain.data), in_white)
    noise = spread / float(seen.bias.at(white).median())
    if (noisy := evenly_sharp(brain, shading, mask)) is not brain:
        seen = survey(name, noisy, found.from_mni)
        spread = noise_level(torch.from_numpy(noisy.data), in_white)
    brain = noisy.holding(denoise(torch.from_numpy(noisy.data).to(device), spread).cpu().numpy())
    corrected = brain.holding(brain.data / shading * mask.data)
    warp = find_warp(corrected, seen.levels, found.from_mni, device)

    seen = survey(name, brain, found.from_mni, warp)
    pure_csf, toned = _pure_csf(brain, found.from_mni, warp, seen), None
    shading = seen.bias.on(Grid.of(brain))
    if can_settle(warp):
        corrected = noisy.holding(noisy.data / shading)
        toned = near_hippocampi(corrected, mask, replace(seen.levels, csf=pure_csf), found.from_mni)
        warp = settle_hippocampi(warp, toned, found.from_mni, device)
    return Registered(
        head, found, mask, brain.holding(brain.data / shading), warp, seen, pure_csf, toned, noise
    )


def survey(name: str, brain: Volume, from_mni: np.ndarray, warp: Volume | None = None) -> Survey:
    """Fit the shading and the tissues' intensities, by priors that a warp, if there is one yet, carries."""
    points, priors = _landmarks()
    points, values, seen = _look(brain, from_mni, warp, points)
    priors = priors[:, seen]
    deep, fluid, _ = _look(brain, from_mni, warp, _deep_fluid())
    if min(len(fluid), int((priors > PURE).sum(1).min())) < 10:
        raise failure(name, NO_T1)
    bias = fit_bias(values, points, priors, from_mni)
    values /= bias.at(points)
    fluid /= bias.at(deep)
    levels = pure_levels(fluid, values[priors[1] > PURE], values[priors[2] > PURE])
    if not 0 < levels.csf < levels.gm < levels.wm:
        raise failure(name, NO_T1)
    return Survey(points, priors, values, bias, levels, float(seen.float().mean()))


def _pure_csf(brain: Volume, from_mni: np.ndarray, warp: Volume, seen: Survey) -> float:
    """Few of a coarse scan's voxels are pure CSF: those in the darkest parts of ventricles and cisterns."""
    if brain.spacing.mean() <= COARSE_MM[0]:
        return seen.levels.csf
    points, _, _ = _look(brain, from_mni, warp, _deep_fluid())
    part = crop(brain, box_holding(Grid.of(brain), transform_points(from_mni, points).numpy(), 10))
    values, around = (
        sample(torch.from_numpy(each.data), transform_points(np.linalg.inv(each.affine) @ from_mni, points))
        / seen.bias.at(points)
        for each in (subdivide(part, 1), blur(part, SURROUNDINGS_MM))
    )
    darkest = values[around <= around.quantile(DARKEST_SHARE)].mean()
    darkest = darkest.clamp(0.01 * seen.levels.gm, 0.9 * seen.levels.gm)
    return float(np.interp(brain.spacing.mean(), COARSE_MM, [seen.levels.csf, float(darkest)]))


def _look(brain: Volume, from_mni: np.ndarray, warp: Volume | None, points: Tensor) -> tuple[Tensor, ...]:
    """Of the template's points (3, N) that have a signal: their warped places, their values, and which."""
    if warp is not None:
        nodes = transform_points(np.linalg.inv(warp.affine), points)
        points = points + sample(torch.from_numpy(warp.data), nodes)
    indices = transform_points(np.linalg.inv(brain.affine) @ from_mni, points)
    values = sample(torch.from_numpy(brain.data), indices, nearest=True, outside="zeros")
    seen = values > 0
    return points[:, seen], values[seen], seen


@cache
def _landmarks() -> tuple[Tensor, Tensor]:
    """Points (3, N) throughout the template's brain, and their odds (3, N) of CSF, gray and white matter."""
    standard, some = template(), (slice(None, None, 3),) * 3
    inside = standard.mask.data[some] > 0.9
    priors = np.stack([tissue.data[some][inside] for tissue in (standard.csf, standard.gm, standard.wm)])
    points = transform_points(standard.mask.affine, torch.tensor(3.0 * np.argwhere(inside).T).float())
    return points, torch.from_numpy(priors)


@cache
def _deep_fluid() -> Tensor:
    """Points (3, N) in the ventricles and cisterns. The landmarks hold too few to give CSF a steady level."""
    standard = template()
    inside = (standard.csf.data > PURE) & (blur(standard.mask, 4.5).data > 0.95)
    return transform_points(standard.mask.affine, torch.tensor(np.argwhere(inside).T).float())
