"""An FDG-PET, raw or in MNI space, as standardised uptake value ratios (SUVR)."""

from dataclasses import dataclass, field
from functools import cache

import numpy as np

from alveus.anatomy.atlas import Atlas, default_atlas
from alveus.anatomy.prepare import Source, prepare_scan
from alveus.anatomy.prepared import Prepared, entry_of
from alveus.anatomy.quality import NO_UPTAKE, OFFSET, PAIR_FIT, Rating, failure, rate_pet
from alveus.anatomy.regions import region_means
from alveus.anatomy.template import mni_grid, template
from alveus.anatomy.uptake import likeness
from alveus.imaging.boxes import box_holding, corners
from alveus.imaging.read import read_frames
from alveus.imaging.resample import Grid, coarsen, crop
from alveus.imaging.volume import Volume
from alveus.runtime.cache import Entry
from alveus.runtime.compute import Compute
from alveus.runtime.errors import ScanError

IN_ATLAS = {"pons": "pons", "cerebellum": "cerebellum_cortex"}  # the reference regions, but for the brain
LEAST_SEEN = 0.8  # of the reference region
FINEST_MM = 1.5  # no PET resolves more
HEAD_SIZES = (0.7, 1.2)  # along any axis, over the template
BORROWED = ("warp", "unwarp")  # from a T1, in MNI millimetres
CARRIED = ("gm", "wm", "mask")  # from a T1, in its own millimetres


@dataclass(frozen=True, eq=False)
class Placed:
    """How a PET lies against the template."""

    from_mni: np.ndarray  # (4, 4), from MNI millimetres to the scan's
    rating: Rating
    anatomy: dict[str, Volume] = field(default_factory=dict)  # its T1's warp and tissue
    warnings: tuple[str, ...] = ()


def prepare_pet(source: Source, compute: Compute) -> Entry:
    name, frames = source.file.name, read_frames(source.file, "FDG")
    grid, frames = Grid.of(frames[0]), [coarsen(frame, FINEST_MM) for frame in frames]
    pet = frames[0]
    if len(frames) > 1:
        from alveus.anatomy.pet_alignment import average_frames

        pet = average_frames(frames)
    placed = _as_declared(name, pet) if source.space == "MNI" else _by_template(name, pet)
    if source.t1 and source.space != "MNI":
        placed = _by_t1(name, pet, placed, prepare_scan(Source(source.t1), compute))
    pet = crop(pet, box_holding(Grid.of(pet), corners(mni_grid().moved(placed.from_mni)), margin_mm=25))

    def entry(image: Volume, measures: dict[str, float]) -> Entry:
        return entry_of(
            {"image": image, **placed.anatomy},
            modality="FDG",
            native_grid=grid,
            quality=placed.rating.score,
            from_mni=placed.from_mni,
            warnings=[*pet.warnings, *placed.warnings, *placed.rating.warnings],
            measures=measures,
            grades=placed.rating.grades,
            reference=source.reference,
        )

    uptake, weights = _in_mni(Prepared(entry(pet, {})))
    level = _reference_uptake(name, source.reference, uptake, weights)
    measures = {name: mean / level for name, mean in _regional(uptake, weights, default_atlas()).items()}
    return entry(pet.holding(pet.data / level), measures)


def regional_suvr(pet: Prepared, atlas: Atlas) -> dict[str, float]:
    """`<region>_suvr` for each region that is in view."""
    return _regional(*_in_mni(pet), atlas)


def _in_mni(pet: Prepared) -> tuple[Volume, Volume]:
    """The PET, and each voxel's weight in a region's mean: its share of brain tissue, if it is in view."""
    grid = mni_grid()
    if pet.has_anatomy:
        gm, wm = pet.volume("gm"), pet.volume("wm")
        tissue = pet.through_warp(gm.holding(gm.data + wm.data), grid).data
    else:
        tissue = _template_tissue()
    uptake = pet.in_mni("map", grid)
    return uptake, uptake.holding(tissue * (uptake.data != 0))


@cache
def _template_tissue() -> np.ndarray:
    return np.asarray(template().gm.data + template().wm.data)


def _regional(suvr: Volume, weights: Volume, atlas: Atlas) -> dict[str, float]:
    return {f"{region}_suvr": mean for region, mean in region_means(suvr, atlas, weights).items()}


def _reference_uptake(name: str, reference: str, uptake: Volume, weights: Volume) -> float:
    values, shares = (each.data.take(_voxels_of(reference)) for each in (uptake, weights))
    if np.mean(values > 0) < LEAST_SEEN:
        raise ScanError(
            f"{name}: too little of its {reference} is in the image to scale it by. Try --reference brain."
        )
    return float(np.average(values, weights=shares))


@cache
def _voxels_of(reference: str) -> np.ndarray:
    region = template().mask if reference == "brain" else default_atlas().where(IN_ATLAS[reference])
    return np.flatnonzero(region.data > 0.5)


def _as_declared(name: str, pet: Volume) -> Placed:
    found = likeness(pet)
    try:
        return Placed(np.eye(4), rate_pet(name, found, pet.spacing, (OFFSET, found.offset)))
    except ScanError:
        _by_template(name, pet)  # if it fails even so, that is the cause to give
        raise ScanError(f"{name} is said to be in MNI space, but is not. Give --space native.") from None


def _by_template(name: str, pet: Volume) -> Placed:
    from alveus.anatomy.align import pose_warnings
    from alveus.anatomy.pet_alignment import align_with_template

    from_mni = align_with_template(pet).transform
    sizes = np.linalg.svdvals(from_mni[:3, :3])
    if sizes.min() < HEAD_SIZES[0] or sizes.max() > HEAD_SIZES[1] or np.linalg.det(from_mni) <= 0:
        raise failure(name, NO_UPTAKE)
    return Placed(
        from_mni, rate_pet(name, likeness(pet, from_mni), pet.spacing), warnings=pose_warnings(from_mni)
    )


def _by_t1(name: str, pet: Volume, alone: Placed, t1: Prepared) -> Placed:
    from alveus.anatomy.pet_alignment import align_with_t1

    fit = align_with_t1(pet, alone.from_mni, t1.volume("gm"), t1.volume("wm"), t1.from_mni)
    anatomy = {part: t1.volume(part) for part in BORROWED}
    anatomy |= {
        part: Volume(t1.volume(part).data, fit.transform @ t1.volume(part).affine) for part in CARRIED
    }
    rating = rate_pet(name, likeness(pet, alone.from_mni), pet.spacing, (PAIR_FIT, fit.correlation))
    return Placed(fit.transform @ t1.from_mni, rating, anatomy, alone.warnings)
