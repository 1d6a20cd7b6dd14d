"""NRRD, with an attached or a detached header."""

from pathlib import Path

import nrrd
import numpy as np

from alveus.imaging.formats import UNVERIFIED_SIDES, require_3d
from alveus.imaging.volume import Volume

SIGNS_TO_RAS = {"ras": (1, 1, 1), "las": (-1, 1, 1), "lps": (-1, -1, 1)}


def nrrd_files(path: Path) -> list[Path]:
    header = nrrd.read_header(str(path))
    if not (detached := header.get("data file", header.get("datafile"))):
        return [path]
    if not (path.parent / detached).is_file():
        raise FileNotFoundError
    return [path, path.parent / detached]


def read_nrrd(path: Path) -> Volume:
    """All frames, last."""
    nrrd_files(path)
    header = nrrd.read_header(str(path))
    sizes = header["sizes"]
    directions = header.get("space directions")
    if directions is None:
        directions = np.eye(len(sizes), 3) * np.c_[header.get("spacings", np.ones(len(sizes)))]
    axes = np.argsort(np.isnan(directions).any(axis=1), kind="stable")  # an axis of frames has no direction
    require_3d(sizes[axes], path)

    affine = np.eye(4)
    affine[:3, :3] = directions[axes[:3], :3].T
    affine[:3, 3] = header.get("space origin", np.zeros(3))[:3]
    space = header.get("space", "").lower()  # "LPS" or "left-posterior-superior", perhaps with time
    signs = SIGNS_TO_RAS.get(("".join(word[:1] for word in space.split("-")) if "-" in space else space)[:3])
    data = np.array(nrrd.read(str(path))[0].transpose(axes), np.float32)
    if signs is None:
        return Volume(data, affine, (UNVERIFIED_SIDES,))
    return Volume(data, np.diag([*signs, 1]) @ affine)
