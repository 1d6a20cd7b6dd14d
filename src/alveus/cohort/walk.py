"""Everything in a folder that could be a scan or a table, from the names alone."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from alveus.cohort.rows import Findings, Row
from alveus.cohort.sheets import TABLE_EXTENSIONS
from alveus.imaging.formats import FORMATS, HEADER_OF, is_clutter, is_dicom, split_name

ARCHIVES = ("zip", "tar", "tgz", "7z", "rar")
UNREAD_IMAGES = ("mha", "mhd", "npy", "npz", "bmp", "webp", "gipl", "brik", "mif")
BESIDE_SCANS = ("json", "xml", "html", "pdf", "md", "log", "bval", "bvec", "mat", "gif", "raw", "py", "sh")
MOST_SNIFFED = 8  # files of unknown kind, in one folder


@dataclass
class Listing:
    root: Path
    scans: list[Row] = field(default_factory=list)
    dicom: dict[Row, list[str]] = field(default_factory=dict)  # the scans that are folders, and their files
    tables: list[Path] = field(default_factory=list)


def walk(root: Path, findings: Findings) -> Listing:
    """In the order of the names. Links are followed, but each folder is visited once."""
    listing, visited = Listing(root.resolve()), set()
    pending = [(str(listing.root), "")]
    while pending:
        folder, prefix = pending.pop()
        try:
            status = os.stat(folder)  # noqa: PTH116 (pathlib would double the time that a large tree takes)
            if (identity := (status.st_dev, status.st_ino or folder)) in visited:
                continue
            visited.add(identity)
            with os.scandir(folder) as found:
                entries = sorted(
                    (entry for entry in found if not is_clutter(entry.name)), key=lambda e: e.name
                )
            pending += [(entry.path, f"{prefix}{entry.name}/") for entry in entries[::-1] if entry.is_dir()]
            _add_files([entry for entry in entries if not entry.is_dir()], folder, prefix, listing, findings)
        except OSError as error:
            findings.skipped.append((prefix or ".", f"The folder cannot be listed: {error.strerror}."))
    return listing


def _add_files(
    files: list[os.DirEntry[str]], folder: str, prefix: str, listing: Listing, findings: Findings
) -> None:
    names = {entry.name.lower() for entry in files}
    dicom, unknown = [], []
    for entry in files:
        stem, extension = split_name(entry.name)
        path, kind = prefix + entry.name, FORMATS.get(extension)
        if kind == "DICOM":
            dicom.append(entry.path)
        elif kind:
            header = f"{stem}.{HEADER_OF.get(extension)}".lower()
            if header in names or f"{header}.gz" in names:
                continue  # the pair is listed by its header
            scan = Row(path, entry.path, modality="image" if kind == "picture" else "")
            if f"{entry.name.lower()}.gz" in names:
                findings.skipped.append((path, "Its compressed copy is used."))
            else:
                listing.scans.append(scan)
        elif f".{extension}" in TABLE_EXTENSIONS:
            listing.tables.append(Path(entry.path))
        elif extension in ARCHIVES:
            findings.skipped.append((path, "It is an archive. Unpack it first."))
        elif extension in UNREAD_IMAGES:
            findings.skipped.append((path, "Its format is not read. Convert it to NIfTI or PNG."))
        elif extension not in BESIDE_SCANS:
            unknown.append(entry.path)
    if any(is_dicom(Path(file)) for file in unknown[:MOST_SNIFFED]):
        dicom += unknown
    if dicom:
        listing.scans.append(scan := Row(prefix.rstrip("/") or ".", folder, is_folder=True))
        listing.dicom[scan] = dicom
