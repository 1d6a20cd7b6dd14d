"""One kind of scan from among several, each with the FDG-PET of its visit."""

import re
from math import isnan

from alveus.cohort.cells import MODALITIES
from alveus.cohort.dates import session_key
from alveus.cohort.rows import SAME_VISIT_DAYS, Findings, Row, counted
from alveus.imaging.formats import split_name

NAMES = {
    "T1": "a T1",
    "GM": "a gray-matter map",
    "FDG": "an FDG-PET",
    "image": "a 2D picture",
}  # preferred first
UNKNOWN_TRACER = "PET"


def select_kind(scans: list[Row], wanted: str | None, spare_strangers: bool, findings: Findings) -> None:
    """Mark all but the `wanted` or the preferred kind as unfit, and pair the rest.

    With `spare_strangers`, a volume of no known person stays whatever its name suggests, and is judged later.
    """
    for scan in scans:
        if scan.modality == UNKNOWN_TRACER:
            scan.modality = "FDG"
            findings.note(
                "PET scans whose tracer is not named, in the file name or sidecar, are taken as FDG."
            )
    usable = [scan for scan in scans if not scan.unfit]
    kinds = {scan.modality or wanted or "T1" for scan in usable}
    if kinds == {"image"}:
        return
    if wanted and any(scan.modality == wanted for scan in usable):
        for scan in usable:  # beside scans that are named as wanted, those that are not are T1
            scan.modality = scan.modality or "T1"
    kind = wanted or next((kind for kind in NAMES if kind in kinds), "T1")
    chosen = [scan for scan in usable if scan.modality in (kind, "")]
    paired = _pair(chosen, [scan for scan in usable if scan.modality == "FDG"]) if kind != "FDG" else set()
    for scan in usable:
        if scan in paired:
            scan.is_partner = True
        elif scan.modality == "FDG" != kind:
            scan.unfit = (
                f"It is an FDG-PET with no {kind} of its visit. --modality FDG takes the PET scans alone."
            )
        elif scan.modality not in (kind, ""):
            remedy = "" if scan.modality == "image" else f" --modality {scan.modality} takes these."
            scan.unfit = f"It is {NAMES[scan.modality]}, and the cohort is of {kind} scans.{remedy}"
    if spare_strangers:
        for scan in scans:
            if not scan.subject and scan.modality != "image" and not scan.is_folder:
                scan.unfit = ""
    if paired:
        with_pet = sum(bool(scan.pet) for scan in chosen)
        findings.note(
            f"An FDG-PET of the same visit is paired with {with_pet} of {counted(len(chosen), 'scan')}."
        )


def _pair(scans: list[Row], pets: list[Row]) -> set[Row]:
    """Give each scan its person's nearest PET, and return those that were given."""
    pets_of: dict[object, list[Row]] = {}
    for pet in pets:
        pets_of.setdefault(_owner(pet), []).append(pet)
    if not pets:
        return set()
    used = set()
    listed = {scan.pet_file for scan in scans}
    for scan in scans:
        distances = {pet: _days_apart(scan, pet) for pet in pets_of.get(_owner(scan), [])}
        if not scan.pet and (near := [pet for pet, days in distances.items() if days <= SAME_VISIT_DAYS]):
            pet = min(near, key=distances.__getitem__)
            scan.pet, scan.pet_file = pet.path, pet.file
            used.add(pet)
    return used | {pet for pet in pets if pet.file in listed}


def _owner(scan: Row) -> object:
    """The person; or without an ID, what is the same in mri/s1.nii and pet/s1.nii, or s1_T1 and s1_FDG."""
    words = re.findall(r"[^\W_]+", split_name(scan.path)[0].casefold())
    return scan.subject or tuple(word for word in words if word not in MODALITIES)


def _days_apart(scan: Row, pet: Row) -> float:
    if not isnan(days := scan.days_from(pet)):
        return abs(days)
    same = session_key(scan.session) == session_key(pet.session) and scan.label == pet.label
    return 0 if same else float("inf")
