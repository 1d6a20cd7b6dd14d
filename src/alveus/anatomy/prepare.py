"""A scan made ready for use: what to prepare, and the one cached call that does it."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from alveus.imaging.read import scan_files
from alveus.runtime.cache import Entry, content_digest, digest
from alveus.runtime.compute import Compute
from alveus.runtime.errors import ScanError

if TYPE_CHECKING:
    from alveus.anatomy.prepared import Prepared

PREPARATION_VERSION = 1


@dataclass(frozen=True)
class Source:
    file: Path
    modality: str = "T1"  # T1, FDG or GM
    space: str = "native"  # or MNI
    t1: Path | None = None  # for a PET: the same visit's raw T1
    reference: str = "brain"  # for a PET: the region whose uptake becomes 1


def preparation_key(source: Source) -> str:
    """A hash of all that decides the result: the files' contents, the settings and the algorithm."""
    key: list[object] = [PREPARATION_VERSION, source.modality, content_digest(scan_files(source.file))]
    if source.modality != "T1":  # a T1 takes the same steps wherever it lies
        key.append(source.space)
    if source.modality == "FDG":
        key += [source.reference, source.t1 and preparation_key(Source(source.t1))]
    return digest(key)


def prepare_scan(source: Source, compute: Compute) -> Prepared:
    """The prepared scan, from the cache if it is there. A scan that cannot be used raises ScanError."""
    from alveus.anatomy.prepared import Prepared

    return Prepared(compute.store.fetch("prepared", preparation_key(source), lambda: _build(source, compute)))


def _build(source: Source, compute: Compute) -> Entry:
    from alveus.anatomy.prepared import entry_of
    from alveus.anatomy.template import mni_grid, template
    from alveus.imaging.read import read_volume
    from alveus.imaging.resample import Grid, resample

    if source.modality == "T1" or (source.modality == "FDG" and source.space != "MNI"):
        raise ScanError(f"{source.file.name}: only gray-matter maps and PET in MNI space can be prepared.")
    scan = read_volume(source.file, source.modality)
    if source.modality == "FDG":
        uptake = resample(scan, mni_grid(3)).data[template(3).mask.data > 0.5].mean()
        scan = scan.holding(scan.data / uptake)
    return entry_of({"image": scan}, modality=source.modality, native_grid=Grid.of(scan), quality=100)
