"""The one gate by which every image enters. Whatever goes wrong here is a ScanError that gives the cause."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from alveus.imaging.formats import HEADER_OF, MAX_PIXELS, format_named, is_dicom, split_name
from alveus.imaging.volume import Volume
from alveus.runtime.errors import ScanError

READABLE = "NIfTI, Analyze, MGZ, MINC, NRRD, PAR/REC, ECAT, DICOM, PNG, JPEG or TIFF"


def scan_files(path: Path) -> list[Path]:
    """Every file that holds a part of this scan."""
    with _explained(path) as kind:
        if kind == "DICOM":
            from alveus.imaging.dicom_series import dicom_files

            return dicom_files(path)
        if kind == "NRRD":
            from alveus.imaging.nrrd_format import nrrd_files

            return nrrd_files(path)
        if kind in ("Analyze", "PAR/REC"):
            orientation = path.with_name(split_name(path.name)[0] + ".mat")  # SPM keeps it beside the pair
            return _pair(path) + ([orientation] if orientation.is_file() else [])
        return [path]


def read_frames(path: Path, modality: str = "T1") -> list[Volume]:
    """Each frame of a scan, as finite float32 on the file's own grid. `modality` picks among DICOM series."""
    with _explained(path) as kind:
        scan = _read_scan(path, kind, modality)
        data = scan.data.reshape(*scan.data.shape[:3], -1, order="F")
        if not np.isfinite([data.min(), data.max()]).all():
            data[~np.isfinite(data)] = 0  # SPM writes NaN for the background
        _require_contrast(data, path)
        if not np.isfinite(scan.affine).all() or np.linalg.matrix_rank(scan.affine[:3, :3]) < 3:
            raise ScanError(f"{path.name} has no valid voxel size or orientation. Convert it again.")
        return [scan.holding(data[..., index]) for index in range(data.shape[3])]


def read_volume(path: Path, modality: str = "T1") -> Volume:
    """A scan that must have one frame."""
    frames = read_frames(path, modality)
    if len(frames) > 1:
        raise ScanError(
            f"{path.name} has {len(frames)} frames, but a {modality} scan has one. "
            "Give a single volume or, if this is a PET, --modality FDG."
        )
    return frames[0]


def read_picture(path: Path) -> np.ndarray:
    """A 2D image as gray float32 in [0, 1], (rows, columns)."""
    from PIL import Image, ImageOps

    too_large = ScanError(f"{path.name} has more than the limit of 4096 x 4096 pixels. Scale it down.")
    with _explained(path) as kind:
        if kind != "picture":
            raise ScanError(f"{path.name} is a {kind} scan, not a 2D picture. Give a PNG, JPEG or TIFF.")
        try:
            opened = Image.open(path, formats=("PNG", "JPEG", "TIFF", "BMP", "WEBP"))
        except Image.DecompressionBombError:
            raise too_large from None
        with opened:
            if opened.width * opened.height > MAX_PIXELS:
                raise too_large
            if opened.format == "TIFF" and (pages := getattr(opened, "n_frames", 1)) > 1:
                raise ScanError(f"{path.name} is a stack of {pages} pages. Give one picture per file.")
            picture = ImageOps.exif_transpose(opened)
        if picture.mode.startswith(("I", "F")):  # deeper than 8 bits, and seldom using the whole range
            gray = np.nan_to_num(np.array(picture, np.float32), posinf=0).clip(0)
            gray /= gray.max() or 1
        elif picture.has_transparency_data:
            gray = np.asarray(picture.convert("RGBA").convert("LA"), np.float32).prod(axis=2) / 255**2
        else:
            gray = np.asarray(picture.convert("L"), np.float32) / 255
        _require_contrast(gray, path)
        return gray


def _read_scan(path: Path, kind: str, modality: str) -> Volume:
    """All frames at once: float32, (X, Y, Z, ...)."""
    if kind == "picture":
        raise ScanError(f"{path.name} is a 2D picture, not a 3D scan. Give the volume that it came from.")
    if kind == "DICOM":
        from alveus.imaging.dicom_format import read_dicom

        return read_dicom(path, modality)
    if kind == "NRRD":
        from alveus.imaging.nrrd_format import read_nrrd

        return read_nrrd(path)
    from alveus.imaging.nibabel_formats import read_with_nibabel

    return read_with_nibabel(_pair(path) if kind in ("Analyze", "PAR/REC") else [path], kind)


@contextmanager
def _explained(path: Path) -> Iterator[str]:
    """Yield the format, and turn any failure into a ScanError.

    Libraries' errors and warnings quote header fields, which may name a patient. None is passed on.
    """
    kind = "image"
    try:
        with warnings.catch_warnings(action="ignore"):
            kind = _format(path)
            yield kind
    except ScanError:
        raise
    except MemoryError:
        raise ScanError(f"{path.name} does not fit in memory. Resample it, or use fewer --jobs.") from None
    except PermissionError:
        raise ScanError(f"{path.name} may not be read. Check its permissions.") from None
    except EOFError:
        raise ScanError(f"{path.name} is truncated: its data end early. Copy or download it again.") from None
    except Exception:  # each library has its own errors for a damaged file, and many have none
        raise ScanError(
            f"{path.name} cannot be read: it is damaged or truncated, or is not a {kind} file. "
            "Copy or convert it again."
        ) from None


def _format(path: Path) -> str:
    if not path.exists():
        raise ScanError(f"{path} does not exist. Check the path.")
    if path.is_dir():
        return "DICOM"
    if not path.is_file() or path.stat().st_size == 0:
        raise ScanError(f"{path.name} is empty. Copy or download it again.")
    if kind := "DICOM" if is_dicom(path) else format_named(path.name):
        return kind
    raise ScanError(f"{path.name} is not an image in a known format. Give {READABLE}.")


def _pair(path: Path) -> list[Path]:
    """The header and the data of a format that comes as two files, given either."""
    stem, given = split_name(path.name)
    data, header = next(pair for pair in HEADER_OF.items() if given in pair)
    other = header if given == data else data
    for extension in (other, other.upper(), f"{other}.gz"):
        if (partner := path.with_name(f"{stem}.{extension}")).is_file():
            return [path, partner] if given == header else [partner, path]
    raise ScanError(
        f"{path.name} is half of a pair, and {stem}.{other} is missing. Put it in the same folder."
    )


def _require_contrast(data: np.ndarray, path: Path) -> None:
    if (lowest := data.min()) == data.max():
        content = "zeros" if lowest == 0 else f"one value, {lowest:g}"
        raise ScanError(f"{path.name} is blank: it is all {content}. Export or convert it again.")
