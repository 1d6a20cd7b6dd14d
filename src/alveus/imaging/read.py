"""The one gate by which every image enters."""

from pathlib import Path

import nibabel
import numpy as np
from PIL import Image

from alveus.imaging.volume import Volume
from alveus.runtime.errors import ScanError


def scan_files(path: Path) -> list[Path]:
    """Every file that holds a part of this scan."""
    if not path.exists():
        raise ScanError(f"{path} does not exist.")
    return [path]


def read_frames(path: Path, modality: str = "T1") -> list[Volume]:
    """Each frame of a scan, as finite float32 on the file's own grid."""
    image = nibabel.load(path)
    data = np.nan_to_num(image.get_fdata(dtype=np.float32))
    frames = data.reshape(*data.shape[:3], -1)
    return [Volume(frames[..., index], image.affine) for index in range(frames.shape[3])]


def read_volume(path: Path, modality: str = "T1") -> Volume:
    """A scan that must have one frame."""
    frames = read_frames(path, modality)
    if len(frames) > 1:
        raise ScanError(f"{path.name} has {len(frames)} frames; a {modality} scan has one.")
    return frames[0]


def read_picture(path: Path) -> np.ndarray:
    """A 2D image as gray float32 in [0, 1], (rows, columns)."""
    return np.asarray(Image.open(path).convert("L"), np.float32) / 255
