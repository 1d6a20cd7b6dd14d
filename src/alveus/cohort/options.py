"""What a user can say about a cohort that its files do not."""

from dataclasses import dataclass
from pathlib import Path

from alveus.runtime.errors import AlveusError

MODALITIES = ("T1", "FDG", "GM")
SPACES = ("native", "MNI")
DATE_ORDERS = ("DMY", "MDY")


@dataclass(frozen=True)
class ReadOptions:
    labels: Path | None = None  # a table of labels, or a folder of a study's tables, to join to the scans
    modality: str | None = None  # T1, FDG or GM; in a folder of several kinds, the kind to take
    space: str | None = None  # native or MNI
    conversion: int | None = None  # months: label baseline MCI as sMCI or pMCI
    label_column: str | None = None  # each of these names the table's column for that role
    subject_column: str | None = None
    path_column: str | None = None
    session_column: str | None = None
    date_column: str | None = None
    age_column: str | None = None
    sex_column: str | None = None
    site_column: str | None = None
    date_order: str | None = None  # DMY or MDY, for dates such as 01/02/2024

    def __post_init__(self) -> None:
        if self.labels is not None:
            object.__setattr__(self, "labels", Path(self.labels).expanduser())
        for name, choices in (("modality", MODALITIES), ("space", SPACES), ("date_order", DATE_ORDERS)):
            if (given := getattr(self, name)) is not None:
                object.__setattr__(self, name, _one_of(choices, given, "--" + name.replace("_", "-")))
        if self.conversion is not None and self.conversion < 1:
            raise AlveusError(f"--conversion is {self.conversion}. Give a number of months, such as 36.")


def _one_of(choices: tuple[str, ...], given: str, option: str) -> str:
    for choice in choices:
        if choice.casefold() == given.strip().casefold():
            return choice
    raise AlveusError(f"{option} is {given!r}. Give one of {', '.join(choices)}.")
