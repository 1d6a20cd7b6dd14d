"""A cohort from a table, a folder or single scans."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from alveus.cohort.cohort import COLUMNS, Cohort
from alveus.cohort.conversion import label_conversion
from alveus.cohort.folder import NO_CONVENTION, describe_scans, name_sessions
from alveus.cohort.join import join
from alveus.cohort.label_tables import find_tables
from alveus.cohort.listed import read_listed
from alveus.cohort.matching import Records
from alveus.cohort.options import ReadOptions
from alveus.cohort.rows import Findings, Row, by_subject, counted, some
from alveus.cohort.selection import select_kind
from alveus.cohort.sheets import TABLE_EXTENSIONS
from alveus.cohort.single_scans import as_one_study, single_scans
from alveus.cohort.visits import number_visits
from alveus.cohort.walk import Listing, walk
from alveus.runtime.errors import AlveusError


def read_cohort(source: Path, options: ReadOptions) -> Cohort:
    """A cohort table, or a folder in any layout. A missing file stays a row, and fails later."""
    source = Path(source).expanduser()
    if not source.exists():
        raise AlveusError(f"{source} does not exist. Give a cohort table or a folder of scans.")
    findings = Findings()
    if source.is_dir():
        scans = _from_folder(source, walk(source, findings), options, findings, spare_strangers=False)
    elif _is_table(source):
        scans = _from_table(source, options, findings)
        if not any(os.path.lexists(scan.file) for scan in scans):
            raise AlveusError(
                f"None of the scans in {source.name} exists; the first should be {scans[0].file}. "
                "Paths are relative to the table, so move it or correct them."
            )
    else:
        raise AlveusError(
            f"{source.name} is not a cohort. Give a CSV, TSV or xlsx table, or an unpacked folder."
        )
    return _cohort(scans, options, findings)


def read_inputs(inputs: Sequence[Path], options: ReadOptions) -> Cohort:
    """Scans, DICOM folders and cohorts, mixed. A bad scan stays a row, and fails later, alone."""
    findings = Findings()
    paths = list(dict.fromkeys(Path(path).expanduser() for path in inputs))
    if not paths:
        raise AlveusError("No input was given. Name a scan, a folder or a cohort table.")
    singles = single_scans([path for path in paths if not path.is_dir() and not _is_table(path)], options)
    scans: list[Row] = []
    loose: list[Row] = []
    for path in paths:
        if not path.is_dir() and not _is_table(path):
            found = [singles[path]] if path in singles else []
            loose += found
        elif _is_table(path):
            found = _from_table(path, options, findings)
        elif study := as_one_study(path, listing := walk(path, findings), options):
            loose += (found := [study])
        else:
            found = _from_folder(path, listing, options, findings, spare_strangers=True)
            if len(paths) > 1:
                _from_outside(found, path)
        if path not in singles:
            for scan in found:
                scan.source = str(path)
        scans += found
    if loose and options.labels:
        _with_labels(loose, options, findings)
    if findings.skipped:
        findings.note(f"Skipped {counted(len(findings.skipped), 'file')}. {_commonest_reason(findings)}")
    return _cohort(scans, options, findings)


def _from_folder(
    source: Path, listing: Listing, options: ReadOptions, findings: Findings, spare_strangers: bool
) -> list[Row]:
    layout = describe_scans(listing, options.modality, findings)
    scans = listing.scans
    tables = find_tables(
        listing, layout != NO_CONVENTION or any(scan.named for scan in scans), options, findings
    )
    histories = _joined(scans, tables, options, findings)
    name_sessions(scans, layout)
    select_kind(scans, options.modality, spare_strangers and layout == NO_CONVENTION, findings)
    scans = findings.without_unfit(scans)
    if options.labels and scans and all(scan.unlisted for scan in scans):
        raise AlveusError(
            f"No line of {options.labels.name} matches a scan in {source}. The table has "
            f"{some(list(dict.fromkeys(findings.rows_without_scan))) or 'no rows'}, and the folder "
            f"{some([scan.path for scan in scans])}. Use the same IDs, or see --subject-column."
        )
    for scan in scans:
        scan.path = str(source) if scan.path == "." else scan.path
    return _finished(scans, histories, source, options, findings)


def _from_table(source: Path, options: ReadOptions, findings: Findings) -> list[Row]:
    scans = read_listed(source, options, findings)
    histories = _with_labels(scans, options, findings) if options.labels else by_subject(scans)
    for scan in scans:
        if options.modality and scan.modality not in ("", "image", options.modality):
            scan.unfit = f"Its modality is {scan.modality}, and --modality is {options.modality}."
    return _finished(findings.without_unfit(scans), histories, source, options, findings)


def _with_labels(scans: list[Row], options: ReadOptions, findings: Findings) -> dict[str, list[Row]]:
    for scan in scans:
        scan.named = bool(scan.subject)
    tables = find_tables(Listing(Path(), scans), False, options, findings)
    return _joined(scans, tables, options, findings)


def _joined(
    scans: list[Row], tables: list[Records], options: ReadOptions, findings: Findings
) -> dict[str, list[Row]]:
    if options.labels and any(row.label or row.entry for table in tables for row in table.rows):
        for scan in scans:
            scan.label = ""  # the table that was asked for decides alone
    return join(scans, tables, findings) if tables else {}


def _finished(
    scans: list[Row], histories: dict[str, list[Row]], source: Path, options: ReadOptions, findings: Findings
) -> list[Row]:
    if options.conversion and scans:
        label_conversion(scans, histories, options.conversion)
        scans = findings.without_unfit(scans)
    if not scans:
        advice = (
            _commonest_reason(findings) or "Give a folder of NIfTI, DICOM or other scans, or a table of them."
        )
        raise AlveusError(f"{source} holds no scan that can be used. {advice}")
    return scans


def _cohort(scans: list[Row], options: ReadOptions, findings: Findings) -> Cohort:
    for scan in scans:
        scan.modality = scan.modality or options.modality or ""
        scan.space = scan.space or options.space or ""
    visits = number_visits(scans, findings)
    values = {name: [getattr(scan, name) for scan in scans] for name in COLUMNS if hasattr(Row, name)}
    values["visit"], values["years"] = map(list, zip(*(visits[scan] for scan in scans), strict=True))
    table = pd.DataFrame(values)[list(COLUMNS)].astype(COLUMNS)

    absent = list(dict.fromkeys(findings.rows_without_scan))
    unlisted = [scan.path for scan in scans if scan.unlisted]
    if absent:
        findings.note(f"{counted(len(absent), 'row')} without a scan: {some(absent)}.")
    if unlisted:
        findings.note(f"{counted(len(unlisted), 'scan')} without a row: {some(unlisted)}.")
    skipped = pd.DataFrame(findings.skipped, columns=["path", "reason"], dtype=str)
    layout = " and ".join(dict.fromkeys(findings.layouts)) or "scans"
    return Cohort(table, skipped, findings.notes, layout, absent, unlisted, findings.tables)


def _from_outside(scans: list[Row], folder: Path) -> None:
    """Among several inputs, a path must say which folder it is in."""
    for scan in scans:
        if scan.path != str(folder):
            scan.path, scan.pet = (folder / scan.path).as_posix(), scan.pet and (folder / scan.pet).as_posix()


def _commonest_reason(findings: Findings) -> str:
    for reason, _ in Counter(reason for _, reason in findings.skipped).most_common(1):
        return f"{some([path for path, why in findings.skipped if why == reason], 1)}: {reason}"
    return ""


def _is_table(path: Path) -> bool:
    return path.suffix.lower() in TABLE_EXTENSIONS and not path.is_dir()
