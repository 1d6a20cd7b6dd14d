"""A cohort while it is being put together: rows about scans and visits, and what was noticed on the way."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from math import isnan, nan
from pathlib import Path

DAYS_PER_YEAR = 365.25
DAYS_PER_MONTH = DAYS_PER_YEAR / 12
OLDEST = 120
SAME_VISIT_DAYS = 180  # the furthest that a scan may be from its diagnosis, or a PET from its T1


@dataclass(slots=True, eq=False)
class Row:
    """What a file's name says about a scan, or what a line of a table says about a scan, visit or person."""

    path: str = ""
    file: str = ""
    subject: str = ""
    label: str = ""
    session: str = ""
    slice: float = nan
    pet: str = ""
    pet_file: str = ""
    modality: str = ""
    space: str = ""
    age: float = nan
    sex: str = ""
    site: str = ""
    fold: str = ""
    part: str = ""
    # The rest serves to join rows, and reaches no output.
    day: float = nan  # of the calendar (date.toordinal), or since the person entered the study
    born: float = nan  # on the same scale
    entry: str = ""  # the diagnosis on entering the study
    image: str = ""  # the archive's number for the image
    origin: str = ""  # the table and line
    is_folder: bool = False  # a DICOM series
    named: bool = False  # the person is certain, as the path follows a convention
    source: str = ""  # of several inputs, which one; the same ID in two may be two people
    unfit: str = ""  # why this scan is to be skipped
    is_partner: bool = False  # a PET that is now in the row of its T1
    unlisted: bool = False  # a scan that the label table does not have

    def fill(self, other: "Row", names: Iterable[str]) -> None:
        """Take from another row what this one does not know."""
        for name in names:
            if (value := getattr(self, name)) == "" or value != value:
                setattr(self, name, getattr(other, name))

    def reckon_age(self) -> None:
        if isnan(self.age) and 0 < (age := (self.day - self.born) / DAYS_PER_YEAR) <= OLDEST:
            self.age = round(age, 1)

    def days_from(self, other: "Row") -> float:
        """NaN unless both are dated, and on the same scale."""
        return self.day - other.day if (self.day > 1e5) == (other.day > 1e5) else nan

    @property
    def dated(self) -> bool:
        return not isnan(self.day)


@dataclass
class Findings:
    skipped: list[tuple[str, str]] = field(default_factory=list)  # path, reason
    notes: list[str] = field(default_factory=list)
    layouts: list[str] = field(default_factory=list)
    rows_without_scan: list[str] = field(default_factory=list)
    tables: list[Path] = field(default_factory=list)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def without_unfit(self, scans: list[Row]) -> list[Row]:
        self.skipped += [(scan.path, scan.unfit) for scan in scans if scan.unfit]
        return [scan for scan in scans if not scan.unfit and not scan.is_partner]


def by_subject(rows: Iterable[Row]) -> dict[str, list[Row]]:
    """The rows of each person who has an ID."""
    people: dict[str, list[Row]] = {}
    for row in rows:
        if row.subject:
            people.setdefault(row.subject, []).append(row)
    return people


def some(names: list[str], most: int = 3) -> str:
    """The first few names, for a message."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def counted(number: int, one: str, several: str = "") -> str:
    return f"{number:,} {one if number == 1 else several or one + 's'}"
