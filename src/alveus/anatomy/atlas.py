"""Named regions in MNI space: the atlas that ships with alveus, or a user's own."""

import csv
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from alveus.anatomy.template import mni_grid, read_bundled, template
from alveus.imaging.read import read_volume
from alveus.imaging.resample import resample
from alveus.imaging.volume import Volume
from alveus.runtime.errors import AlveusError, ScanError
from alveus.runtime.files import output_names

DATA = Path(__file__).parent / "data"
FRAMES = ("labels", "gm", "wm", "csf", "gray_odds")  # of the shipped file
MOST_REGIONS = 5000
SIDES = {"l": "left", "lh": "left", "left": "left", "r": "right", "rh": "right", "right": "right"}


@dataclass(frozen=True, eq=False)
class Atlas:
    """All on `mni_grid()`. Label 0 is no region."""

    labels: Volume
    names: dict[int, str]
    territories: dict[str, Volume]  # for "gm", "wm" and "csf": the region that this tissue counts towards

    def where(self, *starts: str) -> Volume:
        """True in the regions whose names start with any of these words."""
        chosen = [label for label, name in self.names.items() if name.startswith(starts)]
        return self.labels.holding(np.isin(self.labels.data, chosen))


@cache
def default_atlas() -> Atlas:
    """A population average of model-labelled IXI heads. data/NOTICE.md has its credit and licence."""
    frames = _shipped()
    territories = {tissue: frames[tissue] for tissue in ("gm", "wm", "csf")}
    return Atlas(frames["labels"], _read_names(DATA / "atlas.tsv"), territories)


def gray_odds() -> Volume:
    """The share of the default atlas's heads that have gray matter at each place."""
    odds = _shipped()["gray_odds"]
    return odds.holding(odds.data / np.float32(255))


def read_atlas(path: Path) -> Atlas:
    """A label image in MNI space. A .tsv or .csv of the same name, if there is one, names its regions.

    Each region is measured by what the template has there: its gray matter; or, if that is mostly white
    matter, both; or, if that is mostly CSF, its CSF.
    """
    try:
        image = read_volume(path, "atlas")
    except ScanError as error:
        raise AlveusError(f"--atlas: {error}") from None
    rounded = np.round(image.data)
    present = np.unique(rounded[rounded > 0]).astype(int)
    if np.abs(image.data - rounded).max() > 0.01 or not 0 < len(present) <= MOST_REGIONS or present[-1] > 1e6:
        raise AlveusError(f"--atlas: {path} is no label image. Give one whole number for each region.")
    labels = resample(image.holding(rounded.clip(0).astype(np.int32)), mni_grid(), nearest=True)
    standard = template()
    gm, wm, csf = (
        np.bincount(labels.data.ravel(), tissue.data.ravel(), present[-1] + 1)
        for tissue in (standard.gm, standard.wm, standard.csf)
    )
    if (gm + wm + csf)[1:].sum() * labels.voxel_ml < 0.7 * np.count_nonzero(rounded > 0) * image.voxel_ml:
        raise AlveusError(
            f"--atlas: the regions of {path} lie outside the brain. Give an atlas in MNI space."
        )
    fluid = csf > gm + wm
    counted = {"gm": ~fluid, "wm": ~fluid & (wm > gm + csf), "csf": fluid}
    tables = [path.with_name(output_names([path])[0] + suffix) for suffix in (".tsv", ".csv")]
    given = next((_read_names(table) for table in tables if table.exists()), {})
    names = {int(label): given.get(label) or f"region_{label}" for label in present}
    repeated = [name for name in set(names.values()) if list(names.values()).count(name) > 1]
    return Atlas(
        labels,
        {label: f"{name}_{label}" if name in repeated else name for label, name in names.items()},
        {tissue: labels.holding(labels.data * counts[labels.data]) for tissue, counts in counted.items()},
    )


@cache
def _shipped() -> dict[str, Volume]:
    image = read_bundled(DATA / "atlas.nii.gz")  # stored z first, so that its transpose is in C order
    return {name: Volume(frame, mni_grid().affine) for name, frame in zip(FRAMES, image.data.T, strict=True)}


def _read_names(path: Path) -> dict[int, str]:
    """Column names for each label, from a table with a label column, a name column and perhaps a side."""
    lines = path.read_text(encoding="utf-8-sig", errors="replace").lower().splitlines()
    names = {}
    for row in csv.DictReader(lines, delimiter="\t" if path.suffix == ".tsv" else ",", restval=""):
        label = next((row[key] for key in ("index", "id", "label") if row.get(key, "").isdecimal()), None)
        if label is None or "name" not in row:
            raise AlveusError(
                f"--atlas: {path} needs a whole number under `index`, and a `name`, in each row."
            )
        side = SIDES.get(row.get("hemi") or row.get("hemisphere") or "", "")
        names[int(label)] = "_".join(re.findall(r"[^\W_]+", f"{row['name']} {side}"))
    return names
