"""Work that is done once: named arrays and facts, stored under a hash of all that decides them."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from isal.isal_zlib import crc32
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from alveus.runtime.files import to_json, whole


@dataclass(frozen=True)
class Entry:
    arrays: dict[str, np.ndarray]
    facts: dict[str, Any] = field(default_factory=dict)  # anything that JSON can hold


@dataclass(frozen=True)
class Cache:
    """A folder of entries. Several runs may share it; a damaged entry is simply made again."""

    root: Path

    def fetch(self, kind: str, key: object, build: Callable[[], Entry]) -> Entry:
        """The entry for `key`, which holds the content hashes, settings and algorithm version."""
        path = self.path(kind, key)
        if (entry := _read(path)) is None:
            entry = _write(path, build())
        return entry

    def path(self, kind: str, key: object) -> Path:
        return self.root / kind / f"{digest(key)}.safetensors"

    def contents(self) -> dict[str, tuple[int, int]]:
        """For each kind of entry, how many there are and their size in bytes."""
        sizes = defaultdict(list)
        for path in self._files():
            sizes[path.parent.name].append(path.stat().st_size)
        return {kind: (len(each), sum(each)) for kind, each in sorted(sizes.items())}

    def clear(self) -> None:
        for path in self._files():
            path.unlink(missing_ok=True)

    def _files(self) -> list[Path]:
        """Entries alone, whole or partial: the folder may hold the user's own files too."""
        return list(self.root.glob(f"*/*{'[0-9a-f]' * 32}.safetensors"))


def digest(value: object) -> str:
    """A hash of plain data or dataclasses."""
    return hashlib.sha256(to_json(value).encode()).hexdigest()[:32]


def content_digest(files: Iterable[Path]) -> str:
    """A hash of what these files hold, whatever they are called."""
    hashes = []
    for file in files:
        with file.open("rb") as stream:
            hashes.append(hashlib.file_digest(stream, "sha256").hexdigest())
    return digest(sorted(hashes))


def _checksum(arrays: dict[str, np.ndarray], facts: str) -> str:
    return digest(
        [facts, [(name, a.shape, a.dtype.name, crc32(a.data)) for name, a in sorted(arrays.items())]]
    )


def _write(path: Path, entry: Entry) -> Entry:
    arrays = {name: np.asarray(array, order="C") for name, array in entry.arrays.items()}
    facts = to_json(entry.facts)
    with whole(path) as partial:
        partial.write_bytes(save(arrays, {"facts": facts, "checksum": _checksum(arrays, facts)}))
    return Entry(arrays, json.loads(facts))  # just as a later read will find it


def _read(path: Path) -> Entry | None:
    try:
        with safe_open(path, "numpy") as stored:  # memory-mapped
            header = stored.metadata() or {}
            arrays = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
    except (FileNotFoundError, SafetensorError):
        return None
    if header.get("checksum") != _checksum(arrays, header.get("facts", "")):
        return None
    return Entry(arrays, json.loads(header["facts"]))
