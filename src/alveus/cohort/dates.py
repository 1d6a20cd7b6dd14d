"""Dates as day numbers, and the order of visits that have only names."""

import re
from datetime import date
from functools import lru_cache
from math import nan

from alveus.cohort.cells import is_missing
from alveus.cohort.sheets import Sheet
from alveus.runtime.errors import AlveusError

YEAR_FIRST = re.compile(r"((?:19|20)\d\d)(?:[-/.](\d\d?)[-/.](\d\d?)|(\d\d)(\d\d))(?!\d)")
YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?!\d)")
MONTH_NAMED = re.compile(
    r"(?:[a-z]+day,? )?(?:(\d\d?)(?:st|nd|rd|th|\.)?[-/ ]?([a-z]{3})[a-z]*"
    r"|([a-z]{3})[a-z]*\.?[- ](\d\d?)(?:st|nd|rd|th)?)"
    r"[-/., ]*(\d{4}|\d\d)(?!\d)"
)
MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
SPREADSHEET_EPOCH = date(1899, 12, 30).toordinal()
SCREENING = ("sc", "scmri", "screen", "screening")
BASELINE = ("bl", "base", "baseline", "m0", "pre", "initial", "first")


def days_in_column(sheet: Sheet, index: int, order: str | None, usual_order: str | None) -> list[float]:
    """Each date's day number. Whether days or months come first must follow from the column, or be stated."""
    cells = sheet.column(index)
    pairs = [(row, found) for row, cell in enumerate(cells) if (found := YEAR_LAST.match(cell))]
    if order is None and any(int(found[1]) > 12 for _, found in pairs):
        order = "DMY"
    elif order is None and any(int(found[3]) > 12 for _, found in pairs):
        order = "MDY"
    order = order or ("DMY" if all(found[2] == "." for _, found in pairs) else usual_order)
    if order is None and (doubtful := [row for row, found in pairs if int(found[1]) != int(found[3])]):
        raise AlveusError(
            f"{sheet.place(doubtful[0])}: the date {cells[doubtful[0]]} may have its day or its month first. "
            "Give --date-order DMY or MDY."
        )
    days = {cell: to_day(cell, order == "DMY") for cell in set(cells)}
    for row, cell in enumerate(cells):
        if days[cell] != days[cell] and not is_missing(cell) and cell != "-1":
            raise AlveusError(
                f"{sheet.place(row)}: {cell!r} in column {sheet.header[index]} is not a date"
                f"{f' in {order} order' if pairs and order else ''}. Write YYYY-MM-DD, or leave it empty."
            )
    return [days[cell] for cell in cells]


def to_day(text: str, day_first: bool = False) -> float:
    """The day number of the date that the text begins with, or NaN."""
    try:
        if found := YEAR_FIRST.match(text):
            return _day(found[1], found[2] or found[4], found[3] or found[5])
        if found := YEAR_LAST.match(text):
            return _day(found[4], *((found[3], found[1]) if day_first else (found[1], found[3])))
        if found := MONTH_NAMED.match(text.lower()):
            return _day(found[5], str(MONTHS.index(found[2] or found[3]) + 1), found[1] or found[4])
    except ValueError:
        return nan
    if found := re.fullmatch(r"([2-6]\d{4})([.,]\d*)?", text):  # a date cell that lost its format
        return SPREADSHEET_EPOCH + int(found[1])
    return nan


def midyear(birth: str) -> float:
    """The middle of the year of birth. Nothing finer is kept, so that no age gives a birthday away."""
    found = re.search(r"(?<!\d)(?:19|20)\d\d(?=\d{4}$|(?!\d))", birth)
    return date(int(found[0]), 7, 1).toordinal() if found else nan


@lru_cache(maxsize=4096)
def session_key(session: str) -> str:
    """What a visit's spellings share: "ses-M012" and "m12"; "V2", "visit 2" and "02"; "bl" and "M00"."""
    name = re.sub(r"^(session|sess?)(?:[-_ ]|(?=\d))", "", session.casefold())
    key = ".".join(part.lstrip("0") or "0" for part in re.findall(r"\d+|[^\W\d_]+", name)) or name
    key = re.sub(r"^(v|visit|mr|tp?|timepoint|wave)\.(?=\d+$)", "", key)
    key = re.sub(r"^(?:m|months?)\.(\d+)$|^(\d+)\.(?:m|mo|months?)$", r"m\1\2", key)
    return "m0" if key in BASELINE else key


def session_months(session: str) -> float:
    """The months since baseline that a visit's name states, or NaN."""
    key = session_key(session)
    if found := re.fullmatch(r"m(\d{1,3})|(?:y|year)\.(\d\d?)", key):
        return int(found[1] or 12 * int(found[2]))
    return 0 if key in SCREENING else nan


def session_order(session: str) -> tuple[float, ...]:
    """Screening, then baseline, then by the numbers in the name."""
    key, months = session_key(session), session_months(session)
    if months == months:
        return (key not in SCREENING, months)
    return (1, *([float(number) for number in re.findall(r"\d+", key)] or [0.5]))


def _day(year: str, month: str, day: str) -> int:
    century = 0 if len(year) == 4 else 2000 if int(year) < 70 else 1900
    return date(century + int(year), int(month), int(day)).toordinal()
