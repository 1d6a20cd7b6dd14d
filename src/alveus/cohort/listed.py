"""A cohort table: one line for each scan, which names its file."""

import os
import unicodedata
from pathlib import Path

from alveus.cohort.cells import MODALITIES, to_space
from alveus.cohort.classes import meaning
from alveus.cohort.columns import require_named_columns
from alveus.cohort.headings import plain
from alveus.cohort.layouts.bids import GRAY_MATTER_MAP
from alveus.cohort.options import ReadOptions
from alveus.cohort.records import read_records
from alveus.cohort.rows import Findings, Row, some
from alveus.cohort.sheets import read_sheet
from alveus.imaging.formats import format_named
from alveus.runtime.errors import AlveusError


def read_listed(table: Path, options: ReadOptions, findings: Findings) -> list[Row]:
    sheet = read_sheet(table, options.named_columns().values())
    if options.labels is None:
        require_named_columns([sheet], options)
    rows, roles = read_records(sheet, options, findings)
    if not rows:
        raise AlveusError(f"{table.name} has no rows under its header. List a scan on each line.")
    if "path" not in roles:
        raise AlveusError(
            f"{table.name} has no path column among {some(sheet.header, 20)}. Name it with --path-column. "
            f"Or, if the table holds only labels, give the folder of scans and --labels {table.name}."
        )
    locate_files(rows, table, strict=True)
    findings.layouts.append("table")

    first_of: dict[tuple[str, str], Row] = {}
    for row, (_, cells) in zip(rows, sheet.lines, strict=True):
        row.label = row.label if "label" in roles else row.entry
        row.reckon_age()
        if not row.path or _is_remark(row, cells):
            findings.skipped.append((row.origin, "The line names no scan."))
            if row.subject and not row.path:
                findings.rows_without_scan.append(row.subject)
        elif (first := first_of.setdefault((row.file, row.subject), row)) is not row:
            if meaning(first.label) != meaning(row.label):
                raise AlveusError(
                    f"{row.origin}, lists {row.path} again, with the label {row.label!r} in place of "
                    f"{first.label!r}. Remove one of the two lines."
                )
            findings.skipped.append((row.path, "It is listed twice, and used once."))
    return list(first_of.values())


def locate_files(rows: list[Row], table: Path, strict: bool) -> None:
    """Find the files that the lines name, and settle modality and space. If `strict`, unknown ones refuse."""
    folder = table.parent.resolve() if any(row.path or row.pet for row in rows) else table.parent
    for row in rows:
        row.file, row.pet_file = _located(row.path, folder), _located(row.pet, folder)
        modality, space = MODALITIES.get(plain(row.modality), ""), to_space(row.space)
        if format_named(row.path) == "picture":
            row.modality, modality = "", "image"
        if strict and row.path and row.modality and not modality:
            raise AlveusError(
                f"{row.origin}: the modality is {row.modality!r}. Write T1, FDG or GM, or remove the line."
            )
        if strict and row.path and row.space and not space:
            raise AlveusError(f"{row.origin}: the space is {row.space!r}. Write native or MNI.")
        if not modality and GRAY_MATTER_MAP.match(row.file.rpartition(os.sep)[2]):
            modality, space = "GM", "MNI"
        row.modality, row.space = modality, space


def _located(cell: str, folder: Path) -> str:
    """The absolute path. Windows writes backslashes, and macOS stores accents apart from their letters."""
    if not cell:
        return ""
    slashed = cell.replace("\\", "/")
    spellings = [cell, slashed, *(unicodedata.normalize(form, slashed) for form in ("NFC", "NFD"))]
    paths = [os.path.normpath(folder / _from_home(one)) for one in dict.fromkeys(spellings)]
    return paths[0] if len(paths) == 1 else next(filter(os.path.lexists, paths), paths[-1])


def _from_home(path: str) -> str | Path:
    return Path.home() / path[2:] if path.startswith("~/") else path


def _is_remark(row: Row, cells: list[str]) -> bool:
    """A total, a footnote or a line that is commented out."""
    remark = cells[0].startswith("#") or plain(row.path) in ("total", "totals", "sum", "mean", "average")
    alone = len(cells) > 1 and sum(map(bool, cells)) == 1 and not format_named(row.path)
    return (remark or alone) and not os.path.lexists(row.file)
