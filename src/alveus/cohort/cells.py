"""What the text in a cell means."""

import re
from collections import Counter
from math import nan

from alveus.cohort.headings import plain

NOT_GIVEN = frozenset(["", "n/a", "#n/a", "<na>", "nan", "-", "--", "\u2013", "\u2014", "?", "."])
MISSING = NOT_GIVEN | {
    "na",
    "n.a.",
    "null",
    "nat",
    "unknown",
    "missing",
    "tbd",
    "-4",
    "-999",
    "#value!",
    "#ref!",
}
SEXES = {
    **dict.fromkeys(["f", "female", "w", "woman", "women"], "F"),
    **dict.fromkeys(["m", "male", "man", "men"], "M"),
}
MODALITIES = {
    **dict.fromkeys(["t1", "t1w", "t1weighted", "t1mri", "mri", "mr", "smri", "mprage", "anat"], "T1"),
    **dict.fromkeys(["fdg", "pet", "pt", "fdgpet", "petfdg", "18ffdg"], "FDG"),
    **dict.fromkeys(["gm", "graymatter", "greymatter"], "GM"),
    "image": "image",
}
PARTS = {
    **dict.fromkeys(["train", "training", "trainset", "trainingset", "traindata"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "validationset", "dev"], "validation"),
    **dict.fromkeys(["test", "testing", "testset", "testingset", "testdata"], "test"),
}
NUMBER = r"[-+]?(?:\d{1,12}(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d\d?)?"
AGE = re.compile(
    rf"[>\u2265]?=? ?({NUMBER})(?: ?[-\u2013] ?(\d{{1,3}}))? ?(?:\+|y|yo|yrs?|years?)?", re.IGNORECASE
)
OLDEST = 120


def is_missing(cell: str) -> bool:
    return cell.casefold() in MISSING


def to_number(cell: str) -> float:
    """With a decimal point or comma; NaN if it is none."""
    return float(cell.replace(",", ".")) if re.fullmatch(NUMBER, cell) else nan


def to_age(cell: str) -> float:
    """Years, from "71,5", "071Y", "89+" or the range "70-75"; NaN if it is none."""
    if not (found := AGE.fullmatch(" ".join(cell.split()))):
        return nan
    age = (to_number(found[1]) + to_number(found[2] or found[1])) / 2
    return age if 0 <= age <= OLDEST else nan


def to_space(cell: str) -> str:
    name = plain(cell)
    return "MNI" if name.startswith("mni") else "native" if name in ("native", "raw", "orig") else ""


def to_code(cell: str) -> str:
    """A label, fold or visit: "1.0" and "1" are one code, and "n/a" is none."""
    if is_missing(cell):
        return ""
    if re.fullmatch(r"-?\d+[.,]\d+", cell):
        return cell.replace(",", ".").rstrip("0").rstrip(".")
    return " ".join(cell.split())


def one_spelling(cells: list[str]) -> list[str]:
    """Cells that differ only in case take their commonest spelling."""
    counts = Counter(cells)
    spelling: dict[str, str] = {}
    for cell in sorted(counts, key=lambda cell: -counts[cell]):
        spelling.setdefault(cell.casefold(), cell)
    return [spelling[cell.casefold()] for cell in cells]
