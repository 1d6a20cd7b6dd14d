"""Which tables speak about a folder's scans: the user's, and those that came with the scans."""

from itertools import combinations
from pathlib import Path

from alveus.cohort.columns import require_named_columns
from alveus.cohort.headings import HEADINGS, plain
from alveus.cohort.layouts.bids import NOT_RAW
from alveus.cohort.listed import locate_files
from alveus.cohort.matching import Records
from alveus.cohort.options import ReadOptions
from alveus.cohort.records import read_records
from alveus.cohort.rows import Findings, Row, some
from alveus.cohort.sheets import TABLE_EXTENSIONS, Sheet, read_sheet
from alveus.cohort.studies import StudyTable, study_table
from alveus.cohort.walk import Listing, walk
from alveus.imaging.formats import is_clutter
from alveus.runtime.errors import AlveusError

PEOPLE = "participants.tsv"
MOST_NEIGHBOURS = 200  # tables that are looked into, beside the user's or in the download


def find_tables(
    listing: Listing, is_download: bool, options: ReadOptions, findings: Findings
) -> list[Records]:
    """The tables' lines, those that decide the labels first."""
    given = _given(options.labels)
    nearby = [table for table in listing.tables if table.suffix.lower() != ".txt" and table not in given]
    people, sessions = _bids_tables(nearby, listing.root)
    others = [table for table in nearby if table not in people and not table.name.startswith("sub-")]
    if is_download and options.labels is not None and options.labels.is_file():
        others += [table for table in _beside(options.labels) if table not in given + others + people]
    studies = _study_tables(others) if is_download else {}
    if not given and not people and not sessions:
        given = [table for table, study in studies.items() if _has_labels(study)]
        given = given or _table_on_top(listing, others, findings)
    supporting = [table for table in _supporting(studies, given) if table not in given]
    deciding = {*given, *people, *sessions} if all(table.name == PEOPLE for table in given) else set(given)

    expected = options.named_columns().values()
    sheets = {table: read_sheet(table, expected) for table in given + sessions + people + supporting}
    require_named_columns(list(sheets.values()), options)
    dated = any(scan.dated for scan in listing.scans)
    rows: dict[Path, list[Row]] = {}
    for table, sheet in sheets.items():
        try:
            rows[table] = _read(sheet, table in deciding, dated, options, findings)
        except AlveusError as error:
            if table in deciding:
                raise
            findings.note(f"A table that came with the scans was not used. {error}")
            rows[table] = []
    _require_one_data_set({table: {row.subject for row in rows[table]} for table in people})
    if unasked := [table.name for table in given + supporting if table != _resolved(options.labels)]:
        findings.note(f"Joined to the scans: {some(unasked, 8)}.")
    found = [Records(rows[table], lists_cohort=True) for table in given]
    found += [Records([row for table in sessions for row in rows[table]], lists_cohort=False)]
    found += [Records(rows[table], table in deciding) for table in people + supporting]
    return found if sheets else []


def _read(sheet: Sheet, decides: bool, dated: bool, options: ReadOptions, findings: Findings) -> list[Row]:
    rows, roles = read_records(sheet, options, findings, scans_are_dated=dated)
    if "subject" not in roles and _lists_sessions(sheet.path):
        for row in rows:
            row.subject = sheet.path.parent.name
    elif not roles & {"subject", "path", "image"}:
        raise AlveusError(
            f"{sheet.path.name} has no column of person IDs or file names among {some(sheet.header, 20)}. "
            "Name it with --subject-column or --path-column, and check that the table has a header."
        )
    if sheet.path == _resolved(options.labels) and not roles & {"label", "entry"}:
        findings.note(
            f"{sheet.path.name} has no column of labels among {some(sheet.header, 20)}; see --label-column."
        )
    locate_files(rows, sheet.path, strict=False)
    if not decides:
        for row in rows:
            row.label = ""
    return rows


def _given(labels: Path | None) -> list[Path]:
    if labels is None:
        return []
    if not labels.is_dir():
        return [labels.parent.resolve() / labels.name]
    tables = [table for table in walk(labels, Findings()).tables if table.suffix.lower() != ".txt"]
    studies = _study_tables(tables)
    chosen = [table for table, study in studies.items() if _has_labels(study)]
    if not chosen and len(tables) != 1:
        raise AlveusError(
            f"--labels {labels} holds no table of diagnoses from ADNI, AIBL or OASIS. Name the table itself."
        )
    return (chosen or tables) + [table for table in _supporting(studies, chosen) if table not in chosen]


def _study_tables(tables: list[Path]) -> dict[Path, StudyTable]:
    """Those that a study published, with diagnoses at each visit before diagnoses at entry."""
    found = {}
    for table in tables[:MOST_NEIGHBOURS]:
        if study := study_table(_header(table)):
            found[table] = study
    return dict(sorted(found.items(), key=lambda entry: (not entry[1].labels, entry[1].age_at_entry)))


def _has_labels(study: StudyTable) -> bool:
    return bool(study.labels or study.columns.get("entry"))


def _supporting(studies: dict[Path, StudyTable], given: list[Path]) -> list[Path]:
    """The tables that may add dates, ages and sexes. Only AIBL needs another table's dates."""
    undated = any(
        "dxcurren" in (names := set(map(plain, _header(one)))) and "examdate" not in names for one in given
    )
    return [table for table, study in studies.items() if undated or study.name != "visit dates"]


def _table_on_top(listing: Listing, tables: list[Path], findings: Findings) -> list[Path]:
    """The one table of labels that lies directly in the folder."""

    def has(role: str, names: set[str]) -> bool:
        return bool(names.intersection(" ".join(HEADINGS[role]).split()))

    headers = {table: set(map(plain, _header(table))) for table in tables if table.parent == listing.root}
    found = [
        table
        for table, names in headers.items()
        if has("label", names) and (has("subject", names) or has("path", names)) and "predicted" not in names
    ]
    if unused := [table.name for table in headers if len(found) != 1]:
        findings.note(f"Not used: {some(unused)}. To join a table to the scans, give it with --labels.")
    return found if len(found) == 1 else []


def _header(table: Path) -> list[str]:
    try:
        return read_sheet(table, header_only=True).header
    except AlveusError:  # no one asked for this file
        return []


def _beside(table: Path) -> list[Path]:
    files = sorted(table.parent.resolve().iterdir())
    return [file for file in files if file.suffix.lower() in TABLE_EXTENSIONS and not is_clutter(file.name)]


def _bids_tables(tables: list[Path], root: Path) -> tuple[list[Path], list[Path]]:
    """The lists of people and of sessions, but not their copies among the derivatives."""
    raw = [table for table in tables if not NOT_RAW.search(str(table)[len(str(root)) :].replace("\\", "/"))]
    return [table for table in raw if table.name == PEOPLE and _header(table)], list(
        filter(_lists_sessions, raw)
    )


def _require_one_data_set(people: dict[Path, set[str]]) -> None:
    for first, second in combinations(people, 2):
        if people[first] & people[second]:
            raise AlveusError(
                f"{first.parent} and {second.parent} are BIDS data sets that use the same IDs. Give one of "
                "them, or join their tables from `alveus check --out` and make the IDs distinct."
            )


def _lists_sessions(table: Path) -> bool:
    return table.name == f"{table.parent.name}_sessions.tsv"


def _resolved(labels: Path | None) -> Path | None:
    return labels and labels.parent.resolve() / labels.name
