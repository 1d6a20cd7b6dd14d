"""Whether time and memory hold as a cohort grows, on synthetic scans that all differ."""

import math
import shutil
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from measuring import ALVEUS, Row, emptied, measure

from alveus.anatomy.synthetic_cohort import RESCANNED_EVERY, write_synthetic_cohort

SPACING_MM = {
    "GM": 4.0,
    "FDG": 4.0,
    "T1": 2.0,
}  # maps are coarse and in MNI space, to be quick; heads are raw


def scale(options: Namespace, work: Path) -> Iterator[Row]:
    """`prepare` starts from an empty cache, and `train` goes on from what it left there."""
    rows, first = _synthetic(work / options.modality, options.modality, max(options.scans)), {}
    for count in options.scans:
        folder = emptied(work / str(count))
        rows[:count].to_csv(folder / "cohort.tsv", sep="\t", index=False)
        for verb in ("prepare", "train"):
            cost = measure([ALVEUS, verb, "cohort.tsv", "--out", verb], folder)
            each = cost.seconds / count
            yield {
                "Command": f"`{verb}`",
                "Scans": f"{count:,}",
                **cost.cells(),
                "Milliseconds a scan": f"{1000 * each:.0f}",
                "Over the first size's": f"{each / first.setdefault(verb, each):.2f}",
                "Report, MB": f"{(folder / verb / 'report.html').stat().st_size / 1e6:.1f}",
            }
        shutil.rmtree(folder / "cache")


def _synthetic(folder: Path, modality: str, count: int) -> pd.DataFrame:
    """At least so many rows, with the classes in turn. The scans are kept for the next run."""
    table = folder / "cohort.tsv"
    if not table.exists() or len(pd.read_csv(table, sep="\t")) < count:
        kind = {"modality": modality, "space": "MNI", "spacing": SPACING_MM[modality]}
        people = math.ceil(count / 2 / (1 + 1 / RESCANNED_EVERY)) + 1
        write_synthetic_cohort(folder, people, classes=["CN", "AD"], **kind)
    rows = pd.read_csv(table, sep="\t")
    return rows.assign(path=folder / rows["path"])
