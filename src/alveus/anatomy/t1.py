"""A raw T1 head, step by step: brain, alignment, shading, noise, warp, tissue and regions."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from nibabel.orientations import inv_ornt_aff, io_orientation
from torch import Tensor

from alveus.anatomy.atlas import default_atlas, gray_odds
from alveus.anatomy.bias import fit_bias
from alveus.anatomy.deformation import invert, modulate, push
from alveus.anatomy.denoise import denoise, noise_level
from alveus.anatomy.pose import Brain, find_brain
from alveus.anatomy.prepare import Source
from alveus.anatomy.prepared import TISSUES, entry_of
from alveus.anatomy.quality import failure
from alveus.anatomy.quality_t1 import Findings, rate_t1
from alveus.anatomy.regions import region_volumes
from alveus.anatomy.template import BOX_MM, template
from alveus.anatomy.tissue import pure_levels, tissue_shares
from alveus.anatomy.warp import find_warp
from alveus.imaging.fields import regrid, sample, transform_points
from alveus.imaging.read import read_volume
from alveus.imaging.resample import Grid, coarsen, crop, resample
from alveus.imaging.volume import Volume
from alveus.runtime.cache import Entry
from alveus.runtime.compute import Compute

FINEST_MM = 1.0  # finer scans are averaged down to this, which bounds time and memory
LEAST_FIT = 0.3
TURNED = "The head does not lie as the file says, so left and right are unverified."


@dataclass(frozen=True, eq=False)
class Registered:
    """A head that has been matched with the template."""

    head: Volume  # in RAS order, as scanned
    found: Brain
    mask: Volume  # on the part of the head's grid that holds the brain
    brain: Volume  # likewise; denoised, but as shaded as the head
    warp: Volume
    noise: float  # its standard deviation, over white matter's intensity


def prepare_t1(source: Source, compute: Compute) -> Entry:
    name, scan = source.file.name, read_volume(source.file, "T1")
    native_grid, warnings = Grid.of(scan), list(scan.warnings)
    scan = standardise(scan)
    matched = register(name, scan, compute)
    return measure(name, matched, native_grid, warnings)


def measure(name: str, matched: Registered, native_grid: Grid, warnings: list[str]) -> Entry:
    from_mni, mask, warp = matched.found.from_mni, matched.mask, matched.warp
    points, priors = _landmarks()
    points = points + sample(
        torch.from_numpy(warp.data), transform_points(np.linalg.inv(warp.affine), points)
    )
    values, seen = _look(matched.brain, from_mni, points)
    bias = fit_bias(values[seen], points[:, seen], priors[:, seen], from_mni)
    levels = pure_levels((values / bias.at(points))[seen], priors[:, seen])
    unwarp = invert(warp)
    image = torch.from_numpy(matched.brain.data / bias.on(Grid.of(mask)))
    allowed = push(gray_odds(), unwarp, from_mni, Grid.of(mask).spanned(2))

    allowed = (
        regrid(torch.from_numpy(allowed.data), allowed.affine, Grid.of(mask)).sub_(0.05).mul_(5).clamp_(0, 1)
    )
    gm, wm = (mask.holding(share.numpy() * mask.data) for share in tissue_shares(image, levels, allowed))
    tissues = [gm, wm, mask.holding(mask.data - gm.data - wm.data)]
    modulated = dict(zip(TISSUES, modulate(tissues, warp, from_mni), strict=True))
    totals = {
        f"{name}_ml": float(share.data.sum()) * share.voxel_ml
        for name, share in zip(TISSUES, tissues, strict=True)
    }
    head = crop(matched.head, _box_around(Grid.of(matched.head), from_mni, np.add(BOX_MM, [[-12], [12]])))
    shading = bias.at(points)
    rating = rate_t1(
        name,
        Findings(
            matched.head,
            from_mni,
            noise=matched.noise,
            contrast=1 - levels.gm / levels.wm,
            bias=float(shading.log().std()),
            fit=float(
                torch.stack([values / shading, priors.new_tensor([0.35, 0.74, 1]) @ priors])[
                    :, seen
                ].corrcoef()[0, 1]
            ),
            coverage=float(seen.float().mean()),
        ),
    )
    return entry_of(
        {
            "image": head.holding((head.data / bias.on(Grid.of(head))).clip(0, 100).astype(np.float16)),
            "map": modulated["gm"].holding(modulated["gm"].data.astype(np.float16)),
            **{"gm": gm, "wm": wm, "mask": mask, "warp": warp, "unwarp": unwarp},
        },
        modality="T1",
        native_grid=native_grid,
        quality=rating.score,
        from_mni=from_mni,
        warnings=[*warnings, *[TURNED] * (matched.found.degrees_turned > 60), *rating.warnings],
        measures={"icv_ml": sum(totals.values()), **totals, **region_volumes(modulated, default_atlas())},
        grades=rating.grades,
        levels=levels,
    )


def standardise(scan: Volume) -> Volume:
    """In RAS order, no finer than 1 mm, and from 0 to about 1, so that storage cannot change the result."""
    if scan.spacing.min() < 0.85 * FINEST_MM:
        scan = coarsen(scan, FINEST_MM)
    order = io_orientation(scan.affine)
    shape = tuple(scan.data.shape[axis] for axis in np.argsort(order[:, 0]))
    head = resample(scan, Grid(shape, scan.affine @ inv_ornt_aff(order, scan.data.shape)))
    air, bright = np.percentile(head.data[::2, ::2, ::2], [10, 99.5])
    air = min(air, 0)  # as in a scan that was scaled to a mean of zero
    return head.holding(
        ((head.data - air) / (bright - air + 1e-30)).clip(0, 10).astype(np.float32, copy=False)
    )


def register(name: str, head: Volume, compute: Compute) -> Registered:
    found = find_brain(head, compute)
    if found.fit < LEAST_FIT:
        raise failure(name, "it shows no brain with the contrast of a T1-weighted MRI")
    inside = np.argwhere(found.odds.data[::2, ::2, ::2] > 0.5) * 2
    brain = crop(head, _box_holding(Grid.of(head), found.odds.affine, inside.T, 6))
    mask = resample(found.odds, Grid.of(brain))
    mask = mask.holding((mask.data > 0.5).astype(np.float32))

    points, priors = _landmarks()
    values, seen = _look(brain, found.from_mni, points)
    bias = fit_bias(values[seen], points[:, seen], priors[:, seen], found.from_mni)
    shading = bias.on(Grid.of(brain))
    image = torch.from_numpy(brain.data)
    white = (values / bias.at(points) > 0.92) & (priors[2] > 0.6) & seen
    noise = noise_level(
        image, transform_points(np.linalg.inv(brain.affine) @ found.from_mni, points[:, white])
    )
    brain = brain.holding(denoise(image.to(compute.torch_device()), noise).cpu().numpy())
    warp = find_warp(
        brain.holding(np.minimum(brain.data / shading, 1.1) * mask.data),
        found.from_mni,
        compute.torch_device(),
    )
    return Registered(head, found, mask, brain, warp, noise / float(values[white].median()))


@cache
def _landmarks() -> tuple[Tensor, Tensor]:
    """Points (3, N) throughout the template's brain, and their odds (3, N) of CSF, gray and white matter."""
    standard, every_third = template(), (slice(None, None, 3),) * 3
    inside = standard.mask.data[every_third] > 0.9
    priors = np.stack(
        [tissue.data[every_third][inside] for tissue in (standard.csf, standard.gm, standard.wm)]
    )
    points = transform_points(standard.mask.affine, torch.tensor(3.0 * np.argwhere(inside).T).float())
    return points, torch.from_numpy(priors)


def _look(image: Volume, from_mni: np.ndarray, points: Tensor) -> tuple[Tensor, Tensor]:
    """The nearest voxel's value at points in MNI millimetres, and whether the scan has a signal there."""
    indices = transform_points(np.linalg.inv(image.affine) @ from_mni, points)
    values = sample(torch.from_numpy(image.data), indices, nearest=True, outside="zeros")
    return values, values > 0


def _box_around(grid: Grid, from_mni: np.ndarray, ends: np.ndarray) -> list[slice]:
    return _box_holding(grid, from_mni, np.reshape(np.meshgrid(*ends.T), (3, -1)), 0)


def _box_holding(grid: Grid, affine: np.ndarray, points: np.ndarray, margin_mm: float) -> list[slice]:
    """The part of the grid that holds the points (3, N), which `affine` places."""
    to_index = np.linalg.inv(grid.affine) @ affine
    indices = to_index[:3, :3] @ points + to_index[:3, 3:]
    margin = margin_mm / grid.spacing
    ends = np.clip([indices.min(1) - margin, indices.max(1) + margin + 2], 0, grid.shape).astype(int)
    return [slice(start, stop) for start, stop in ends.T]
