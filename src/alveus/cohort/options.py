"""What a user can say about a cohort that its files do not."""

from dataclasses import dataclass
from pathlib import Path

from alveus.runtime.errors import AlveusError

MODALITIES = ("T1", "FDG", "GM")
SPACES = ("native", "MNI")
DATE_ORDERS = ("DMY", "MDY")


@dataclass(frozen=True)
class ReadOptions:
    labels: Path | None = None
    """A table of labels to join to the scans, or a folder of a study's tables."""
    modality: str | None = None
    """T1, FDG or GM (gray-matter maps). Where there are several kinds, the one to take."""
    space: str | None = None
    """native, or MNI for scans that are already normalised."""
    conversion: int | None = None
    """Label baseline MCI as pMCI if it becomes AD within this many months, and else as sMCI."""
    label_column: str | None = None
    """The table's column of labels."""
    subject_column: str | None = None
    """The table's column of person IDs."""
    path_column: str | None = None
    """The table's column of scan files."""
    session_column: str | None = None
    """The table's column of visit names."""
    date_column: str | None = None
    """The table's column of visit dates."""
    age_column: str | None = None
    """The table's column of ages."""
    sex_column: str | None = None
    """The table's column of sexes."""
    site_column: str | None = None
    """The table's column of sites."""
    date_order: str | None = None
    """DMY or MDY, for dates such as 01/02/2024."""

    def __post_init__(self) -> None:
        if self.labels is not None:
            object.__setattr__(self, "labels", Path(self.labels).expanduser())
        for name, choices in (("modality", MODALITIES), ("space", SPACES), ("date_order", DATE_ORDERS)):
            if (given := getattr(self, name)) is not None:
                object.__setattr__(self, name, _one_of(choices, given, "--" + name.replace("_", "-")))
        if self.conversion is not None and self.conversion < 1:
            raise AlveusError(f"--conversion is {self.conversion}. Give a number of months, such as 36.")

    def named_columns(self) -> dict[str, str]:
        """The columns that the user named, by role."""
        given = {name: column for name, column in vars(self).items() if name.endswith("_column") and column}
        return {name.removesuffix("_column"): column for name, column in given.items()}


def _one_of(choices: tuple[str, ...], given: str, option: str) -> str:
    for choice in choices:
        if choice.casefold() == given.strip().casefold():
            return choice
    raise AlveusError(f"{option} is {given!r}. Give one of {', '.join(choices)}.")
