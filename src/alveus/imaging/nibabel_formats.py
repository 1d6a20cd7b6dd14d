"""NIfTI, Analyze, MGZ, MINC, PAR/REC and ECAT. nibabel reads the headers, and isal inflates the voxels."""

import logging
import math
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from isal import igzip
from nibabel import ecat, parrec

from alveus.imaging.formats import UNVERIFIED_SIDES, require_3d
from alveus.imaging.volume import Volume
from alveus.runtime.errors import ScanError

CHUNK_BYTES = 1 << 22
OPPOSITE_HANDS = (
    "The header's qform and sform disagree about left and right. The sform was used; check the sides."
)
ECAT_UNKNOWN_POSITION = 8


def read_with_nibabel(files: list[Path], kind: str) -> Volume:
    """All frames of the scan whose header is in the first file, and whose voxels are in the last."""
    logging.getLogger("nibabel.global").setLevel(logging.CRITICAL)  # it prints each repair to a header
    if kind == "MINC":
        return _read_minc(files[0])
    if kind == "ECAT":
        return _read_ecat(files[0])
    if kind == "PAR/REC":
        return _read_parrec(*files)
    image: Any = nibabel.load(files[0])
    require_3d(image.shape, files[0])
    data = _voxels(image.dataobj, files[-1])
    if isinstance(image, nibabel.Nifti1Pair):
        return Volume(data, *_nifti_geometry(image.header))
    unoriented = kind == "Analyze" and not Path(image.file_map["mat"].filename).is_file()
    return Volume(data, image.affine, (UNVERIFIED_SIDES,) if unoriented else ())


def _voxels(stored: Any, file: Path) -> np.ndarray:
    """The scaled voxels. Memory follows what the file really holds, not what its header claims."""
    if stored.dtype.kind not in "iufc":
        raise ScanError(f"{file.name} holds colours, not intensities. Give the scan itself.")
    count = math.prod(map(int, stored.shape))
    content = bytearray()
    with igzip.open(file) if file.suffix.lower() in (".gz", ".mgz") else file.open("rb") as stream:
        stream.seek(stored.offset)
        while (missing := count * stored.dtype.itemsize - len(content)) > 0:
            if not (chunk := stream.read(min(missing, CHUNK_BYTES))):
                raise EOFError
            content += chunk
        stream.read(CHUNK_BYTES)  # gzip compares its checksum on reaching the end
    values = np.frombuffer(content, stored.dtype).reshape(stored.shape, order="F")
    data = (np.abs(values) if stored.dtype.kind == "c" else values).astype(np.float32, copy=False)
    if (stored.slope, stored.inter) != (1, 0):
        data *= np.float32(stored.slope)
        data += np.float32(stored.inter)
    return data


def _nifti_geometry(header: Any) -> tuple[np.ndarray, tuple[str, ...]]:
    """The sform if it is set and valid, else the qform, else the voxel sizes alone; and any doubts."""
    forms = [header.get_sform()] if header["sform_code"] else []
    if header["qform_code"] and sum(header[f"quatern_{part}"] ** 2 for part in "bcd") <= 1 + 1e-7:
        forms.append(header.get_qform())
    forms = [form for form in forms if abs(np.linalg.det(form)) > 0]
    affine = forms[0] if forms else header.get_base_affine()
    # Some writers declare metres or microns and store millimetres, so the numbers must agree with the unit.
    unit, spacing = int(header["xyzt_units"]) & 7, np.linalg.norm(affine[:3, :3], axis=0).max()
    to_mm = 1000 if unit == 1 and spacing < 0.05 else 0.001 if unit == 3 and spacing > 50 else 1
    affine = np.diag([to_mm, to_mm, to_mm, 1]) @ affine
    if not forms:
        return affine, (UNVERIFIED_SIDES,)
    return affine, (OPPOSITE_HANDS,) if np.linalg.det(forms[0]) * np.linalg.det(forms[-1]) < 0 else ()


def _read_minc(file: Path) -> Volume:
    image: Any = nibabel.load(file)
    require_3d([*image.shape[-3:], *image.shape[:-3]], file)
    data = np.array(image.dataobj, np.float32)
    return Volume(np.moveaxis(data, 0, -1) if data.ndim == 4 else data, image.affine)  # time comes first


def _read_ecat(file: Path) -> Volume:
    image = ecat.load(file)
    require_3d(image.shape, file)
    _require_bytes(file, 2 * math.prod(image.shape))
    # nibabel turns the voxels to RAS where it knows the patient's position. Else assume head first, supine.
    known = image.header["patient_orientation"] < ECAT_UNKNOWN_POSITION
    affine = image.affine if known else np.diag([-1, -1, -1, 1]) @ image.affine
    return Volume(np.array(image.dataobj, np.float32), affine, (UNVERIFIED_SIDES,))


def _read_parrec(header: Path, voxels: Path) -> Volume:
    files = parrec.PARRECImage.make_file_map({"header": str(header), "image": str(voxels)})
    image = parrec.PARRECImage.from_file_map(files, mmap=False, strict_sort=True)
    require_3d(image.shape, header)
    _require_bytes(voxels, image.get_data_dtype().itemsize * math.prod(image.shape))
    return Volume(np.array(image.dataobj, np.float32), image.affine)


def _require_bytes(file: Path, size: int) -> None:
    if file.stat().st_size < size:
        raise EOFError
