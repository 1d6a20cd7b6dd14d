"""A scan made ready for use: what to prepare, and the one cached call that does it."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from alveus.imaging.read import scan_files
from alveus.runtime.cache import Entry, content_digest, digest
from alveus.runtime.compute import Compute
from alveus.runtime.errors import AlveusError

if TYPE_CHECKING:
    from alveus.anatomy.prepared import Prepared

PREPARATION_VERSIONS = {"T1": 8, "FDG": 4, "GM": 4}
REFERENCES = ("pons", "cerebellum", "brain")


@dataclass(frozen=True)
class Source:
    file: Path
    modality: str = "T1"  # T1, FDG or GM
    space: str = "native"  # or MNI
    t1: Path | None = None  # for a PET: the same visit's raw T1
    reference: str = "pons"  # for a PET: the region whose uptake becomes 1

    def __post_init__(self) -> None:
        if self.reference not in REFERENCES:
            raise AlveusError(f"--reference is {self.reference!r}. Give one of {', '.join(REFERENCES)}.")


def preparation_key(source: Source) -> str:
    """A hash of all that decides the result: the files' contents, the settings and the algorithm."""
    version = PREPARATION_VERSIONS[source.modality]
    key: list[object] = [version, source.modality, content_digest(scan_files(source.file))]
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
    if source.modality == "FDG":
        from alveus.anatomy.pet import prepare_pet

        return prepare_pet(source, compute)
    if source.modality == "GM":
        from alveus.anatomy.gray_matter import prepare_gray_matter

        return prepare_gray_matter(source)
    from alveus.anatomy.t1 import prepare_t1

    return prepare_t1(source, compute)
