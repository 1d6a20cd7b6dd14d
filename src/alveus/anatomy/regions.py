"""Regional measures: an atlas says where each region is, and the scan's own tissue says how much of it."""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from alveus.anatomy.atlas import Atlas
from alveus.anatomy.prepared import TISSUES, Prepared
from alveus.imaging.resample import Grid, resample
from alveus.imaging.volume import Volume


def region_volumes(
    modulated: Mapping[str, Volume], atlas: Atlas, known: Mapping[str, float] | None = None
) -> dict[str, float]:
    """`<region>_ml`, unless `known`: from modulated maps in MNI space of any of "gm", "wm" and "csf"."""
    parts = [(atlas.territories[name], each) for name, each in modulated.items()]
    totals = np.sum([_sums(labels, _by_region(labels, each), atlas) for labels, each in parts], 0)
    volumes = dict(zip(atlas.names.values(), totals * atlas.labels.voxel_ml, strict=True))
    volumes.update(known or {})
    measures = {f"{name}_ml": float(volume) for name, volume in volumes.items()}
    for side in ("left", "right"):  # the hippocampus's share of its bed, which falls as the horn widens
        tissue, fluid = volumes.get(f"hippocampus_{side}"), volumes.get(f"inferior_lateral_ventricle_{side}")
        if tissue and fluid is not None and "csf" in modulated:
            measures[f"hippocampal_occupancy_{side}"] = float(tissue / (tissue + fluid))
    return measures


def region_means(image: Volume, atlas: Atlas, weights: Volume) -> dict[str, float]:
    """Each region's weighted mean of an image in MNI space, by name. Regions with no weight are left out."""
    values, shares = (_by_region(atlas.labels, each) for each in (image, weights))
    totals = (_sums(atlas.labels, each, atlas) for each in (values * shares, shares))
    found = zip(atlas.names.values(), *totals, strict=True)
    return {name: float(total / weight) for name, total, weight in found if weight > 0}


def modulated_tissues(prepared: Prepared) -> dict[str, Volume]:
    """What `region_volumes` takes, for a scan that has anatomy."""
    from alveus.anatomy.deformation import modulate

    maps = modulate([prepared.volume(name) for name in TISSUES], prepared.volume("warp"), prepared.from_mni)
    return dict(zip(TISSUES, maps, strict=True))


def label_scan(prepared: Prepared, atlas: Atlas) -> Volume:
    """On the file's own grid, each voxel's region: the one that its main tissue counts towards."""
    if not prepared.has_anatomy:
        return prepared.to_native(atlas.labels, warped=False, nearest=True)
    gm, wm, mask = (prepared.entry.arrays[name].astype(np.int16) for name in ("gm", "wm", "mask"))
    grid = Grid.of(prepared.volume("mask"))
    stack = atlas.labels.holding(np.stack([atlas.territories[name].data for name in TISSUES]))
    gray, white, fluid = prepared.to_native(stack, warped=True, grid=grid, nearest=True).data
    labels = np.where(2 * (gm + wm) < mask, fluid, np.where(gm >= wm, gray, white)) * (mask > 127)
    return resample(Volume(labels, grid.affine), prepared.native_grid, nearest=True)


def _by_region(labels: Volume, amounts: Volume) -> np.ndarray:
    """The amounts in the labelled voxels, one region after another."""
    return np.asarray(_on_grid_of(labels, amounts).data.take(_runs(labels)[0]))


def _sums(labels: Volume, by_region: np.ndarray, atlas: Atlas) -> np.ndarray:
    (_, present, starts), sums = _runs(labels), np.zeros(max(atlas.names) + 1)
    sums[present] = np.add.reduceat(by_region, starts, dtype=float)
    return sums[list(atlas.names)]


@lru_cache(8)
def _runs(labels: Volume) -> tuple[np.ndarray, ...]:
    """The flat indices of labelled voxels, sorted by label; the labels; and where each one's voxels start."""
    places = np.flatnonzero(labels.data)
    places = places[labels.data.take(places).argsort(kind="stable")]
    in_order = labels.data.take(places)
    starts = np.flatnonzero(np.diff(in_order, prepend=0))
    return places, in_order[starts], starts


def _on_grid_of(labels: Volume, volume: Volume) -> Volume:
    is_there = volume.data.shape == labels.data.shape and np.array_equal(volume.affine, labels.affine)
    return volume if is_there else resample(volume, Grid.of(labels))
