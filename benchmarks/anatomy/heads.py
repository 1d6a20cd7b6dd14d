"""The real heads in $ALVEUS_TEST_DATA that the anatomy benchmarks use. None of them is in the atlas."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from alveus.imaging.read import read_volume
from alveus.imaging.volume import Volume

DATA = Path(os.environ["ALVEUS_TEST_DATA"])
HELD_OUT = Path(__file__).parents[2] / "scripts/held_out.txt"


def held_out() -> list[str]:
    """The IXI heads that the atlas leaves out, youngest first."""
    ages = pd.read_csv(DATA / "ixi-t1/cohort.tsv", sep="\t", index_col="subject")["age"]
    return sorted(HELD_OUT.read_text().split(), key=ages.get)


def scan_file(head: str) -> Path:
    return DATA / f"ixi-t1/scans/{head}_T1.nii.gz"


def reference_file(head: str) -> Path:
    return DATA / f"ixi-t1/reference/{head}_regions.nii.gz"


def read_labels(file: Path) -> Volume:
    labels = read_volume(file)
    return labels.holding(labels.data.round().astype(np.uint8))
