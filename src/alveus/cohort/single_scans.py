"""Scans that the user names one by one: files, and folders that hold one DICOM study."""

import os
from collections import Counter
from pathlib import Path

from alveus.cohort.layouts.loose_files import describe_file
from alveus.cohort.options import ReadOptions
from alveus.cohort.rows import Row
from alveus.cohort.walk import Listing
from alveus.imaging.dicom_series import find_series, kind_of, read_header
from alveus.imaging.formats import format_named, is_dicom
from alveus.imaging.read import scan_files
from alveus.runtime.errors import ScanError

MOST_SERIES_IN_A_STUDY = 100


def single_scans(files: list[Path], options: ReadOptions) -> dict[Path, Row]:
    """A row for each file, but only one where a wildcard named both files of a pair, or every slice."""
    scans: dict[Path, Row] = {}
    covered: set[Path] = set()
    names = Counter(file.name for file in files)
    for file in files:
        if file in covered:
            continue
        scan = scans[file] = _row(file)
        if format_named(file.name) == "picture":
            scan.modality = "image"
        elif is_dicom(file) and (header := read_header(file)) and kind_of(header) == "FDG":
            scan.modality = "FDG"
        _describe(scan, file.name, options)
        if names[file.name] > 1 or not (scan.session or scan.dated or scan.modality == "image"):
            scan.source = scan.path  # nothing shows that it shares a visit with another, so it is not pooled
        if len(files) > 1:
            try:
                covered.update(scan_files(file))
            except ScanError:
                continue  # it fails again, and is listed, when it is read
    return scans


def as_one_study(folder: Path, listing: Listing, options: ReadOptions) -> Row | None:
    """The folder as one scan, if it is empty or holds the series of a single DICOM study and nothing else."""
    volumes = [scan for scan in listing.scans if scan.modality != "image"]
    if (listing.scans and not listing.dicom) or not len(volumes) == len(
        listing.dicom
    ) <= MOST_SERIES_IN_A_STUDY:
        return None
    if len(volumes) == 1:
        headers = [series.headers[0] for series in find_series(list(map(Path, listing.dicom[volumes[0]])))]
    else:
        headers = [header for files in listing.dicom.values() if (header := read_header(Path(files[0])))]
    if len({(str(one.get("PatientID")), str(one.get("StudyInstanceUID"))) for one in headers}) > 1:
        return None
    if len({str(one.get("SeriesNumber")) for one in headers}) < len(headers):  # anonymised to one study
        return None
    scan, kinds = _row(folder), set(map(kind_of, headers))
    scan.modality = "FDG" if "FDG" in kinds and "T1" not in kinds else ""
    _describe(scan, folder.name, options)
    return scan


def _row(path: Path) -> Row:
    return Row(str(path), os.path.normpath(path.parent.resolve() / path.name))


def _describe(scan: Row, name: str, options: ReadOptions) -> None:
    """Only the scan's own name counts, not the folders above it; and what the user states comes first."""
    guess = Row(name, modality=scan.modality)
    describe_file(guess)
    scan.fill(guess, ("subject", "session", "day", "image", "slice", "site"))
    if guess.modality == "image" or options.modality in (None, guess.modality):
        scan.modality, scan.space = guess.modality, guess.space
    else:
        scan.modality = ""
