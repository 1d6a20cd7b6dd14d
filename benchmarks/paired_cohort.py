"""A simulated cohort of T1 and PET pairs, made from the real heads of ixi-t1.

Half of the people become patients. Half of those get atrophy in their T1 alone, and the others lose uptake in
their PET alone, so that neither scan can do better than an AUC of 0.75 by itself.
"""

import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from alveus.anatomy.prepare import Source, prepare_scan
from alveus.anatomy.synthetic_cohort import SEVERITY_SPREAD
from alveus.anatomy.synthetic_disease import atrophy, hypometabolism, plant_atrophy, simulate_pet
from alveus.cohort.options import ReadOptions
from alveus.cohort.read import read_cohort
from alveus.imaging.read import read_volume
from alveus.imaging.resample import resample
from alveus.imaging.volume import Volume
from alveus.imaging.write import write_volume
from alveus.runtime.compute import Compute
from alveus.runtime.files import write_table
from alveus.runtime.jobs import run_jobs

SHOWS_IN = ("neither", "neither", "T1", "PET")
PET_MM = 2.4


@dataclass(frozen=True)
class Person:
    seed: int
    subject: str
    file: Path
    shows_in: str


def write_paired_cohort(heads: Path, folder: Path, compute: Compute, count: int, seed: int) -> Path:
    """Every four people of about one age are two controls and a patient of each kind."""
    folder.mkdir(parents=True, exist_ok=True)
    table = read_cohort(heads, ReadOptions()).table[:count].sort_values("age", kind="stable")
    random = np.random.default_rng(seed)
    shows_in = np.concatenate([random.permutation(SHOWS_IN) for _ in table.index[:: len(SHOWS_IN)]])
    table["shows_in"] = shows_in[: len(table)]
    people = [
        Person(1000 * seed + n, row.subject, Path(row.file), row.shows_in) for n, row in table.iterrows()
    ]
    failures = run_jobs(partial(write_pair, folder, compute), people, "Simulating pairs", compute)
    pairs = table[["subject", "age", "sex", "shows_in"]].assign(
        path=table["subject"] + "_T1.nii.gz",
        pet=table["subject"] + "_FDG.nii.gz",
        label=np.where(table["shows_in"] == "neither", "CN", "AD"),
        site="simulated",
    )
    write_table(folder / "cohort.tsv", pairs[pd.isna(failures)].sort_index())
    return folder / "cohort.tsv"


def write_pair(folder: Path, compute: Compute, person: Person) -> None:
    """Atrophy deforms the PET along with the T1 and takes no uptake, so that the T1's warp undoes it."""
    prepared, t1 = prepare_scan(Source(person.file), compute), folder / f"{person.subject}_T1.nii.gz"
    spread = np.random.default_rng(person.seed).normal(0, SEVERITY_SPREAD)
    coarse = prepared.native_grid.coarsened(PET_MM)
    loss = prepared.to_native(hypometabolism(spread + (person.shows_in == "PET")), True, coarse)
    tissues = [resample(prepared.volume(name), coarse) for name in ("gm", "wm", "csf")]
    pet = simulate_pet(*tissues, loss=loss, seed=person.seed)
    if person.shows_in == "T1":
        change = prepared.to_native(atrophy(1 + spread), warped=True)
        write_volume(t1, *in_12_bits(plant_atrophy(read_volume(person.file, "T1"), change)))
        pet = plant_atrophy(pet, change)
    else:
        shutil.copyfile(person.file, t1)
    write_volume(folder / f"{person.subject}_FDG.nii.gz", *in_12_bits(pet))


def in_12_bits(scan: Volume) -> tuple[Volume, float]:
    step = float(scan.data.max()) / 4095
    return scan.holding(np.rint(scan.data / step).astype(np.int16)), step
