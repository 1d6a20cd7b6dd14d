"""How well known PET misalignments are recovered: `python benchmarks/pet_alignment.py [SCANS]`.

Every scan is moved by 15 mm and 15 degrees, in random directions, and resliced to 2.4 x 2.4 x 3.3 mm. An
error is the distance between where a brain voxel is put and where it belongs.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from alveus.anatomy.align import turn
from alveus.anatomy.pet_alignment import align_with_template
from alveus.anatomy.prepare import Source, prepare_scan
from alveus.anatomy.synthetic_disease import hypometabolism, simulate_pet
from alveus.anatomy.template import BRAIN_CENTRE, template
from alveus.imaging.read import read_volume
from alveus.imaging.resample import Grid, resample
from alveus.imaging.volume import Volume
from alveus.imaging.write import write_volume
from alveus.runtime.compute import Compute

VOXEL_MM, SHAPE = np.array([2.4, 2.4, 3.3]), (110, 110, 64)


def main(count: int) -> None:
    data, random = Path(os.environ["ALVEUS_TEST_DATA"]), np.random.default_rng(0)
    rows = []
    for file in spread(data / "cdi-fdg-pet/scans", count):
        pet = read_volume(file, "FDG")
        moved, motion = misaligned(pet, BRAIN_CENTRE, random)
        unmoved, found = (align_with_template(scan).transform for scan in (pet, moved))
        rows.append({"case": "real PET, against its unmoved self", **errors(found, motion @ unmoved)})
        rows.append({"case": "real PET, against its published MNI space", **errors(found, motion)})
    with tempfile.TemporaryDirectory() as folder:
        for seed, file in enumerate(spread(data / "ixi-t1/scans", count)):
            t1 = prepare_scan(Source(file), Compute())
            gm, wm = (resample(t1.volume(name), t1.native_grid) for name in ("gm", "wm"))
            loss = t1.to_native(hypometabolism(1), warped=True)
            pet = simulate_pet(gm, wm, gm.holding(0 * gm.data), loss=loss, noise=0.1, seed=seed)
            moved, motion = misaligned(pet, (t1.from_mni @ [*BRAIN_CENTRE, 1])[:3], random)
            write_volume(path := Path(folder, "pet.nii.gz"), moved)
            found = prepare_scan(Source(path, "FDG", t1=file), Compute()).from_mni
            rows.append({"case": "simulated PET, to its real T1", **errors(found, motion @ t1.from_mni)})
    print(pd.DataFrame(rows).groupby("case", sort=False).agg(["median", "max"]).round(2).to_string())


def spread(folder: Path, count: int) -> list[Path]:
    files = sorted(folder.iterdir())
    return files[:: len(files) // count][:count]


def misaligned(scan: Volume, centre: np.ndarray, random: np.random.Generator) -> tuple[Volume, np.ndarray]:
    """The scan as a scanner would see it once the head has moved, and that motion."""
    axis, direction = (vector / np.linalg.norm(vector) for vector in random.normal(size=(2, 3)))
    motion = turn(np.radians(15) * axis, centre)
    motion[:3, 3] += 15 * direction
    affine = np.diag([*VOXEL_MM, 1])
    affine[:3, 3] = centre - VOXEL_MM * SHAPE / 2
    return resample(scan, Grid(SHAPE, affine), transform=np.linalg.inv(motion)), motion


def errors(found: np.ndarray, true: np.ndarray) -> dict[str, float]:
    mask = template(3).mask
    voxels = np.argwhere(mask.data > 0.5)
    distances = np.linalg.norm((found - true) @ mask.affine @ np.c_[voxels, np.ones(len(voxels))].T, axis=0)
    return {"mean over the brain, mm": distances.mean(), "worst voxel, mm": distances.max()}


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 20)
