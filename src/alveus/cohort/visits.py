"""Rows grouped into visits, and each person's visits put in order."""

from math import isnan, nan

from alveus.cohort.classes import meaning
from alveus.cohort.dates import session_key, session_months, session_order
from alveus.cohort.rows import DAYS_PER_YEAR, Findings, Row, counted, some
from alveus.runtime.errors import AlveusError

Visit = list[Row]


def number_visits(scans: list[Row], findings: Findings) -> dict[Row, tuple[int, float]]:
    """Each scan's visit, and the years since its person's first."""
    people: dict[object, dict[object, Visit]] = {}
    for scan in scans:
        people.setdefault((scan.source, scan.subject or scan), {}).setdefault(
            (_occasion(scan), meaning(scan.label)), []
        ).append(scan)

    numbers: dict[Row, tuple[int, float]] = {}
    count, unordered = 0, []
    for own in people.values():
        visits = list(own.values())
        if len(visits) > 1:
            if _changes_label_at_once(visits):
                unordered.append(visits[0][0].subject)
            visits = _in_order(visits)
        for visit, years in zip(visits, _years(visits), strict=True):
            numbers |= dict.fromkeys(visit, (count, years))
            count += 1
    if unordered:
        findings.note(
            f"Two labels, but no session, date or age to tell the visits apart, for "
            f"{counted(len(unordered), 'person', 'people')}: {some(unordered)}. The first listed is earlier."
        )
    return numbers


def _occasion(scan: Row) -> object:
    if scan.session:
        return session_key(scan.session)
    return ("day", round(scan.day)) if scan.dated else None if isnan(scan.age) else ("age", scan.age)


def _changes_label_at_once(visits: list[Visit]) -> bool:
    """Whether one occasion has two labels. If it is a named session, that is a mistake in the table."""
    seen: dict[object, Row] = {}
    for scan in (visit[0] for visit in visits if visit[0].label):
        if (other := seen.setdefault(_occasion(scan), scan)) is scan:
            continue
        if not scan.session:
            return True
        raise AlveusError(
            f"Session {scan.session} of {scan.subject} has two labels: {other.label} "
            f"({other.origin or other.path}) and {scan.label} ({scan.origin or scan.path}). "
            "Correct one, or give the visits different names."
        )
    return False


def _in_order(visits: list[Visit]) -> list[Visit]:
    """By date, by age, by name and as listed, using each only if all the visits have it."""
    dated = all(visit[0].dated for visit in visits)
    aged = not any(isnan(visit[0].age) for visit in visits)

    def moment(visit: Visit) -> tuple[float, float, tuple[float, ...]]:
        return _day(visit) if dated else 0, visit[0].age if aged else 0, session_order(visit[0].session)

    return sorted(visits, key=moment)


def _years(visits: list[Visit]) -> list[float]:
    """From dates, else from the months in the visits' names, else from ages that differ."""
    if len(visits) == 1:
        return [0.0 if visits[0][0].subject else nan]
    ages = [visit[0].age for visit in visits]
    for times in (
        [_day(visit) / DAYS_PER_YEAR for visit in visits],
        [session_months(visit[0].session) / 12 for visit in visits],
        ages if len(set(ages)) == len(ages) else [nan],
    ):
        if not any(map(isnan, times)):
            return [round(time - times[0], 3) for time in times]
    return [nan] * len(visits)


def _day(visit: Visit) -> float:
    return min((scan.day for scan in visit if scan.dated), default=nan)
