"""A folder of synthetic scans with its cohort table, for the demo and for tests."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from alveus.anatomy.synthetic import synthetic_gray_matter, synthetic_head, synthetic_pet
from alveus.imaging.volume import Volume
from alveus.imaging.write import write_volume
from alveus.runtime.compute import Compute
from alveus.runtime.files import write_table
from alveus.runtime.jobs import run_jobs

SEVERITY = {"CN": 0.0, "MCI": 0.5, "AD": 1.0}
SEVERITY_SPREAD = 0.15  # between people of one class, so that neighbouring classes overlap a little
RESCANNED_EVERY = 4  # one person in so many comes back a year later


@dataclass(frozen=True)
class Visit:
    subject: str
    label: str
    age: float
    sex: str
    seed: int
    number: int  # from 0
    atrophy: float
    hypometabolism: float

    def path(self, modality: str) -> str:
        return f"scans/{self.subject}_ses-{self.number + 1}_{modality}.nii.gz"


def write_synthetic_cohort(
    folder: Path,
    people_per_class: int | Mapping[str, int],
    *,
    spacing: float = 2.0,
    pet: bool = False,
    modality: str = "T1",
    space: str = "native",
    classes: Sequence[str] = tuple(SEVERITY),
    discordant: bool = False,
    seed: int = 0,
    compute: Compute | None = None,
) -> Path:
    """Write the scans and return the path of `cohort.tsv`.

    `people_per_class` is one number for all of `classes`, or maps each class to its own.
    `modality` is T1 (raw heads), FDG (raw, or in MNI `space`) or GM (maps in MNI space). `pet` adds each
    visit's PET, in the same space. With `discordant`, half of the patients show their disease only in MRI,
    and the others only in PET.
    """
    space = {"T1": "native", "GM": "MNI"}.get(modality, space)
    counts = (
        people_per_class
        if isinstance(people_per_class, Mapping)
        else dict.fromkeys(classes, people_per_class)
    )
    visits = _visits(counts, discordant, seed)
    write = partial(_write_visit, folder, [modality, "FDG"] if pet else [modality], space, spacing)
    run_jobs(write, visits, "Making synthetic scans", compute or Compute())
    rows = [
        {
            "path": visit.path(modality),
            **({"pet": visit.path("FDG")} if pet else {}),
            "subject": visit.subject,
            "label": visit.label,
            "session": visit.number + 1,
            "modality": modality,
            "space": space,
            "age": visit.age,
            "sex": visit.sex,
            "site": "synthetic",
        }
        for visit in visits
    ]
    write_table(folder / "cohort.tsv", pd.DataFrame(rows))
    return folder / "cohort.tsv"


def _visits(counts: Mapping[str, int], discordant: bool, seed: int) -> list[Visit]:
    random = np.random.default_rng(seed)
    visits = []
    people = [
        (rank, label) for rank in range(max(counts.values())) for label in counts if rank < counts[label]
    ]
    for index, (rank, label) in enumerate(people):
        person = int(random.integers(2**31))
        age, sex = round(random.normal(71 + 3 * SEVERITY[label], 6), 1), "FM"[random.integers(2)]
        shows = np.eye(2)[rank % 2] if discordant else np.ones(2)
        in_mri, in_pet = (SEVERITY[label] * shows + random.normal(0, SEVERITY_SPREAD, 2)).tolist()
        for year in range(2 if rank % RESCANNED_EVERY == 1 else 1):
            worse = 1 + 0.1 * year
            subject = f"synthetic-{index + 1:03}"
            visits.append(
                Visit(subject, label, age + year, sex, person, year, in_mri * worse, in_pet * worse)
            )
    return visits


def _write_visit(folder: Path, modalities: list[str], space: str, spacing: float, visit: Visit) -> None:
    for modality in modalities:
        scan = _scan(visit, modality, space, spacing)
        step = float(scan.data.max()) / 4095  # 12 bits, as scanners store them
        stored = scan.holding(np.rint(scan.data / step).astype(np.int16))
        write_volume(folder / visit.path(modality), stored, step)


def _scan(visit: Visit, modality: str, space: str, spacing: float) -> Volume:
    if modality == "FDG":
        make = partial(
            synthetic_pet, severity=visit.hypometabolism, atrophy_severity=visit.atrophy, space=space
        )
    else:
        make = partial({"T1": synthetic_head, "GM": synthetic_gray_matter}[modality], severity=visit.atrophy)
    return make(visit.seed, spacing=spacing, scan=visit.number)
