"""The pictures by which a reader judges how well a scan was prepared, or sees why it failed."""

import numpy as np

from alveus.anatomy.atlas import default_atlas
from alveus.anatomy.prepared import Prepared
from alveus.anatomy.template import mni_grid, template
from alveus.imaging.boxes import corners
from alveus.imaging.resample import Grid, coarsen
from alveus.imaging.volume import Volume
from alveus.reports.overlays import BLUE, GREEN, RED, YELLOW, Outline, Tint, three_planes

HEIGHT = 270
VENTRICLES_MM = (-9, 4, 14)
RAW_LEGEND = "The scan as its header places it, cut through the middle."


def scan_picture(prepared: Prepared) -> np.ndarray:
    """uint8 (rows, columns, 3). `legend` says what it shows."""
    to_mni = np.linalg.inv(prepared.from_mni)

    def upright(name: str) -> Volume:
        volume = prepared.volume(name)
        return Volume(volume.data, to_mni @ volume.affine)

    image = upright("image")
    if prepared.entry.facts["modality"] != "T1":
        mask, wm = (
            (upright("mask"), upright("wm")) if prepared.has_anatomy else (template().mask, template().wm)
        )
        return three_planes(
            image, [Outline(wm, BLUE), Outline(mask, RED)], through=(-27, -19, 6), height=HEIGHT
        )

    brain = Outline(upright("mask"), RED)
    regions = default_atlas().where("hippocampus")
    found = prepared.to_native(regions, warped=True, grid=mni_grid(2).moved(prepared.from_mni))
    hippocampi = Outline(Volume(found.data, mni_grid(2).affine), YELLOW)
    gray = Tint(upright("gm"), GREEN, 0.4)
    return np.vstack(
        [
            three_planes(image, [brain, hippocampi], white=1.25, height=HEIGHT),
            three_planes(image, [gray, brain], through=VENTRICLES_MM, white=1.25, height=HEIGHT),
        ]
    )


def legend(prepared: Prepared) -> str:
    modality = prepared.entry.facts["modality"]
    if modality == "T1":
        return "Red: the brain mask. Yellow: the hippocampi, as the warp places them. Green: gray matter."
    whose = "its T1's" if prepared.has_anatomy else "the template's"
    shown = "FDG uptake" if modality == "FDG" else "Gray matter"
    return f"{shown}, with {whose} brain (red) and white matter (blue)."


def raw_picture(scan: Volume) -> np.ndarray:
    """For a scan that could not be prepared, which may show anything anywhere."""
    places = corners(Grid.of(scan))
    middle, reach = places.mean(1), max(np.ptp(places, axis=1).max(), 1) / 2
    box = [(centre - reach, centre + reach) for centre in middle]
    return three_planes(coarsen(scan, reach / HEIGHT), through=middle, box=box, height=HEIGHT)
