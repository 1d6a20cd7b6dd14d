"""The series among DICOM files, and which of them is the T1 or the PET."""

import os
import re
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from alveus.imaging import sequences
from alveus.imaging.formats import is_clutter, is_dicom
from alveus.runtime.errors import ScanError

PATIENT_FIELDS = ("PatientName", "PatientID", "PatientBirthDate", "OtherPatientIDs", "AccessionNumber")
FIELDS = [
    *PATIENT_FIELDS,
    *["StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SeriesNumber", "InstanceNumber"],
    *["Modality", "ImageType", "SeriesDescription", "ProtocolName", "StudyDate", "ContrastBolusAgent"],
    *["MRAcquisitionType", "EchoTime", "AcquisitionContrast", "RadiopharmaceuticalInformationSequence"],
    *["Rows", "Columns", "NumberOfFrames", "ImagePositionPatient", "ImageOrientationPatient"],
    *["RescaleSlope", "RescaleIntercept", "PerFrameFunctionalGroupsSequence"],
]
LONGEST_T1_ECHO_MS = 8  # of a 3D gradient echo
FEWEST_SLICES = 20  # a localizer has fewer


@dataclass
class Series:
    files: list[Path] = field(default_factory=list)
    headers: list[Any] = field(default_factory=list)

    @property
    def slices(self) -> int:
        return sum(frames_in(header) for header in self.headers)

    @property
    def scales(self) -> set[tuple[str, str]]:
        """The distinct slopes and intercepts of its slices."""
        frames = [
            scale
            for header in self.headers
            for frame in header.get("PerFrameFunctionalGroupsSequence") or []
            for scale in frame.get("PixelValueTransformationSequence") or []
        ]
        return {
            (_text(one, "RescaleSlope"), _text(one, "RescaleIntercept")) for one in frames or self.headers
        }

    @property
    def kind(self) -> str:
        return kind_of(self.headers[0])

    @property
    def name(self) -> str:
        """Its number and description. A description that repeats anything about the patient is left out."""
        header = self.headers[0]
        number = re.sub(r"\D", "", _text(header, "SeriesNumber"))
        description = "".join(filter(str.isprintable, _text(header, "SeriesDescription")))
        private = re.findall(r"[^\W_]{2,}", " ".join(_text(header, name) for name in PATIENT_FIELDS))
        words = re.findall(r"[^\W_]+", description.casefold())
        if any(
            part in words or (len(part) > 3 and part in description.casefold())
            for part in map(str.casefold, private)
        ):
            description = ""
        return f"series {number}".strip() + (f' "{description}"' if description else "")


def dicom_files(path: Path) -> list[Path]:
    """Every DICOM file in and under a folder; or, given one slice, its series."""
    if path.is_dir():
        files = []
        for folder, folders, names in os.walk(path):
            folders[:] = [name for name in folders if not is_clutter(name)]
            files += _dicom_among(Path(folder), names)
        if not files:
            raise ScanError(f"{path.name} is a folder without DICOM files. Name the scan's own file.")
        return sorted(files)
    if (header := read_header(path)) is None:
        raise ScanError(f"{path.name} is damaged, or is a DICOM file without an image. Copy it again.")
    if frames_in(header) > 1:
        return [path]
    neighbours = find_series(_dicom_among(path.parent, [file.name for file in path.parent.iterdir()]))
    return next((one.files for one in neighbours if _identity(one.headers[0]) == _identity(header)), [path])


def find_series(files: list[Path]) -> list[Series]:
    """The files by series, without those that hold no image and without second copies."""
    found: dict[tuple[str, ...], Series] = {}
    seen = set()
    for file in sorted(files):
        if (header := read_header(file)) is None:
            continue
        image = [_text(header, name) for name in ("SOPInstanceUID", "InstanceNumber", "ImagePositionPatient")]
        if (key := (*_identity(header), *image)) not in seen:
            seen.add(key)
            series = found.setdefault(_identity(header), Series())
            series.files.append(file)
            series.headers.append(header)
    return list(found.values())


