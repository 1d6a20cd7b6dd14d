"""ADNI: <PTID>/<description>/<date and time>/<image or series>/, as the image archive packs it."""

import re
from collections.abc import Callable

from alveus.cohort.dates import to_day
from alveus.cohort.identifiers import ADNI_ID
from alveus.cohort.rows import Row
from alveus.imaging import sequences

ACQUISITION = r"/(?P<description>[^/]+)/(?P<time>\d{4}-\d\d-\d\d_[^/]*)/(?P<number>[IS]\d+)(?:/|$)"
PATTERN = re.compile(rf"/(?P<subject>{ADNI_ID.pattern}){ACQUISITION}")
NUMBERS = re.compile(r"_S(?P<series>\d+)_I(?P<image>\d+)(?!\d)")
PET = re.compile(r"_PT_|(?<![a-z])pet(?![a-z])|fdg|co-?reg", re.IGNORECASE)
NO_WHOLE_HEAD = re.compile(r"mask|hippocamp|hhp|harp|normali[sz]ed|calibration|freesurfer", re.IGNORECASE)
# The words that each step of processing adds to a description, the last step first.
MR_STEPS = ("n3", "b1", "gradwarp", "scaled")
PET_STEPS = ("uniform_res", "uniform", "standardized", "std_img", "averaged", "dynamic")


def describe(scans: list[Row], file_name: Callable[[Row], str], pattern: re.Pattern[str] = PATTERN) -> None:
    """Read each path, and keep one processed version of each acquisition."""
    versions = []
    for scan in scans:
        found = pattern.search(scan.file.replace("\\", "/"))
        assert found is not None
        name, description = file_name(scan), found["description"]
        numbers = NUMBERS.search(name)
        scan.subject, scan.day = found["subject"], to_day(found["time"])
        scan.image = found["number"][1:] if found["number"][0] == "I" else numbers["image"] if numbers else ""
        scan.site = scan.subject[:3] if pattern is PATTERN else ""
        scan.modality, scan.unfit = kind_described(description, name)
        if not scan.unfit:
            # Versions share the time of acquisition and the series number. A day has but one PET.
            marks = {found["time"][: 10 if scan.modality == "FDG" else None]}
            marks |= {found["number"], f"S{numbers['series']}" if numbers else found["number"]}
            versions.append((_merit(description, scan), scan, marks))

    taken: set[tuple[str, str, float, str]] = set()
    for _, scan, marks in sorted(versions, key=lambda version: version[0], reverse=True):
        keys = {(scan.subject, scan.modality, scan.day, mark) for mark in marks}
        if keys & taken:
            scan.unfit = "Another processed version of the same acquisition is used."
        taken |= keys


def kind_described(description: str, name: str) -> tuple[str, str]:
    """The modality, or else the reason for skipping. FDG is the one tracer that ADNI leaves unnamed."""
    if sequences.OTHER_TRACER.search(description):
        return "", "It is an amyloid or tau PET, not FDG."
    if "_MR_" not in name and (PET.search(description) or "_PT_" in name):
        derived = NO_WHOLE_HEAD.search(description)
        return ("", "It is derived from a PET, and not the scan itself.") if derived else ("FDG", "")
    if sequences.NOT_T1.search(description) or NO_WHOLE_HEAD.search(description):
        return "", "It is not a T1 of the whole head."
    return ("T1", "") if sequences.T1.search(description) else ("", "Its description names no T1 sequence.")


def _merit(description: str, scan: Row) -> tuple[int, ...]:
    words = description.lower()
    steps = [step in words for step in (PET_STEPS if scan.modality == "FDG" else MR_STEPS)]
    return (*steps, "scaled_2" not in words, int(scan.image or 0))
