"""One scan's share of `prepare`, as a worker does it: prepare the scan, then write its folder."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from alveus.anatomy.atlas import Atlas, default_atlas, read_atlas
from alveus.anatomy.gray_matter import gray_volumes
from alveus.anatomy.pet import regional_suvr
from alveus.anatomy.prepare import Source, prepare_scan
from alveus.anatomy.prepared import TISSUES, Prepared
from alveus.anatomy.regions import label_scan, modulated_tissues, region_volumes
from alveus.anatomy.template import mni_grid, template
from alveus.imaging.boxes import box_holding, corners
from alveus.imaging.read import read_frames
from alveus.imaging.resample import Grid, resample
from alveus.imaging.volume import Volume
from alveus.imaging.write import write_volume
from alveus.reports.prepare_page import Figure
from alveus.reports.scan_picture import RAW_LEGEND, legend, raw_picture, scan_picture
from alveus.runtime.compute import Compute
from alveus.runtime.errors import ScanError
from alveus.runtime.files import whole

MODULATED = "space-MNI_label-GM_desc-modulated_probseg"
SUVR = "space-MNI_desc-suvr_pet"
STEP = 0.001  # of the maps in MNI space, whose values are near 1
TOTALS = ("icv_ml", "gm_ml", "wm_ml", "csf_ml")
COARSE_MM = 9.0  # of the maps by which a cohort's scans are compared


@dataclass
class Written:
    """What the table and the page need to know of one row."""

    failure: str = ""
    warnings: list[str] = field(default_factory=list)
    qualities: list[float] = field(default_factory=list)
    measures: dict[str, float] = field(default_factory=dict)
    figures: list[Figure] = field(default_factory=list)
    coarse_maps: list[np.ndarray] = field(default_factory=list)


def write_scan(
    job: tuple[Path, tuple[Source, Source | None]], atlas: Path | None, compute: Compute
) -> Written:
    """Write a scan's files into its folder, and then those of its PET, unless the scan has failed."""
    folder, sources = job
    if sources[0].modality == "image":
        raise ScanError(
            f"{sources[0].file.name} is a 2D image, which needs no preparing. Give it to `train`."
        )
    written = Written()
    for source in filter(None, sources):
        picture = folder / f"{folder.name}_overlay-{source.modality}.jpg"
        try:
            prepared = prepare_scan(source, compute)
        except ScanError as error:
            written.failure = str(error)
            with suppress(ScanError):  # a file that cannot be read has no picture
                scan = read_frames(source.file, source.modality)[-1]
                written.figures.append(_figure(picture, raw_picture(scan), RAW_LEGEND, {}))
            break
        regions = _read_once(atlas, atlas.stat().st_mtime_ns) if atlas else default_atlas()
        coarse = prepared.in_mni("map", mni_grid(COARSE_MM))
        for ending, volume, scale in _maps(prepared, source.modality, regions):
            write_volume(folder / f"{folder.name}_{ending}.nii.gz", volume, scale)
        written.warnings += prepared.warnings
        written.qualities.append(prepared.quality)
        written.measures |= _measures_by(regions, prepared, source.modality) if atlas else prepared.measures
        written.figures.append(
            _figure(picture, scan_picture(prepared), legend(prepared), prepared.entry.facts["grades"])
        )
        written.coarse_maps.append(coarse.data[template(COARSE_MM).mask.data > 0.5])
    return written


def is_output(file: Path, out: Path) -> bool:
    """Whether this is one of the maps that `prepare` writes into `out`."""
    ours = re.escape(file.parent.name) + r"_(dseg|(desc|label|space)-.*)\.nii\.gz"
    return file.parent.parent == out and bool(re.fullmatch(ours, file.name))


def _maps(prepared: Prepared, modality: str, atlas: Atlas) -> Iterator[tuple[str, Volume, float]]:
    """Each file's ending, stored values and their scale; one at a time, as a fine scan's are large."""
    grid, native = mni_grid(), prepared.native_grid
    yield SUVR if modality == "FDG" else MODULATED, _in_steps(prepared.in_mni("map", grid), STEP), STEP
    if modality != "T1":
        return
    yield "space-MNI_desc-preproc_T1w", _in_steps(prepared.in_mni("warped", grid), STEP), STEP
    places = prepared.deformation(grid).data[:, :, :, None]  # SPM's layout
    step_mm = max(0.02, np.abs(corners(native)).max() / 16000)
    yield "desc-deformation_xfm", _in_steps(Volume(places, grid.affine), step_mm), step_mm
    yield "desc-brain_mask", _on_scan(prepared.volume("mask"), native, 1), 1
    for tissue in TISSUES:
        yield f"label-{tissue.upper()}_probseg", _on_scan(prepared.volume(tissue), native, 255), 1 / 255
    labels = label_scan(prepared, atlas)
    yield "dseg", labels.holding(labels.data.astype(np.min_scalar_type(max(atlas.names)), copy=False)), 1


def _in_steps(volume: Volume, step: float) -> Volume:
    """Whole numbers of a step, which are half the size and much quicker to compress."""
    steps = volume.data / np.float32(step)
    return volume.holding(np.rint(steps, out=steps).clip(-32767, 32767, out=steps).astype(np.int16))


def _on_scan(shares: Volume, native: Grid, levels: int) -> Volume:
    """Shares as bytes from 0 to `levels`, on the file's grid. Only the brain's box is computed."""
    box = box_holding(native, corners(Grid.of(shares)), margin_mm=1)
    data = np.zeros(native.shape, np.uint8, order="F")  # as NIfTI stores it
    data[box] = resample(shares, native.cropped(box)).data * levels + 0.5
    return Volume(data, native.affine)


def _measures_by(atlas: Atlas, prepared: Prepared, modality: str) -> dict[str, float]:
    if modality == "FDG":
        return regional_suvr(prepared, atlas)
    totals = {name: prepared.measures[name] for name in TOTALS if name in prepared.measures}
    if modality == "GM":
        return totals | gray_volumes(prepared.volume("image"), atlas)
    return totals | region_volumes(modulated_tissues(prepared), atlas)


def _figure(file: Path, pixels: np.ndarray, text: str, grades: dict[str, float]) -> Figure:
    picture = Image.fromarray(pixels)
    with whole(file) as partial:
        picture.save(partial, quality=80, subsampling=0)  # which would smear thin coloured lines
    return Figure(file, picture.size, text, grades)


@cache
def _read_once(atlas: Path, _modified: int) -> Atlas:
    return read_atlas(atlas)
