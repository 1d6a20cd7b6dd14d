"""What the text in a cell means."""

import re
import unicodedata
from collections import Counter
from math import nan

from alveus.cohort.headings import plain
from alveus.cohort.rows import OLDEST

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
GROUPED = re.compile(r"[1-9]\d{0,2}([,. '\u2019]\d{3})+")
SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]")


def as_typed(cell: str) -> str:
    """With single plain spaces, and one form for accents, full-width characters and the minus sign."""
    plain_text = cell if cell.isascii() else unicodedata.normalize("NFKC", cell).replace("\u2212", "-")
    return " ".join(plain_text.split())


def is_missing(cell: str) -> bool:
    return cell.casefold() in MISSING or SPREADSHEET_ERROR.fullmatch(cell) is not None


def ungrouped(cell: str) -> str:
    """A whole number without the marks between its thousands."""
    return re.sub(r"\D", "", cell) if GROUPED.fullmatch(cell) else cell


def to_number(cell: str) -> float:
    """With a decimal point or comma; NaN if it is none."""
    return float(cell.replace(",", ".")) if re.fullmatch(NUMBER, cell) else nan


def to_age(cell: str) -> float:
    """Years, from "71,5", "071Y", "89+" or the range "70-75"; NaN if it is none."""
    if not (found := AGE.fullmatch(cell)):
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
    return cell


def one_spelling(cells: list[str]) -> list[str]:
    """Cells that differ only in case or a final period take their commonest spelling."""
    counts = Counter(cells)
    spelling: dict[str, str] = {}
    for cell in sorted(counts, key=lambda cell: -counts[cell]):
        spelling.setdefault(cell.casefold().rstrip("."), cell)
    return [spelling[cell.casefold().rstrip(".")] for cell in cells]
