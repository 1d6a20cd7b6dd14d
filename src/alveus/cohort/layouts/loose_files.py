"""What the name of any file, or the header of any DICOM folder, says about the scan."""

import re
from pathlib import Path
from typing import Any

from alveus.cohort.dates import YEAR_FIRST, to_day
from alveus.cohort.identifiers import ADNI_ID, OASIS_ID, take_oasis_id
from alveus.cohort.layouts import adni
from alveus.cohort.layouts.bids import GRAY_MATTER_MAP
from alveus.cohort.rows import Row
from alveus.cohort.walk import Listing
from alveus.imaging import sequences
from alveus.imaging.dicom_series import find_series, frames_in, kind_of, read_header
from alveus.imaging.formats import split_name

BIDS_SUBJECT = re.compile(r"(?:^|[/_]|mw[pc]1)(sub-[A-Za-z0-9]+)")
SESSION = re.compile(
    r"(?<![a-z])(ses-[a-z0-9]+|(?:visit|session|tp)[-_ ]?\d+|baseline|follow-?up\d*)", re.IGNORECASE
)
SHORT_SESSION = re.compile(r"(?<![^/_ -])(bl|sc|m\d{1,3}|v\d\d?)(?![^/_ .-])", re.IGNORECASE)
DATE = re.compile(rf"(?<!\d){YEAR_FIRST.pattern}")
PET = re.compile(r"(?<![a-z])(pet|fdg|fdgpet)(?![a-z])", re.IGNORECASE)
ARCHIVE_NAME = re.compile(r"(?:ADNI_\d{3}_S_\d+|AIBL_\d+)_(?:MR|PT)_(.*?)_(?:br|Br)_")
# What CAT12 and SPM put before a scan's name for its other products.
OTHER_PRODUCT = re.compile(r"s?\d*(m0?w[pc][1-6]|w[pc][1-6]|r?[pc][0-6]|wm|wj_|i?y_|m|w)")


def describe(listing: Listing, wanted: str | None) -> None:
    listing.scans = [
        part for scan in listing.scans for part in _from_headers(scan, listing.dicom.get(scan), wanted)
    ]
    for scan in listing.scans:
        describe_file(scan)
    stems = {scan: split_name(scan.path.rpartition("/")[2])[0] for scan in listing.scans}
    freesurfer = {scan.path.removesuffix("orig.mgz") for scan in stems if scan.path.endswith("mri/orig.mgz")}
    originals = {stem[4:] for scan, stem in stems.items() if scan.modality == "GM"}
    for scan, stem in stems.items():
        prefix = OTHER_PRODUCT.match(stem)
        if prefix and scan.modality != "GM" and stem not in originals and stem[prefix.end() :] in originals:
            scan.unfit = "It is a product of CAT12 or SPM other than the gray-matter map."
        elif stem != "orig" and "".join(scan.path.rpartition("mri/")[:2]) in freesurfer:
            scan.unfit = "Of FreeSurfer's files, orig.mgz is used."


def describe_file(scan: Row) -> None:
    """IDs that follow a study's convention, and the kind of scan."""
    stem = split_name(scan.path.rpartition("/")[2])[0]
    if found := OASIS_ID.search(scan.path):
        take_oasis_id(scan, found)
    elif found := ADNI_ID.search(scan.path):
        scan.subject, scan.site = found[0], found[0][:3]
        scan.image = numbers[1] if (numbers := re.search(r"[_/]I(\d+)(?!\d)", scan.path)) else ""
    elif found := BIDS_SUBJECT.search(scan.path):
        scan.subject = found[1]
    scan.named = found is not None
    if not scan.session and (session := SESSION.search(scan.path)):
        scan.session = session[1]
    if not scan.dated and not scan.image and (date := DATE.search(scan.path)):  # ADNI's is of processing
        scan.day = to_day(date[0])

    if scan.modality == "image":
        numbered = r"(?:slice[-_ ]?|[-_ ])(\d{1,3})$" if scan.named else r"slice[-_ ]?(\d{1,4})"
        if number := re.search(numbered, stem, re.IGNORECASE):
            scan.slice = int(number[1])
    elif GRAY_MATTER_MAP.match(stem):
        scan.modality, scan.space = "GM", "MNI"
    elif scan.modality or scan.unfit:
        return
    elif archived := ARCHIVE_NAME.search(stem):
        scan.modality, scan.unfit = adni.kind_described(archived[1], stem)
    elif sequences.OTHER_TRACER.search(stem):
        scan.unfit = "Its name says that it is an amyloid or tau PET, not FDG."
    elif (other := sequences.NOT_T1.search(stem)) and not re.search("masked", other[0], re.IGNORECASE):
        scan.unfit = f"Its name says that it is no T1 or PET, but {other[0]}."
    elif PET.search(stem) or (not sequences.T1.search(stem) and PET.search(scan.path)):
        scan.modality = "FDG"


def find_sessions(scans: list[Row]) -> None:
    """Words such as bl, m12 and v2, which pass for a visit only where the person has another name."""
    for scan in scans:
        if scan.subject and not scan.session:
            words = [word for word in SHORT_SESSION.findall(scan.path) if word not in scan.subject]
            scan.session = words[0] if words else ""


def _from_headers(scan: Row, names: list[str] | None, wanted: str | None) -> list[Row]:
    """A DICOM folder as the scans that it holds. As a rule one header tells; reading all would take long."""
    files = [Path(name) for name in names or []]
    first = next(filter(None, map(read_header, files[:3])), None)
    if first is None:
        return [scan]
    if frames_in(first) > 1 and len(files) > 1:  # each file is a whole scan
        rows = [Row(f"{scan.path}/{file.name}".removeprefix("./"), str(file)) for file in files]
        return [
            _described(row, [header], wanted)
            for row, file in zip(rows, files, strict=True)
            if (header := read_header(file))
        ]
    if kind_of(first) in ("", wanted or "T1"):
        return [_described(scan, [first], wanted)]
    return [_described(scan, [series.headers[0] for series in find_series(files)], wanted)]


def _described(scan: Row, headers: list[Any], wanted: str | None) -> Row:
    kinds = {kind_of(header) for header in headers}
    scan.day = to_day(str(headers[0].get("StudyDate") or ""))
    scan.modality = next((kind for kind in (wanted, "T1", "FDG") if kind and kind in kinds), "")
    if not scan.modality and "" not in kinds:
        scan.unfit = f"Its DICOM header shows no T1 or FDG-PET ({', '.join(sorted(kinds))})."
    return scan
