"""From a cohort table to scans that are ready to be read: the one place where preparation is set going."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import ThreadpoolController

from alveus.anatomy.prepare import Source, preparation_key
from alveus.imaging.read import scan_files
from alveus.runtime.cache import content_digest
from alveus.runtime.compute import Compute
from alveus.runtime.errors import ScanError
from alveus.runtime.jobs import run_jobs
from alveus.views.scans import Scan, Scans, View, sources_of

PER_PICTURE, PER_MAP, PER_HEAD = 0.004, 0.1, 3.0  # rough seconds to prepare each, on one core
_libraries = cache(ThreadpoolController)  # finding them takes longer than a picture


def identify(table: pd.DataFrame, reference: str, compute: Compute) -> tuple[Scans, pd.DataFrame]:
    """The rows with the keys of their files, and the rows whose files cannot be read, with a `message`."""
    rows = table.assign(reference=reference)
    keys = run_jobs(_keys, rows.to_dict("records"), "Reading", compute, seconds=0)
    return _sorted_out(rows, keys, compute, ["key", "pet_key"])


def make_ready(scans: Scans, views: Sequence[View]) -> tuple[Scans, pd.DataFrame]:
    """Prepare every scan and cache its views. The rows gain `quality`, `grid` and warnings as `message`."""
    work = partial(_ready, views=views)
    waiting = [position for position, scan in enumerate(scans) if not scan.is_ready(views)]
    cost = seconds_to_prepare(scans.rows.iloc[waiting])
    cached = sorted(set(range(len(scans))) - set(waiting))
    results: dict[int, dict[str, Any] | ScanError] = {}
    for positions, description, seconds in [(waiting, "Preparing", cost), (cached, "Checking", 0)]:
        done = run_jobs(
            work, [scans[position] for position in positions], description, scans.compute, seconds
        )
        results.update(zip(positions, done, strict=True))
    in_order = [results[position] for position in range(len(scans))]
    return _sorted_out(scans.rows, in_order, scans.compute, ["quality", "grid", "message"])


def seconds_to_prepare(rows: pd.DataFrame, cached: bool = False) -> float:
    """Roughly, on one core. A head that is `cached` must still be read, to be recognised."""
    is_map = cached | ((rows["space"] == "MNI") & (rows["modality"] != "T1"))
    return float(np.select([rows["modality"] == "image", is_map], [PER_PICTURE, PER_MAP], PER_HEAD).sum())


def _keys(row: dict[Any, Any]) -> dict[str, Any]:
    def key(source: Source) -> str:
        is_picture = source.modality == "image"
        return content_digest(scan_files(source.file)) if is_picture else preparation_key(source)

    source, pet = sources_of(row)
    return {"key": key(source), "pet_key": key(pet) if pet else ""}


def _ready(listed: Scan, views: Sequence[View]) -> dict[str, Any]:
    scan = listed.unloaded()
    with _libraries().limit(limits=1, user_api="blas"):  # so that no digit depends on which process does it
        for view in views:
            scan.view(view)
        if scan.is_picture:
            return {"quality": np.nan, "grid": "", "message": ""}
        facts = [part.facts() for part in (scan, scan.pet) if part]
    return {
        "quality": min(found["quality"] for found in facts),
        "grid": facts[0]["grid"],
        "message": " ".join(dict.fromkeys(warning for found in facts for warning in found["warnings"])),
    }


def _sorted_out(
    rows: pd.DataFrame, results: Sequence[dict[str, Any] | ScanError], compute: Compute, columns: list[str]
) -> tuple[Scans, pd.DataFrame]:
    bad = np.array([isinstance(result, ScanError) for result in results], bool)
    found = pd.DataFrame([r for r in results if isinstance(r, dict)], rows.index[~bad], columns)
    failed = rows[bad].assign(message=[str(r) for r in results if isinstance(r, ScanError)])
    return Scans(rows[~bad].assign(**found), compute), failed
