"""BIDS: sub-*/[ses-*/]anat/*_T1w and pet/*_pet, and the gray-matter maps among its derivatives."""

import json
import re
from collections.abc import Callable
from pathlib import Path

from alveus.cohort.rows import Row
from alveus.imaging import sequences
from alveus.imaging.formats import split_name

PATTERN = re.compile(r"/(sub-[^/_]+)/(?:(ses-[^/_]+)/)?(?:[^/]+/)*[^/]*sub-[^/]+$")
GRAY_MATTER_MAP = re.compile(r"mw[pc]1")  # CAT12's and SPM's: modulated, warped, first tissue class
NOT_RAW = re.compile(r"(^|/)(derivatives|sourcedata)/")


def describe(scans: list[Row], file_name: Callable[[Row], str]) -> None:
    for scan in scans:
        found = PATTERN.search(scan.file.replace("\\", "/"))
        assert found is not None
        session = re.search(r"_(ses-[^_.]+)", file_name(scan))
        scan.subject, scan.session = found[1], found[2] or (session[1] if session else "")
        if days := re.fullmatch(r"ses-d(\d{4,5})", scan.session):  # OASIS-3 counts days from entry
            scan.day = int(days[1])
        describe_kind(scan)

    # A scan may be there raw, preprocessed and normalised. Each person's least processed ones are used.
    usable = [(scan, _processing(scan)) for scan in scans if not scan.unfit]
    least: dict[tuple[str, str], int] = {}
    for scan, steps in usable:
        least[scan.subject, scan.modality] = min(steps, least.get((scan.subject, scan.modality), steps))
    for scan, steps in usable:
        if steps > least[scan.subject, scan.modality]:
            scan.unfit = "It is derived from a scan that is used."


def describe_kind(scan: Row, tracer: str = "") -> None:
    """The modality and space that a BIDS file name states, or why the file is of no use."""
    stem = split_name(scan.path.rpartition("/")[2])[0]
    suffix = stem.rpartition("_")[2]
    scan.space = "MNI" if "_space-MNI" in stem else ""
    if GRAY_MATTER_MAP.match(stem) or (scan.space and "label-GM" in stem and "modulated" in stem):
        scan.modality, scan.space = "GM", "MNI"
    elif not stem.startswith(("sub-", "OAS")) or "_part-phase" in stem:
        scan.unfit = "It is derived from a scan, and not the scan itself."
    elif suffix.lower() == "t1w":
        scan.modality = "T1"
    elif suffix == "pet":
        named = re.search(r"_trc-([^_]+)", stem)
        tracer = named[1] if named else _tracer_in_sidecar(scan, stem) or tracer
        if sequences.FDG.search(tracer or stem):
            scan.modality = "FDG"
        elif tracer or sequences.OTHER_TRACER.search(stem):
            scan.unfit = "It is a PET of another tracer than FDG."
        else:
            scan.modality = "PET"  # of an unknown tracer
    else:
        scan.unfit = f"It is no T1w or PET, but {suffix}."


def _tracer_in_sidecar(scan: Row, stem: str) -> str:
    """From the scan's own JSON file, or one that it inherits from a folder above."""
    entities = set(stem.split("_"))
    for folder in list(Path(scan.file).parents)[:4]:
        own = folder / f"{stem}.json"
        for sidecar in [own] if own.is_file() else sorted(folder.glob("*pet.json")):
            if entities.issuperset(sidecar.stem.split("_")):
                try:
                    return str(json.loads(sidecar.read_bytes())["TracerName"])
                except (OSError, ValueError, LookupError, TypeError):
                    continue
    return ""


def _processing(scan: Row) -> int:
    return 2 * bool(NOT_RAW.search(scan.path)) + (scan.modality != "GM" and scan.space == "MNI")