def choose_series(found: list[Series], modality: str, path: Path) -> Series:
    """The series to read as a T1 or a PET. A lone MR series is taken as it is, and judged by its contrast."""
    if not found:
        raise ScanError(f"{path.name} holds no readable DICOM image. Copy or export it again.")
    if len({_text(one.headers[0], "PatientID") for one in found}) > 1:
        raise ScanError(f"{path.name} holds scans of several patients. Put each in a folder of its own.")
    wanted = "FDG" if modality == "FDG" else "T1"
    if len(found) == 1 and wanted == "T1" and found[0].kind in ("MR", ""):
        return found[0]
    possible = [one for one in found if wanted == "T1" or _text(one.headers[0], "Modality") != "MR"]
    if fitting := [one for one in possible if one.kind in (wanted, "")]:
        return max(fitting, key=_merit)
    listing = "; ".join(f"{one.name} ({one.kind or 'MR'})" for one in found[:12])
    remedy = (
        "Give --modality FDG for PET." if any(one.kind == "FDG" for one in found) else "Give that series."
    )
    raise ScanError(f"{path.name} holds no {wanted} series, only {listing}. {remedy}")


def read_header(file: Path) -> Any:
    """The fields that matter here, or None for a file that holds no readable image."""
    import pydicom

    try:
        with warnings.catch_warnings(action="ignore"):  # they quote the patient's fields
            header = pydicom.dcmread(file, stop_before_pixels=True, specific_tags=FIELDS, force=True)
            kind_of(header)  # pydicom parses a field, and finds it damaged, only when it is used
            return header if header.get("Rows") and frames_in(header) else None
    except Exception:  # pydicom has no one error for a damaged file
        return None


def kind_of(header: Any) -> str:
    """T1, FDG, "PET of another tracer", "MR" of another contrast, "not MR or PET", or "" if unknown."""
    described = f"{_text(header, 'SeriesDescription')} {_text(header, 'ProtocolName')}"
    modality = _text(header, "Modality")
    if modality == "PT":
        tracers = header.get("RadiopharmaceuticalInformationSequence") or []
        tracer = " ".join(_text(entry, "Radiopharmaceutical") for entry in tracers)
        other = sequences.OTHER_TRACER.search(f"{tracer} {described}") and not sequences.FDG.search(tracer)
        return "PET of another tracer" if other else "FDG"
    if modality != "MR":
        return "" if modality in ("", "OT") else "not MR or PET"
    if sequences.NOT_T1.search(_text(header, "SeriesDescription") or described):
        return "MR"
    contrast = f"{described} {_text(header, 'AcquisitionContrast')} {_text(header, 'ImageType')}"
    echo_ms = header.get("EchoTime") or 0
    if sequences.T1.search(contrast) or (
        0 < echo_ms < LONGEST_T1_ECHO_MS and header.get("MRAcquisitionType") == "3D"
    ):
        return "T1"
    return "MR" if echo_ms >= LONGEST_T1_ECHO_MS else ""


def frames_in(header: Any) -> int:
    return int(header.get("NumberOfFrames") or 1)


def _merit(series: Series) -> tuple[int, ...]:
    """A whole volume, without contrast agent, corrected for attenuation, as acquired, with most slices."""
    header = series.headers[0]
    described = _text(header, "SeriesDescription")
    enhanced = _text(header, "ContrastBolusAgent") or re.search(r"(?i)post|gad|\+ ?c\b|\bgd\b", described)
    uncorrected = re.search(r"(?i)(?<![a-z])(nac|no[ _n-]*ac|uncorr)", described)
    original = "DERIVED" not in _text(header, "ImageType")
    whole = series.slices >= FEWEST_SLICES
    return bool(series.kind), whole, not enhanced, not uncorrected, original, series.slices


def _dicom_among(folder: Path, names: list[str]) -> list[Path]:
    return [folder / name for name in names if not is_clutter(name) and is_dicom(folder / name)]


def _identity(header: Any) -> tuple[str, ...]:
    return tuple(_text(header, name) for name in ("PatientID", "SeriesInstanceUID", "SeriesNumber"))


def _text(header: Any, name: str) -> str:
    value = header.get(name)
    return "" if value is None else str(value).strip()
