"""DICOM. dcm2niix converts one series; its messages and header, which may name a patient, stay here."""

import re
import shutil
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import dcm2niix
import numpy as np

from alveus.imaging.dicom_series import Series, choose_series, dicom_files, find_series
from alveus.imaging.formats import require_3d
from alveus.imaging.nibabel_formats import read_with_nibabel
from alveus.imaging.volume import Volume
from alveus.runtime.errors import ScanError

LPS_TO_RAS = np.array([-1, -1, 1])
SIDE_PRODUCT = re.compile(r"_(Eq|Tilt|ph|real|imaginary|ADC)")  # what dcm2niix writes beside the scan itself
MOST_MISSING_IN_A_ROW = 2
MOST_MISSING_SHARE = 0.05


def read_dicom(path: Path, modality: str) -> Volume:
    """All frames of the T1 or PET series in a folder, or of the series that a file belongs to."""
    found = find_series(dicom_files(path))
    series = choose_series(found, modality, path)
    require_3d([series.headers[0].Columns, series.headers[0].Rows, series.slices], path)
    positions = _slice_positions(series, path)
    places = _places(positions, path)
    complete = len(places) == 0 or places[-1] == len(places) - 1
    scan = _convert(series, path, reorient=complete)
    if not complete:
        scan = _fill_gaps(scan, positions, places)
    if len(found) > 1:
        scan = replace(scan, warnings=(f"Of {len(found)} series, {series.name} was read.", *scan.warnings))
    return scan


def _convert(series: Series, path: Path, reorient: bool) -> Volume:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for index, file in enumerate(series.files):  # it takes a folder, and would convert all of it
            shutil.copyfile(file, folder / f"{index}.dcm")
        settings = ["-g", "i", "-b", "n", "-z", "n", "-f", "scan"]  # no user defaults, sidecar or gzip
        settings += ["-x", "n" if reorient else "i"]
        # "-p n" gives Philips's values as the standard defines them, but applies one scale to all slices.
        settings += ["-p", "n" if len(series.scales) == 1 else "y"]
        subprocess.run([dcm2niix.bin, *settings, "-o", name, name], capture_output=True, check=False)
        results = [file for file in sorted(folder.glob("*.nii")) if not SIDE_PRODUCT.search(file.name)]
        if not results:
            raise ScanError(
                f"{path.name}: {series.name} cannot be converted. Its files are damaged or truncated, "
                "or their compression is unknown. Export it again."
            )
        try:
            return read_with_nibabel([max(results, key=lambda file: file.stat().st_size)], "NIfTI")
        except ScanError:
            raise ScanError(f"{path.name}: {series.name} is not a 3D gray-scale scan.") from None


def _slice_positions(series: Series, path: Path) -> np.ndarray:
    """(slices, 3) RAS millimetres, in order through the stack; none where the files are not a plain stack."""
    orientations = [header.get("ImageOrientationPatient") for header in series.headers]
    corners = [header.get("ImagePositionPatient") for header in series.headers]
    if (
        not all(orientations)
        or not all(corners)
        or np.ptp(np.array(orientations, float), axis=0).max() > 0.01
    ):
        return np.empty((0, 3))
    positions = np.array(corners, float)
    depth = positions @ np.cross(*np.array(orientations[0], float).reshape(2, 3))
    order = np.argsort(depth)
    starts = np.flatnonzero(np.diff(depth[order], prepend=-np.inf) > 0.02)  # frames share their positions
    if np.ptp(np.diff(starts, append=len(order))) > 0:
        raise ScanError(f"{path.name}: some frames of {series.name} lack slices. Export it again.")
    return positions[order[starts]] * LPS_TO_RAS


def _places(positions: np.ndarray, path: Path) -> np.ndarray:
    """Each slice's index in the complete stack."""
    if len(positions) < 3:
        return np.arange(len(positions))
    distances = np.linalg.norm(np.diff(positions, axis=0), axis=1)
    steps = distances / np.quantile(distances, 0.5, method="lower")
    if np.abs(steps - steps.round()).max() > 0.2 or steps.round().min() < 1:
        raise ScanError(f"{path.name} has unevenly spaced slices. Give a 3D acquisition.")
    missing = steps.round().astype(int) - 1
    if missing.max() > MOST_MISSING_IN_A_ROW or missing.sum() > max(1, MOST_MISSING_SHARE * len(positions)):
        raise ScanError(
            f"{path.name} has {missing.sum()} missing slices, with a gap of {distances.max():.1f} mm. "
            "Copy or export the series again."
        )
    return np.r_[0, np.cumsum(missing + 1)]


def _fill_gaps(scan: Volume, positions: np.ndarray, places: np.ndarray) -> Volume:
    """Put each slice in its true place, and interpolate those between."""
    if scan.data.shape[2] != len(places):
        raise EOFError
    if scan.affine[:3, 2] @ (positions[-1] - positions[0]) < 0:
        positions, places = positions[::-1], places[-1] - places[::-1]
    data = np.empty((*scan.data.shape[:2], places[-1] + 1, *scan.data.shape[3:]), np.float32, order="F")
    data[:, :, places] = scan.data
    missing = np.setdiff1d(np.arange(places[-1]), places)
    for place in missing:
        before, after = places[places < place][-1], places[places > place][0]
        share = (place - before) / (after - before)
        data[:, :, place] = (1 - share) * data[:, :, before] + share * data[:, :, after]

    affine = scan.affine.copy()
    step = affine[:3, 2] = (positions[-1] - positions[0]) / places[-1]
    normal = np.cross(affine[:3, 0], affine[:3, 1])
    affine[:3, 3] += step * ((positions[0] - affine[:3, 3]) @ normal) / (step @ normal)
    gap = f"The series has a gap: {len(missing)} missing of {places[-1] + 1} slices, now interpolated."
    return Volume(data, affine, (*scan.warnings, gap))
