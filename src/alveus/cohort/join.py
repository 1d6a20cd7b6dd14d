"""Each scan takes what the tables say about its file, its visit and its person."""

import re
from dataclasses import replace
from math import isnan

from alveus.cohort.classes import BROADER, meaning
from alveus.cohort.dates import session_key
from alveus.cohort.matching import Records, match_tables
from alveus.cohort.rows import SAME_VISIT_DAYS, Findings, Row, counted, some
from alveus.imaging.formats import split_name
from alveus.runtime.errors import AlveusError

OF_A_PERSON = ("sex", "site", "fold", "entry", "born")
OF_A_FILE = ("session", "day", "age", "slice", "part", "modality", "space", "pet", "pet_file", *OF_A_PERSON)


def join(scans: list[Row], tables: list[Records], findings: Findings) -> dict[str, list[Row]]:
    """Fill in the scans, and return each person's lines. Of tables that disagree, the earlier one wins."""
    matches = match_tables(tables, scans, findings)
    for history in matches.histories.values():
        history += _dated_copies(history)
    lines = [row for history in matches.histories.values() for row in history]
    labelled = any(row.label for table in tables for row in table.rows)
    by_entry = not labelled and any(row.entry for row in lines)
    if by_entry:
        findings.note(
            "Labels are the diagnosis at entry, which later scans may have outgrown. "
            "A table of visits, such as ADNI's DXSUM, gives each scan its own."
        )
    sessions = {session_key(row.session) for row in lines if row.session}
    _sessions_from_paths(scans, sessions)
    sessions_agree = any(session_key(scan.session) in sessions for scan in scans)

    unplaced = []
    for scan in scans:
        own, history = matches.own.get(scan, []), matches.histories.get(scan.subject, [])
        scan.unlisted = not own and not history
        _take(scan, own, [row for row in history if not row.path], sessions_agree)
        if by_entry:
            scan.label = scan.entry or scan.label
        elif scan.label == "MCI" and BROADER.get(meaning(scan.entry)) == "MCI":
            scan.label = scan.entry  # ADNI tells early from late MCI at entry alone
        if not scan.label and not scan.unfit and not own and any(row.label for row in history):
            unplaced.append(scan.path)
    if unplaced:
        findings.note(
            f"No label for {counted(len(unplaced), 'scan')} whose person has one, as no labelled visit has "
            f"the same name or lies within {SAME_VISIT_DAYS} days: {some(unplaced)}."
        )
    return matches.histories


def _dated_copies(history: list[Row]) -> list[Row]:
    """AIBL's diagnoses have only a visit's name; they are repeated for each date that other lines give it."""
    undated = [row for row in history if row.label and row.session and not row.dated]
    days = {(session_key(row.session), row.day) for row in history if row.dated} if undated else set()
    return [
        replace(row, day=day)
        for row in undated
        for key, day in sorted(days)
        if key == session_key(row.session)
    ]


def _sessions_from_paths(scans: list[Row], sessions: set[str]) -> None:
    for scan in scans:
        if sessions and not scan.session and not scan.named:
            words = [*scan.path.split("/")[:-1], *re.findall(r"[^\W_]+", split_name(scan.path)[0])]
            found = [word for word in words if word[:1].isalpha() and session_key(word) in sessions]
            found = [word for word in found if word.casefold() != "t1" and word != scan.subject]
            if len({session_key(word) for word in found}) == 1:
                scan.session = found[0]


def _take(scan: Row, own: list[Row], history: list[Row], sessions_agree: bool) -> None:
    for row in own:
        if row.path and row.dated:
            scan.day = row.day
        if row.path and row.modality:
            scan.modality, scan.unfit = row.modality, ""
        scan.fill(row, OF_A_FILE if row.path else ("day", "age") if row.dated else ("session", "age"))
    visits = _visits_of(scan, history, sessions_agree)
    timeless = [
        row for row in history if not row.session and not row.dated and not (row.image and scan.image)
    ]
    # What a person is called in general yields to what was found at each visit.
    followed = any(row.label for row in history if row.session or row.dated)
    candidates = visits if followed else visits + timeless
    sources = [row for row in own if row.label] or [row for row in candidates if row.label]
    if sources:
        _require_one_label(scan, sources)
        scan.label = sources[0].label
        if scan.dated:
            scan.fill(sources[0], ["session"])
    for row in own + visits + history:
        scan.fill(row, OF_A_PERSON)
    for row in visits:
        scan.fill(row, ["age"])
    scan.reckon_age()
    for row in timeless:
        scan.fill(row, ["age"])


def _visits_of(scan: Row, history: list[Row], sessions_agree: bool) -> list[Row]:
    """The lines about the scan's visit: by date, the nearest first, and else by the visit's name."""
    key = session_key(scan.session) if scan.session and sessions_agree else None
    named = [row for row in history if row.session and session_key(row.session) == key]
    if named and not scan.dated:
        for row in named:
            scan.fill(row, ["day"])
        history = [row for row in history if not row.session]  # no other named visit lends its label
    distances = {row: abs(days) for row in history if not isnan(days := scan.days_from(row))}
    near = sorted((row for row in distances if distances[row] <= SAME_VISIT_DAYS), key=distances.__getitem__)
    found = near + [row for row in named if row not in distances]
    visits = [row for row in history if row.label and (row.dated or row.session)]
    if named or not visits or any(row in distances or (key and row.session) for row in visits):
        return found
    # Nothing places the scan among the person's visits. That is no matter if they all agree.
    agreed = len({meaning(row.label) for row in visits}) == 1
    return [*found, replace(visits[0], session="")] if agreed else found


def _require_one_label(scan: Row, sources: list[Row]) -> None:
    first = sources[0]
    for row in sources[1:]:
        same_table = row.origin.rpartition(",")[0] == first.origin.rpartition(",")[0]
        same_visit = row.session == first.session and not row.dated and not first.dated
        if same_table and same_visit and meaning(row.label) != meaning(first.label):
            raise AlveusError(
                f"{first.origin}, and line {row.origin.split()[-1]}, label {first.subject or scan.path} as "
                f"{first.label} and as {row.label}. Correct one, or add a session or date column to tell the "
                "visits apart."
            )
