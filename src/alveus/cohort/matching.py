"""Which scan, and which scanned person, each line of a table is about."""

from collections import Counter
from dataclasses import dataclass, field

from alveus.cohort.identifiers import find_ids, match_ids
from alveus.cohort.rows import Findings, Row, by_subject, counted, some
from alveus.imaging.formats import split_name


@dataclass
class Records:
    """The lines of one table, or of several that make one, such as BIDS's sessions files."""

    rows: list[Row]
    lists_cohort: bool  # so that a line without a scan is worth telling


@dataclass
class Matches:
    histories: dict[str, list[Row]] = field(default_factory=dict)  # all lines about each scanned person
    own: dict[Row, list[Row]] = field(default_factory=dict)  # the lines that name a scan's very file


def match_tables(tables: list[Records], scans: list[Row], findings: Findings) -> Matches:
    """Scans whose paths name no one take their subject from the lines that match them."""
    matches = Matches()
    for table in tables:
        files = _match_files(table.rows, scans, matches)
        people = _match_people(table.rows, scans, matches)
        if table.lists_cohort:
            _report(table.rows, files, people, findings)
    return matches


def _match_files(rows: list[Row], scans: list[Row], matches: Matches) -> dict[Row, Row]:
    files = _by_path(rows, scans) if any(row.path for row in rows) else _by_image(rows, scans)
    for row in rows:
        if scan := files.get(row):
            matches.own.setdefault(scan, []).append(row)
            if row.subject and (row.path or not scan.subject):
                scan.subject = row.subject
        elif row.subject and not files:
            row.path = ""  # the table names other files of the same people
    return files


def _match_people(rows: list[Row], scans: list[Row], matches: Matches) -> dict[str, str]:
    lines = by_subject(rows)
    people = match_ids(lines, by_subject(scans))
    if not any(row.path for row in rows):
        known = {*people.values(), *matches.histories}
        strays = [scan for scan in scans if not (scan.named or scan in matches.own or scan.subject in known)]
        for scan, name in find_ids(set(lines), strays, taken=set(people)).items():
            scan.subject = people.setdefault(name, name)
    for name, subject in people.items():
        matches.histories.setdefault(subject, []).extend(lines[name])
    return people


def _report(rows: list[Row], files: dict[Row, Row], people: dict[str, str], findings: Findings) -> None:
    if loose := [f"{name} as {subject}" for name, subject in sorted(people.items()) if name != subject]:
        findings.note(f"{counted(len(loose), 'ID')} matched in another spelling: {some(loose, 2)}.")
    for row in rows:
        if row in files:
            continue
        if row.path or row.subject not in people:
            findings.rows_without_scan.append(row.path or row.subject or row.image or row.origin)
        elif row.image and files:
            findings.rows_without_scan.append(f"{row.subject}, image {row.image}")


def _by_image(rows: list[Row], scans: list[Row]) -> dict[Row, Row]:
    """By the archive's number, or by an image ID that is a file's name."""
    if not any(row.image for row in rows):
        return {}
    names = {scan: scan.image or _parts(scan.path)[-1].removeprefix("i") for scan in scans}
    numbered = {name: scan for scan, name in sorted(names.items(), key=lambda entry: not entry[0].unfit)}
    found = {row: numbered.get(row.image.casefold().removeprefix("i")) for row in rows if row.image}
    return {row: scan for row, scan in found.items() if scan}


def _by_path(rows: list[Row], scans: list[Row]) -> dict[Row, Row]:
    """The file itself; else the one scan whose path ends in the line's, or the other way round."""
    by_file = {scan.file: scan for scan in scans}
    exact = {row: by_file[row.file] for row in rows if row.file in by_file}
    taken = set(exact.values())
    ending_in: dict[tuple[str, ...], list[Row]] = {}
    called: dict[tuple[str, ...], list[Row]] = {}
    for scan in scans:
        if scan not in taken:
            called.setdefault(_parts(scan.path), []).append(scan)
            for ending in _endings(scan.path):
                ending_in.setdefault(ending, []).append(scan)
    loose = {}
    for row in rows:
        if row.path and row not in exact:
            longer = (called[ending] for ending in _endings(row.path) if ending in called)
            if len(found := ending_in.get(_parts(row.path)) or next(longer, [])) == 1:
                loose[row] = found[0]
    claims = Counter(scan for scan, _ in {(scan, row.path) for row, scan in loose.items()})
    return exact | {row: scan for row, scan in loose.items() if claims[scan] == 1}


def _parts(path: str) -> tuple[str, ...]:
    """Without case or extension."""
    parts = split_name(path)[0].casefold().replace("\\", "/").split("/")
    return tuple(part for part in parts if part not in ("", ".")) or ("",)


def _endings(path: str) -> list[tuple[str, ...]]:
    parts = _parts(path)
    return [parts[start:] for start in range(len(parts))]
