"""Build the default atlas: the reference regions of IXI heads, averaged through alveus's own warps.

    python scripts/build_atlas.py $ALVEUS_TEST_DATA/ixi-t1

The folder holds scans/<id>_T1.nii.gz, reference/<id>_regions.nii.gz and reference/regions.tsv. The heads
listed in held_out.txt are left out, so that benchmarks can measure on them.
"""

import csv
import gzip
import re
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import nibabel
import numpy as np
import torch

from alveus.anatomy.atlas import DATA, FRAMES
from alveus.anatomy.deformation import positions
from alveus.anatomy.registration import register, standardise
from alveus.anatomy.template import mni_grid
from alveus.imaging.boxes import box_around
from alveus.imaging.fields import sample
from alveus.imaging.filters import blur
from alveus.imaging.read import read_volume
from alveus.imaging.volume import Volume
from alveus.runtime.compute import Compute
from alveus.runtime.jobs import run_jobs

HELD_OUT = Path(__file__).with_name("held_out.txt").read_text().split()
PONS, BRAINSTEM = 34, 35
WORDS = {
    "3rd": "third", "4th": "fourth", "inf_lat": "inferior_lateral", "wm": "white_matter",
    "dc": "diencephalon",
    "thalamus_proper": "thalamus", "accumbens_area": "accumbens", "entorhinal_area": "entorhinal_cortex",
    "cerebellum_exterior": "cerebellum_cortex", "cerebellar_vermal_lobules": "cerebellum_vermis",
    "brain_stem": "brainstem", "l": "left", "r": "right",
}  # fmt: skip
WHITE = ("white_matter", "fornix", "capsule", "callosum")
# Intensity shows these structures' edges poorly, so all tissue within the voted outline counts towards them.
MIXED = (
    "thalamus",
    "putamen",
    "pallidum",
    "caudate",
    "accumbens",
    "diencephalon",
    "brainstem",
    "hippocampus_",
    "amygdala",
)


def main(folder: Path) -> None:
    heads = sorted(path.name.removesuffix("_regions.nii.gz") for path in folder.glob("reference/*.nii.gz"))
    heads = [head for head in heads if head not in HELD_OUT]
    compute = Compute()
    write_atlas(
        run_jobs(partial(warped_regions, folder, compute), heads, "Warping", compute), read_names(folder)
    )


def read_names(folder: Path) -> dict[int, str]:
    """The reference's names in alveus's style: InfLatVentricle_L becomes inferior_lateral_ventricle_left."""
    names = {}
    for row in csv.DictReader((folder / "reference/regions.tsv").read_text().splitlines(), delimiter="\t"):
        name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", row["name"]).lower()
        for short, full in WORDS.items():
            name = re.sub(rf"(?<![^_]){short}(?![^_])", full, name)
        names[int(row["index"])] = name
    return names


def warped_regions(folder: Path, compute: Compute, head: str) -> np.ndarray:
    matched = register(head, standardise(read_volume(folder / f"scans/{head}_T1.nii.gz")), compute)
    regions = read_volume(folder / f"reference/{head}_regions.nii.gz")
    points = positions(matched.warp, np.linalg.inv(regions.affine) @ matched.found.from_mni, mni_grid())
    return sample(torch.tensor(regions.data).round(), points, nearest=True, outside="zeros").byte().numpy()


def write_atlas(heads: Sequence[np.ndarray], names: dict[int, str]) -> None:
    # The template is symmetric, so each head votes twice: as it is, and mirrored. No side is favoured.
    labels = {name: label for label, name in names.items()}
    other_side = np.arange(256, dtype=np.uint8)
    for name, label in labels.items():
        other_side[label] = labels[
            re.sub("(left|right)$", lambda side: "left" if side[0] == "right" else "right", name)
        ]
    votes = np.array([*heads, *(other_side[head[::-1]] for head in heads)])

    fluid = [label for label, name in names.items() if "ventricle" in name]
    white = [label for label, name in names.items() if any(word in name for word in WHITE)]
    mixed = [label for label, name in names.items() if any(word in name for word in MIXED)]
    gray = [label for label in names if label not in fluid + white]
    shares = {label: share_of(votes, label) for label in [0, *names]}
    majority = winner(shares, [0, *names])
    cortex = winner(shares, [label for label in gray if label not in mixed])
    frames = {
        "labels": majority,
        "gm": np.where(np.isin(majority, mixed), majority, cortex),
        "wm": np.where(np.isin(majority, mixed), majority, winner(shares, white)),
        "csf": winner(shares, [0, *fluid]),
        "gray_odds": np.isin(np.arange(256), gray)[votes].mean(0, np.float32) * 255,
    }
    frames["gray_odds"] = frames["gray_odds"] // 8 * 8  # 32 levels are enough, and pack smaller
    for name in ("labels", "gm", "wm"):
        frames[name][(frames[name] == BRAINSTEM) & in_pons()] = PONS
    stack = np.stack([frames[name] for name in FRAMES]).astype(np.uint8)
    image = nibabel.Nifti1Image(stack.T, mni_grid().affine[:, [2, 1, 0, 3]])
    (DATA / "atlas.nii.gz").write_bytes(gzip.compress(image.to_bytes(), mtime=0))
    rows = sorted((names | {PONS: "pons", BRAINSTEM: "midbrain_and_medulla"}).items())
    (DATA / "atlas.tsv").write_text("index\tname\n" + "".join(f"{label}\t{name}\n" for label, name in rows))


def share_of(votes: np.ndarray, label: int) -> tuple[tuple[slice, ...], np.ndarray]:
    """A box around a region, and in it the share of the votes, with a faint halo that reaches further."""
    counts = sum((head == label).view(np.uint8).astype(np.uint16) for head in votes)
    box = box_around(counts, 6)
    share = Volume(counts[box] / len(votes), mni_grid().affine)
    return box, blur(share, 0.6).data + 0.02 * blur(share, 2.5).data


def winner(shares: dict[int, tuple[tuple[slice, ...], np.ndarray]], candidates: list[int]) -> np.ndarray:
    best, labels = np.full(mni_grid().shape, 2e-4), np.zeros(mni_grid().shape, np.uint8)
    for label in candidates:
        box, share = shares[label]
        labels[box][share > best[box]] = label
        best[box] = np.maximum(best[box], share)
    return labels


def in_pons() -> np.ndarray:
    """Between two planes across the brainstem, at the notches above and below the pons in the template."""
    grid = mni_grid()
    _, y, z = grid.affine[:3, 3, None, None, None] + grid.spacing[0] * np.indices(grid.shape)
    height = z + 0.25 * (y + 25)  # along the brainstem, which leans forward
    return (height > -49) & (height < -21)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
