"""A raw T1 head, step by step: its match with the template, its tissue, its regions and its rating."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple, replace

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from alveus.anatomy.align import pose_warnings
from alveus.anatomy.atlas import default_atlas, gray_odds
from alveus.anatomy.deformation import invert, modulate, push
from alveus.anatomy.hippocampi import hippocampus_volumes
from alveus.anatomy.prepare import Source
from alveus.anatomy.prepared import TISSUES, entry_of
from alveus.anatomy.quality_t1 import Findings, rate_t1
from alveus.anatomy.regions import region_volumes
from alveus.anatomy.registration import Registered, Survey, register, standardise
from alveus.anatomy.skull import beyond_mask_ml
from alveus.anatomy.template import mni_grid
from alveus.anatomy.tissue import TEMPLATE_LEVELS, Levels, tissue_shares
from alveus.anatomy.ventricles import ventricle_volumes
from alveus.imaging.boxes import box_holding, corners
from alveus.imaging.fields import regrid
from alveus.imaging.read import read_volume
from alveus.imaging.resample import Grid, crop
from alveus.imaging.volume import Volume
from alveus.runtime.cache import Entry
from alveus.runtime.compute import Compute, torch_threads
from alveus.runtime.memory import reusing_memory

HEAD_MARGIN_MM = 12  # kept around the template's box
STRIPPED = "Its skull has been removed, so icv_ml and csf_ml hold only what the stripping left."
NO_BONE = "No bone darker than CSF was found, so icv_ml and csf_ml end at the brain's mask and are too small."


@contextmanager
def _one_thread() -> Iterator[None]:
    """The work is thousands of small steps, in NumPy and torch by turns, whose idle threads spin.

    On a busy machine that costs many times the work itself. One thread also makes `--jobs` change no digit.
    """
    with torch_threads(1), threadpool_limits(1, user_api="blas"):
        yield


@_one_thread()
@reusing_memory()
def prepare_t1(source: Source, compute: Compute) -> Entry:
    name, scan = source.file.name, read_volume(source.file, "T1")
    native_grid, warnings = Grid.of(scan), scan.warnings
    scan = standardise(scan)  # lets a large original go
    return measure(name, register(name, scan, compute), native_grid, warnings)


def measure(name: str, matched: Registered, native_grid: Grid, warnings: tuple[str, ...]) -> Entry:
    from_mni, warp, seen = matched.found.from_mni, matched.warp, matched.seen
    rating = rate_t1(name, _findings(matched, seen))
    unwarp = invert(warp)
    levels = replace(seen.levels, csf=matched.pure_csf)
    tissues = _tissues(matched, levels, unwarp)
    modulated = dict(zip(TISSUES, modulate(list(tissues.values()), warp, from_mni), strict=True))
    totals = {f"{kind}_ml": float(share.data.sum()) * share.voxel_ml for kind, share in tissues.items()}

    box = box_holding(Grid.of(matched.head), corners(mni_grid().moved(from_mni)), HEAD_MARGIN_MM)
    head = crop(matched.head, box)
    head = head.holding((head.data / seen.bias.on(Grid.of(head))).clip(0, 100))
    # All within the skull that is not brain is CSF, also where the mask stops short of the bone.
    gap = beyond_mask_ml(head, matched.mask, seen.levels)
    totals["csf_ml"] += gap or 0
    known = ventricle_volumes(matched.brain, levels, warp, from_mni)
    known |= hippocampus_volumes(matched.toned, warp, from_mni) if matched.toned else {}
    regions = region_volumes(modulated, default_atlas(), known)
    halved = {"image": head, "map": modulated["gm"], "warp": warp, "unwarp": unwarp}
    return entry_of(
        {
            part: volume.holding(torch.from_numpy(volume.data).half().numpy())
            for part, volume in halved.items()
        }
        | {"gm": tissues["gm"], "wm": tissues["wm"], "mask": matched.mask},
        modality="T1",
        native_grid=native_grid,
        quality=rating.score,
        from_mni=from_mni,
        warnings=[*warnings, *pose_warnings(from_mni), *_skull_warnings(matched, gap), *rating.warnings],
        measures={"icv_ml": sum(totals.values()), **totals, **regions},
        grades=rating.grades,
    )


def _tissues(matched: Registered, levels: Levels, unwarp: Volume) -> dict[str, Volume]:
    mask, grid = matched.mask, Grid.of(matched.mask)
    image = torch.from_numpy(matched.brain.data)
    odds = push(gray_odds(), unwarp, matched.found.from_mni, grid.spanned(1.6))
    shares = tissue_shares(image, levels, regrid(torch.from_numpy(odds.data), odds.affine, grid))
    gm, wm = (share.numpy() * mask.data for share in shares)
    return {"gm": mask.holding(gm), "wm": mask.holding(wm), "csf": mask.holding(mask.data - gm - wm)}


def _skull_warnings(matched: Registered, gap: float | None) -> tuple[str, ...]:
    head, mask = (volume.data[::2, ::2, ::2] for volume in (matched.head, matched.mask))
    if np.count_nonzero(head > 0.1) < 1.15 * np.count_nonzero(mask):
        return (STRIPPED,)
    return (NO_BONE,) if gap is None else ()


def _findings(matched: Registered, seen: Survey) -> Findings:
    levels = seen.levels
    expected = seen.priors.new_tensor(astuple(TEMPLATE_LEVELS)) @ seen.priors
    return Findings(
        matched.head,
        matched.found.from_mni,
        noise=matched.noise,
        contrast=1 - levels.gm / levels.wm,
        bias=float(seen.bias.at(seen.points).log().std()),
        fit=float(np.corrcoef(seen.values.numpy(), expected.numpy())[0, 1]),
        coverage=seen.coverage,
    )
