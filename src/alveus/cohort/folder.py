"""The scans in a folder, whatever its layout."""

import re
from datetime import date
from pathlib import Path

from alveus.cohort.layouts import adni, aibl, bids, loose_files, oasis
from alveus.cohort.layouts.class_folders import label_by_folder
from alveus.cohort.rows import Findings, Row
from alveus.cohort.walk import Listing

CONVENTIONS = {"ADNI": adni, "AIBL": aibl, "OASIS": oasis, "BIDS": bids}
NO_CONVENTION = "folder"


def describe_scans(listing: Listing, wanted: str | None, findings: Findings) -> str:
    """Fill in what the paths say, and return the name of the layout that most of them follow."""

    def file_name(scan: Row) -> str:
        return re.split(r"[/\\]", listing.dicom.get(scan, [scan.file])[0])[-1]

    volumes = [scan for scan in listing.scans if scan.modality != "image"]
    for name, layout in CONVENTIONS.items():
        following = [scan for scan in volumes if layout.PATTERN.search(scan.file.replace("\\", "/"))]
        if following and (2 * len(following) >= len(volumes) or _declares(name, listing.root)):
            for scan in following:
                scan.named = True
            for scan in listing.scans:
                scan.unfit = "" if scan.named else f"It is no scan of the {name} layout."
            layout.describe(following, file_name)
            label_by_folder(following, guess=False)
            break
    else:
        name = NO_CONVENTION
        loose_files.describe(listing, wanted)
        label_by_folder(listing.scans, guess=True)
        loose_files.find_sessions(listing.scans)
    findings.layouts.append("class folders" if name == NO_CONVENTION and _labelled(listing) else name)
    return name


def name_sessions(scans: list[Row], layout: str) -> None:
    """The archive's scans that no table has placed at a visit are told apart by their date or number."""
    for scan in scans:
        if layout in ("ADNI", "AIBL") and scan.dated and not scan.session:
            scan.session = date.fromordinal(int(scan.day)).isoformat()
        elif scan.image and not scan.dated and not scan.session:
            scan.session = f"I{scan.image}"


def _declares(layout: str, root: Path) -> bool:
    return layout == "BIDS" and (root / "dataset_description.json").is_file()


def _labelled(listing: Listing) -> bool:
    return any(scan.label for scan in listing.scans)
