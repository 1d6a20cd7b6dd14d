"""AIBL: the same archive as ADNI, with a plain number (the RID) for each person."""

import re
from collections.abc import Callable

from alveus.cohort.layouts import adni
from alveus.cohort.rows import Row

PATTERN = re.compile(rf"/(?P<subject>\d+){adni.ACQUISITION}")


def describe(scans: list[Row], file_name: Callable[[Row], str]) -> None:
    adni.describe(scans, file_name, PATTERN)
    for scan in scans:
        if scan.modality == "FDG" and "fdg" not in scan.path.lower():  # AIBL's PET is of amyloid
            scan.modality, scan.unfit = "", "It is a PET that is not named as FDG."
