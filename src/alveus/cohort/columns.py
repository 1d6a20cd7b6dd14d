"""Which column of a table plays which role."""

import re
from functools import lru_cache

from alveus.cohort.headings import HEADINGS, plain
from alveus.cohort.options import ReadOptions
from alveus.cohort.rows import Findings, some
from alveus.cohort.sheets import Sheet
from alveus.imaging.formats import format_named
from alveus.runtime.errors import AlveusError


def find_columns(
    sheet: Sheet, options: ReadOptions, settled: dict[str, str], findings: Findings
) -> dict[str, int]:
    """Each role's column: the one that the user names, that is `settled` for a study, or known by name."""
    names = tuple(map(plain, sheet.header))
    columns: dict[str, int] = {}
    for role, wanted in options.named_columns().items():
        if wanted in sheet.header:
            columns[role] = sheet.header.index(wanted)
        elif plain(wanted) in names:
            columns[role] = names.index(plain(wanted))
    for role, choices in settled.items():
        if present := [name for name in choices.split() if name in names]:
            columns.setdefault(role, names.index(present[0]))
    for role, tiers in _candidates(names).items():
        if settled.get(role) != "" and role not in columns:
            for tier in tiers:
                if free := [one for one in tier if one not in columns.values() and _suits(role, sheet, one)]:
                    columns[role] = _decide(role, free, sheet, options, findings)
                    break
    if "subject" not in columns:  # such as IXI_ID or "Study ID"
        others = [
            one for one, name in enumerate(sheet.header) if re.search(r"(?i:[_ .]id)$|[a-z]I[Dd]$", name)
        ]
        others = [one for one in others if not re.search("image|scan|series|file|mri", names[one])]
        if others := [one for one in others if one not in columns.values()]:
            columns["subject"] = _decide("subject", others, sheet, options, findings)
            findings.note(
                f"In {sheet.path.name}, column {sheet.header[columns['subject']]} names the person."
            )
    return columns


def require_named_columns(sheets: list[Sheet], options: ReadOptions) -> None:
    headings = [heading for sheet in sheets for heading in sheet.header if heading]
    for role, wanted in options.named_columns().items():
        if not sheets:
            raise AlveusError(f"--{role}-column needs a table. Give one with --labels.")
        if plain(wanted) not in map(plain, headings):
            raise AlveusError(
                f"--{role}-column is {wanted!r}, but {sheets[0].path.name} has no such column. "
                f"Give one of {some(list(dict.fromkeys(headings)), 40)}."
            )


@lru_cache(maxsize=64)
def _candidates(names: tuple[str, ...]) -> dict[str, list[list[int]]]:
    found = {
        role: [[index for index, name in enumerate(names) if name in line.split()] for line in lines]
        for role, lines in HEADINGS.items()
    }
    return {role: tiers for role, tiers in found.items() if any(tiers)}


def _suits(role: str, sheet: Sheet, index: int) -> bool:
    """A column called "scan" or "PET" may as well hold numbers or findings, so its cells must name files."""
    if role not in ("path", "pet") or plain(sheet.header[index]) in HEADINGS[role][0].split():
        return True
    return any(
        format_named(cell) or re.search(r"[^\W\d]\w[/\\]|[/\\]\w*[^\W\d]\w", cell) or _is_folder(sheet, cell)
        for cell in set(sheet.file_names(index))
    )


def _is_folder(sheet: Sheet, cell: str) -> bool:
    return 0 < len(cell.encode()) < 200 and cell != "." and (sheet.path.parent / cell).is_dir()


def _decide(role: str, found: list[int], sheet: Sheet, options: ReadOptions, findings: Findings) -> int:
    if len(found) == 1:
        return found[0]
    filled = [index for index in found if any(sheet.column(index))] or found[:1]
    if all(sheet.column(index) == sheet.column(filled[0]) for index in filled):
        return filled[0]
    headings = [sheet.header[index] for index in filled]
    if headings.count(role) == 1:  # the cohort table's own name for it
        others = " or ".join(heading for heading in headings if heading != role)
        findings.note(f"In {sheet.path.name}, column {role} was used, not {others}.")
        return filled[headings.index(role)]
    decidable = hasattr(options, f"{role}_column") and len(set(headings)) == len(headings)
    raise AlveusError(
        f"{sheet.path.name} has {len(filled)} columns that could hold the {role}: {' and '.join(headings)}. "
        + (f"Choose with --{role}-column." if decidable else "Rename or remove one.")
    )
