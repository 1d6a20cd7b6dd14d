"""How well people are found from real images, and what random labels then score. See docs/leaks.md.

    python -m benchmarks.people WORK [slices] [pet] [t1] [random]

The scans come from $ALVEUS_TEST_DATA. WORK is a scratch folder.
"""

import os
import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
from PIL import Image
from scipy.spatial.transform import Rotation

from alveus.imaging.read import read_volume
from alveus.imaging.resample import Grid, resample
from alveus.imaging.write import write_volume
from alveus.runtime.errors import AlveusError
from alveus.workflows.likeness import likeness_of
from alveus.workflows.study import Study
from tests.random_labels import grouped_study, random_label_auc

CUTS = [  # the axis, and which of its 2 mm slices
    ("axial", 2, range(62, 92)),
    ("axial", 2, range(72, 75)),
    ("coronal", 1, range(52, 68)),
    ("sagittal", 0, range(35, 55)),
    ("sagittal", 0, range(43, 48)),
    ("axial", 2, range(62, 92, 2)),
    ("axial", 2, range(75, 76)),
]
TWINS = 12


def cohort(name: str) -> pd.DataFrame:
    folder = Path(os.environ["ALVEUS_TEST_DATA"]) / name
    table = pd.read_csv(folder / "cohort.tsv", sep="\t")
    return table.assign(
        path=[str(folder / path) for path in table["path"]], person=pd.factorize(table["subject"])[0]
    )


def group(table: pd.DataFrame, folder: Path) -> tuple[Study, np.ndarray]:
    """The study as `train` would have it, and each of its rows' true person."""
    folder.mkdir(parents=True, exist_ok=True)
    shown = table.assign(label=np.where(table["person"] % 2, "AD", "CN")).drop(columns="person")
    shown.to_csv(folder / "cohort.csv", index=False)
    study = grouped_study(folder / "cohort.csv")
    return study, table["person"].to_numpy()[study.scans.rows.index]


def describe(study: Study, people: np.ndarray) -> str:
    found = pd.DataFrame({"true": people, "group": study.scans.rows["subject"].to_numpy()}).drop_duplicates()
    pairs = likeness_of(study.scans).pairs
    same = people[pairs["one"]] == people[pairs["other"]]
    return (
        f"{found['true'].nunique()} people in {found['group'].nunique()} groups, "
        f"{(found['true'].value_counts() > 1).sum()} split, {found['group'].duplicated().sum()} merged, "
        f"{len(study.left_out) + len(study.failed)} scans left out; "
        f"nearest strangers {pairs['ratio'][~same].min():.2f}"
    ) + (f", furthest twins {pairs['ratio'][same].max():.2f}" if study.task.modality != "image" else "")


def scrambled_slices(folder: Path) -> pd.DataFrame:
    table = cohort("kaggle-slices").sample(frac=1, random_state=0).reset_index(drop=True)
    folder.mkdir(parents=True, exist_ok=True)
    copies = [shutil.copyfile(path, folder / f"{number}.jpg") for number, path in enumerate(table["path"])]
    return table[["person"]].assign(path=copies)


def cut(folder: Path, axis: int, levels: range) -> Iterator[dict]:
    folder.mkdir(parents=True, exist_ok=True)
    for row in cohort("ixi-t1").itertuples():
        head = nibabel.as_closest_canonical(nibabel.load(row.path)).get_fdata(dtype=np.float32)
        head = (255 * head / np.percentile(head, 99.8)).clip(0, 255).astype(np.uint8)
        for level in levels:
            Image.fromarray(np.rot90(head.take(level, axis))).save(
                path := folder / f"{row.person}-{level}.png"
            )
            yield {"path": path, "person": row.person}


def with_twins(name: str, folder: Path, count: int, millimetres: float, degrees: float) -> pd.DataFrame:
    """The first people again under new IDs: moved, and with noise of 3% of the head's brightness."""
    table, random = cohort(name), np.random.default_rng(0)
    twins = table[:count].assign(subject=lambda rows: "twin-" + rows["subject"])
    for index, path in twins["path"].items():
        scan, move = read_volume(Path(path)), np.eye(4)
        turn, shift = (direction / np.linalg.norm(direction) for direction in random.normal(size=(2, 3)))
        move[:3, :3] = Rotation.from_rotvec(degrees * turn, degrees=True).as_matrix()
        move[:3, 3] = millimetres * shift
        data = resample(scan, Grid.of(scan), transform=move).data
        noise = 0.03 * data[data > data.mean()].mean() * random.standard_normal(data.shape, np.float32)
        twins.loc[index, "path"] = str(folder / f"{index}.nii.gz")
        write_volume(folder / f"{index}.nii.gz", scan.holding(np.abs(data + noise)))
    return pd.concat([table, twins], ignore_index=True)


def slices(work: Path) -> None:
    table, start = scrambled_slices(work / "kaggle"), time.process_time()
    found = group(table, work / "kaggle")
    print(f"kaggle-slices ({time.process_time() - start:.0f} CPU seconds): {describe(*found)}")
    for plane, axis, levels in CUTS:
        folder = work / f"{plane}-{levels.start}-{len(levels)}"
        try:
            outcome = describe(*group(pd.DataFrame(cut(folder, axis, levels)), folder))
        except AlveusError as refusal:
            outcome = f"refused: {str(refusal)[:150]}"
        print(f"ixi-t1, {len(levels)} {plane} slices {2 * levels.step} mm apart: {outcome}")


def pet(work: Path) -> None:
    print(
        "cdi-fdg-pet:", describe(*group(with_twins("cdi-fdg-pet", work / "pet", TWINS, 1.5, 1), work / "pet"))
    )


def t1(work: Path) -> None:
    print("ixi-t1:", describe(*group(with_twins("ixi-t1", work / "t1", TWINS, 6, 8), work / "t1")))


def random(work: Path) -> None:
    repeated = with_twins("cdi-fdg-pet", work / "repeated", 129, 1, 0.5)
    for name, table in (("repeated", repeated), ("kaggle", scrambled_slices(work / "kaggle"))):
        study, people = group(table, work / name)
        scores = [random_label_auc(study, people, seed, work / "folds") for seed in range(20)]
        print(f"{name}: {describe(study, people)}; mean AUC {np.mean(scores):.3f}, SD {np.std(scores):.3f}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (slices, pet, t1, random)}
    for name in sys.argv[2:] or parts:
        parts[name](Path(sys.argv[1]).absolute())
