"""A table's lines as rows: each cell under its role, and with its meaning."""

import re
from collections.abc import Callable
from math import isnan
from typing import Any

from alveus.cohort import cells
from alveus.cohort.columns import find_columns
from alveus.cohort.dates import YEAR_FIRST, YEAR_LAST, days_in_column, midyear
from alveus.cohort.headings import plain
from alveus.cohort.identifiers import split_study_id
from alveus.cohort.options import ReadOptions
from alveus.cohort.rows import DAYS_PER_YEAR, Findings, Row, by_subject, counted
from alveus.cohort.sheets import Sheet
from alveus.cohort.studies import FROM_RATINGS, SEX_CODES, StudyTable, study_table
from alveus.runtime.errors import AlveusError

SCIENTIFIC = re.compile(r"\d[.,]?(\d*)E\+(\d\d)")  # how a spreadsheet shows a long number


def read_records(
    sheet: Sheet, options: ReadOptions, findings: Findings, scans_are_dated: bool = False
) -> tuple[list[Row], set[str]]:
    """A row per line, and the roles that the table has."""
    study = study_table(sheet.header)
    settled = {} if study is None else study.columns | ({"label": study.labels} if study.labels else {})
    columns = find_columns(sheet, options, settled, findings)
    findings.tables.append(sheet.path)
    if sheet.remark:
        findings.note(sheet.remark)

    values: dict[str, list[Any]] = {"origin": [sheet.place(row) for row in range(len(sheet.lines))]}
    for role, name, meaning in _MEANINGS:
        if role in columns:
            values[name] = [meaning(cell) for cell in sheet.column(columns[role])]
    for role in ("path", "pet"):
        if role in columns:
            values[role] = sheet.file_names(columns[role])
    for role in ("age", "sex", "slice"):
        if role in columns:
            values[role] = _understood(role, sheet, columns[role], study is not None, findings)
    if "subject" in columns:
        values["subject"] = _subjects(sheet, columns["subject"], findings)
    for role in ("label", "entry"):
        if role in columns:
            values[role] = _labels(sheet, columns[role], study, role == "label" and not options.label_column)
    if study and study.ratings and not options.label_column:
        findings.note(FROM_RATINGS.format(sheet.header[columns["label"]]))

    rows = [Row(**dict(zip(values, line, strict=True))) for line in zip(*values.values(), strict=True)]
    _add_dates(rows, sheet, columns, options, study is not None, scans_are_dated)
    for row in rows:
        split_study_id(row)
    if study and study.age_at_entry:
        _age_from_entry(rows)
    return rows, set(columns)


_MEANINGS: tuple[tuple[str, str, Callable[[str], Any]], ...] = (  # role, field of Row, meaning of a cell
    ("session", "session", cells.to_code),
    ("site", "site", cells.to_code),
    ("fold", "fold", cells.to_code),
    ("modality", "modality", cells.to_code),
    ("space", "space", cells.to_code),
    ("part", "part", lambda cell: cells.PARTS.get(plain(cell), "")),
    ("image", "image", lambda cell: re.sub(r"^[Ii](?=\d+$)", "", cells.to_code(cells.ungrouped(cell)))),
    ("birth", "born", midyear),
    ("days", "day", lambda cell: cells.to_number(cells.ungrouped(cell))),
    ("years", "day", lambda cell: cells.to_number(cell) * DAYS_PER_YEAR),
)


def _subjects(sheet: Sheet, index: int, findings: Findings) -> list[str]:
    """IDs are text, but what pandas and spreadsheets do to a column of numbers is undone."""
    ids = ["" if cell.casefold() in cells.NOT_GIVEN else cell for cell in sheet.column(index)]
    for row, subject in enumerate(ids):
        if (found := SCIENTIFIC.fullmatch(subject)) and len(found[1]) == int(found[2]):  # no digit is lost
            ids[row] = subject[0] + found[1]
        elif found:
            raise AlveusError(
                f"{sheet.place(row)}: a spreadsheet has rounded the ID to {subject}, so people cannot be "
                "told apart. Format the column as text, and enter the IDs again."
            )
    if all(re.fullmatch(r"(\d+[.,]00?)?", subject) for subject in ids):
        ids = [cells.to_code(subject) for subject in ids]
    if any(map(str.isdigit, ids)):
        ids = [cells.ungrouped(subject) for subject in ids]
    spelled = cells.one_spelling(ids)
    if other := next(((old, new) for old, new in zip(ids, spelled, strict=True) if old != new), None):
        findings.note(f"IDs that differ only in case, such as {' and '.join(other)}, count as one person.")
    return spelled


