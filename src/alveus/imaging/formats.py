"""Which format a file has, and the limits that hold for all of them. No image library is imported here."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

from alveus.runtime.errors import ScanError

MAX_VOXELS = 1024**3  # over all frames
MAX_PIXELS = 4096**2
UNVERIFIED_SIDES = "The file does not say how the head lies in it, so left and right are unverified."

FORMATS = {
    "nii": "NIfTI",
    "hdr": "Analyze",  # or a NIfTI pair
    "img": "Analyze",
    "mgz": "MGZ",
    "mgh": "MGZ",
    "mnc": "MINC",
    "nrrd": "NRRD",
    "nhdr": "NRRD",
    "par": "PAR/REC",
    "rec": "PAR/REC",
    "v": "ECAT",
    "dcm": "DICOM",
    "dicom": "DICOM",
    "ima": "DICOM",
    "png": "picture",
    "jpg": "picture",
    "jpeg": "picture",
    "tif": "picture",
    "tiff": "picture",
}
HEADER_OF = {"img": "hdr", "rec": "par"}  # formats that come as two files
EXTENSION = re.compile(r"\.([a-z]+)(\.gz)?$", re.IGNORECASE)


def split_name(name: str) -> tuple[str, str]:
    """A file name's stem and its lower-case extension, both without any .gz."""
    found = EXTENSION.search(name)
    return (name[: found.start()], found[1].lower()) if found else (name, "")


def format_named(name: str) -> str:
    """The format that a file name stands for, or ""."""
    return FORMATS.get(split_name(name)[1], "")


def is_dicom(file: Path) -> bool:
    """Whether this is a DICOM file, which scanners often write without an extension."""
    if named := format_named(file.name):
        return named == "DICOM"
    if file.name.upper() == "DICOMDIR" or not file.is_file():
        return False
    try:
        with file.open("rb") as stream:
            return stream.read(132)[128:] == b"DICM"
    except OSError:
        return False


def is_clutter(name: str) -> bool:
    """Hidden files, and what macOS and Office leave in archives and folders."""
    return name.startswith((".", "~$")) or name == "__MACOSX"


def require_3d(shape: Sequence[int], path: Path) -> None:
    """Refuse, from the header alone, what is no volume or too large."""
    sizes = [int(size) for size in shape]
    described = " x ".join(map(str, sizes))
    if len(sizes) < 3 or min(sizes[:3]) < 2 or min(sizes) < 1:
        raise ScanError(f"{path.name} is not a 3D scan: its size is {described}. Give the whole volume.")
    if math.prod(sizes) > MAX_VOXELS:
        raise ScanError(
            f"{path.name} claims {described} voxels, more than the limit of 1024^3. "
            "If its header is right, resample it to about 1 mm."
        )
