"""Volumes of the held-out heads against the reference, then under known changes: `accuracy.py [HEADS]`.

HEADS (10) is how many heads, spread over the ages, undergo the changes.
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import changes
import numpy as np
import pandas as pd
from heads import DATA, held_out, read_labels, reference_file, scan_file
from scipy import ndimage

from alveus.anatomy.atlas import default_atlas
from alveus.anatomy.prepare import Source, prepare_scan
from alveus.anatomy.prepared import Prepared
from alveus.anatomy.regions import label_scan
from alveus.imaging.read import read_volume
from alveus.imaging.volume import Volume
from alveus.imaging.write import write_volume
from alveus.runtime.compute import Compute

LABELS = {name: label for label, name in default_atlas().names.items()}  # the reference's numbers too
REGIONS = [
    f"{region}_{side}" for region in ("hippocampus", "lateral_ventricle") for side in ("left", "right")
]
RIM_MM = 2  # by about this much, our outline of a hippocampus and the reference's differ
COLUMNS = [f"{name}_ml" for name in (*REGIONS, "gm", "icv")]
WHITE = [label for name, label in LABELS.items() if "white_matter" in name or name == "corpus_callosum"]
NOT_GRAY = ("ventricle", "white_matter", "callosum", "capsule", "fornix", "pons", "medulla", "diencephalon")
GRAY = [label for name, label in LABELS.items() if not any(word in name for word in NOT_GRAY)]


def against_reference(heads: list[str]) -> None:
    ours, theirs, borders = [], [], []
    for head in heads:
        prepared, labels = prepare_scan(Source(scan_file(head)), Compute()), read_labels(reference_file(head))
        sizes = np.bincount(labels.data.ravel(), minlength=256) * labels.voxel_ml
        ours.append(volumes(prepared)[:-1])
        theirs.append([*(sizes[LABELS[name]] for name in REGIONS), sizes[GRAY].sum()])
        borders.append(prepared.on_scan("gm").data[ventricle_border(labels.data)].mean())
    found, wanted = pd.DataFrame(ours), pd.DataFrame(theirs, columns=COLUMNS[:-1])
    print(
        pd.DataFrame({"correlation": found.corrwith(wanted), "ratio": found.mean() / wanted.mean()}).round(3)
    )
    print(
        f"Gray matter between ventricles and white matter: {np.mean(borders):.3f}, at most {max(borders):.3f}"
    )


def ventricle_border(labels: np.ndarray) -> np.ndarray:
    """The voxels on either side of each face between a lateral ventricle and white matter."""
    ventricle, white = np.isin(labels, [LABELS[name] for name in REGIONS[2:]]), np.isin(labels, WHITE)
    return (ndimage.binary_dilation(ventricle) & white) | (ndimage.binary_dilation(white) & ventricle)


def under_changes(file: Path, labels: Volume, folder: Path) -> Iterator[tuple[str, pd.Series]]:
    """For each change, the percent by which each volume moves."""
    scan, plain = read_volume(file), volumes(prepare_scan(Source(file), Compute()))
    brain = labels.holding(ndimage.binary_fill_holes(ndimage.binary_closing(labels.data > 0, iterations=2)))
    changed = {change.__name__: change(scan, brain) for change in (*changes.HARMLESS, changes.shrunk)}
    left = labels.data == LABELS["hippocampus_left"]
    with_rim = ndimage.distance_transform_edt(~left, labels.spacing) < RIM_MM + 0.01
    changed["left_loss"] = changes.with_loss(scan, labels.holding(left))
    changed["left_loss_with_rim"] = changes.with_loss(scan, labels.holding(with_rim))
    for name, image in changed.items():
        write_volume(folder / "changed.nii.gz", image)
        yield (
            name,
            100
            * (volumes(prepare_scan(Source(folder / "changed.nii.gz"), Compute(cache=folder))) / plain - 1),
        )


def volumes(prepared: Prepared) -> pd.Series:
    return pd.Series(prepared.measures)[COLUMNS]


def main(count: int) -> None:
    pd.set_option("display.width", 200, "display.max_columns", None)
    heads = held_out()
    against_reference(heads)
    chosen = [heads[int(index)] for index in np.linspace(2, len(heads) - 3, count)]
    cases = [(scan_file(head), read_labels(reference_file(head))) for head in chosen]
    fine = DATA / "heads/fnndsc.nii.gz"  # which has no reference, so its own regions stand in
    cases.append((fine, label_scan(prepare_scan(Source(fine), Compute()), default_atlas())))
    with tempfile.TemporaryDirectory() as folder:
        *coarse, at_1_mm = (pd.DataFrame(dict(under_changes(*case, Path(folder)))).T for case in cases)
    moved = pd.concat(coarse)
    tables = {
        "The least change, %": moved.groupby(level=0).min(),
        "The greatest": moved.groupby(level=0).max(),
        f"Heads of {count} that moved by 2% or more": (moved.abs() >= 2).groupby(level=0).sum(),
        "Each head's left hippocampus": pd.concat(
            [each[COLUMNS[0]] for each in coarse], axis=1, keys=range(count)
        ),
        fine.name: at_1_mm,
    }
    for title, table in tables.items():
        print(title, table.round(1), sep="\n")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10)
