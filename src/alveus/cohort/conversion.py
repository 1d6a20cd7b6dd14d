"""Stable and progressive MCI: whether a person with MCI at baseline has AD within some months."""

from math import isnan, nan

from alveus.cohort.classes import meaning
from alveus.cohort.dates import session_months
from alveus.cohort.rows import DAYS_PER_MONTH, SAME_VISIT_DAYS, Row, by_subject
from alveus.runtime.errors import AlveusError

MCI = ("mci", "emci", "lmci")
AD = ("ad", "demented")
SLACK_MONTHS = 0.5  # for visits that have a date, but no planned month in their name


def label_conversion(scans: list[Row], histories: dict[str, list[Row]], months: int) -> None:
    """Label each person's baseline scans sMCI or pMCI, and mark all other scans as unfit."""
    followed = False
    for scan in scans:
        if not scan.subject:
            scan.unfit = "It has no person ID, and so no history."
    for subject, own in by_subject(scans).items():
        visits = [row for row in histories.get(subject, []) if row.label and not isnan(_months(row, row))]
        if not visits:
            for scan in own:
                scan.unfit = "The person has no diagnosis with a date or a month."
            continue
        baseline = _earliest(visits)
        course = [(_months(row, baseline), meaning(row.label)) for row in visits]
        followed |= any(month > 0 for month, _ in course)
        label, reason = _outcome(meaning(baseline.label), course, months)
        since = {scan: _months(scan, baseline) for scan in own}
        first = min((month for month in since.values() if not isnan(month)), default=0)
        for scan, month in since.items():
            early = month <= first + SLACK_MONTHS and month * DAYS_PER_MONTH <= SAME_VISIT_DAYS
            at_baseline = meaning(scan.label) in MCI and (early or (isnan(month) and len(own) == 1))
            at_baseline |= (
                isnan(month) and len(own) == 1 and not scan.label
            )  # the person's only, undated scan
            scan.label, scan.unfit = label, reason or ("" if at_baseline else "It is not the baseline scan.")
    if not followed:
        raise AlveusError(
            "--conversion needs each person's diagnoses over time, but no table has a later visit. Give "
            "--labels a table with a diagnosis and a date or month (m12) for each visit, such as DXSUM."
        )


def _outcome(first: str, course: list[tuple[float, str]], months: int) -> tuple[str, str]:
    """The label, or else why there is none."""
    if first not in MCI:
        return "", "The person did not have MCI at baseline."
    if any(diagnosis in AD and month <= months + SLACK_MONTHS for month, diagnosis in course):
        return "pMCI", ""
    if any(month >= months - SLACK_MONTHS for month, _ in course):
        return "sMCI", ""
    return "", f"The person did not convert, but was followed for less than {months} months."


def _earliest(visits: list[Row]) -> Row:
    earliest = visits[0]
    for row in visits:
        if _months(row, earliest) < 0 or (_months(row, earliest) == 0 and row.days_from(earliest) > 0):
            earliest = row  # of screening and baseline, the later
    return earliest


def _months(row: Row, baseline: Row) -> float:
    """As planned where both visits' names say so, since a visit is seldom on its day; else by date or age."""
    planned = session_months(row.session) - session_months(baseline.session)
    elapsed = row.days_from(baseline) / DAYS_PER_MONTH, 12 * (row.age - baseline.age)
    return next((months for months in (planned, *elapsed) if not isnan(months)), nan)