def _labels(sheet: Sheet, index: int, study: StudyTable | None, by_default: bool) -> list[str]:
    if study is None or (study.ratings and not by_default):
        return cells.one_spelling([cells.to_code(cell) for cell in sheet.column(index)])
    names = [plain(heading) for heading in sheet.header]
    sources = [names.index(name) for name in study.labels.split() if name in names] if by_default else []
    decoded = [_decoded(sheet.column(one), study.codes.get(names[one], {})) for one in sources or [index]]
    return cells.one_spelling([next(filter(None, line), "") for line in zip(*decoded, strict=True)])


def _decoded(column: list[str], codes: dict[str, str]) -> list[str]:
    found = [
        cell if isnan(number := cells.to_number(cell)) else f"{number:g}"
        for cell in map(cells.to_code, column)
    ]
    if (
        "1" in codes and "0" in found and "0" not in codes
    ):  # the user's own numbers, under the study's heading
        return found
    return [
        codes.get(cell.casefold(), "" if "1" in codes and re.search(r"\d", cell) else cell) for cell in found
    ]


def _understood(role: str, sheet: Sheet, index: int, of_study: bool, findings: Findings) -> list[Any]:
    """Ages, sexes or slices. What makes no sense is not worth a refusal: it is noted, and left unknown."""
    heading, column = sheet.header[index], sheet.column(index)
    values: list[Any]
    if role == "sex":
        legend = re.findall(r"(\d) ?[=:] ?([a-z]+)", heading.lower())  # as in "Sex (1=m, 2=f)"
        codes = SEX_CODES if of_study or plain(heading) == "ptgender" else {}
        codes = cells.SEXES | codes | {code: cells.SEXES.get(word, "") for code, word in legend}
        values = [codes.get(cells.to_code(cell).casefold(), "") for cell in column]
    else:
        values = list(map(cells.to_age if role == "age" else cells.to_number, column))
    unclear = [
        row
        for row, value in enumerate(values)
        if (value == "" or value != value) and not cells.is_missing(column[row])
    ]
    if unclear:
        form = {"sex": "F or M", "age": "years", "slice": "a number"}[role]
        findings.note(
            f"The {role} is left unknown in {counted(len(unclear), 'row')}, first in "
            f"{sheet.place(unclear[0])}: column {heading} should hold {form}."
        )
    return values


def _add_dates(
    rows: list[Row], sheet: Sheet, columns: dict[str, int], options: ReadOptions, of_study: bool, needed: bool
) -> None:
    """Dates are read only where something depends on them, so that a doubtful one is no needless obstacle."""
    index = columns.get("date")
    sessions = {row.session for row in rows} - {""}
    if index is None and sessions and all(YEAR_FIRST.match(one) or YEAR_LAST.match(one) for one in sessions):
        index = columns["session"]
    if index is None:
        return
    visits = {(row.subject, cell) for row, cell in zip(rows, sheet.column(index), strict=True) if row.subject}
    try:
        days = days_in_column(sheet, index, options.date_order, "MDY" if of_study else None)
    except AlveusError:
        if needed or len(visits) > len(by_subject(rows)):
            raise
        return
    if not all(map(isnan, days)):
        for row, day in zip(rows, days, strict=True):
            row.day = day


def _age_from_entry(rows: list[Row]) -> None:
    for own in by_subject(rows).values():
        entered = min((row.day for row in own if row.dated), default=0)
        for row in own:
            row.born, row.age = entered - row.age * DAYS_PER_YEAR, float("nan")
