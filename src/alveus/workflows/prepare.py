"""`prepare`: raw scans in; masks, tissue and MNI maps, regional measures and a quality report out."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from alveus.anatomy.atlas import default_atlas, read_atlas
from alveus.anatomy.prepare import Source
from alveus.cohort.options import ReadOptions
from alveus.cohort.read import read_inputs
from alveus.evaluation.outliers import outliers
from alveus.reports.prepare_page import write_prepare_page
from alveus.runtime.compute import Compute
from alveus.runtime.errors import ScanError
from alveus.runtime.files import output_names, write_table
from alveus.runtime.jobs import run_jobs
from alveus.runtime.progress import say
from alveus.views.loading import seconds_to_prepare
from alveus.views.scans import sources_of
from alveus.workflows.options import split_options
from alveus.workflows.outputs import require_not_a_run
from alveus.workflows.prepare_files import Written, is_output, write_scan
from alveus.workflows.rows import cohort_name, is_synthetic, listing, with_defaults

FIRST_COLUMNS = ["path", "status", "message", "quality", "icv_ml", "gm_ml", "wm_ml", "csf_ml"]


@dataclass(frozen=True, eq=False)
class Preparation:
    folder: Path
    volumes: pd.DataFrame  # as in volumes.tsv
    failed: pd.DataFrame  # path, reason


def prepare(
    inputs: str | Path | Sequence[str | Path],
    out: str | Path,
    *,
    atlas: str | Path | None = None,
    reference: str | None = None,
    **options: Any,
) -> Preparation:
    """Prepare each scan, and write its maps, volumes.tsv and report.html. A bad scan fails alone.

    The options are the fields of ReadOptions and Compute.
    """
    reading, compute = split_options(options, ReadOptions, Compute)
    require_not_a_run(out := Path(out).absolute())
    atlas = Path(atlas).absolute() if atlas else None
    regions = (read_atlas(atlas) if atlas else default_atlas()).names
    paths = [Path(inputs)] if isinstance(inputs, str | Path) else [Path(path) for path in inputs]
    cohort = read_inputs(paths, reading)
    for note in cohort.notes:
        say(note)
    rows = with_defaults(cohort.table, "T1").assign(reference=reference or Source.reference)
    if any(out.is_relative_to(path.absolute()) for path in paths):  # a second run would find the first's maps
        rows = rows[[not is_output(Path(file), out) for file in rows["file"]]]
    rows = rows.reset_index(drop=True).assign(folder=output_names(rows["path"]))

    jobs = [(out / row["folder"], sources_of(row)) for row in rows.to_dict("records")]
    out.mkdir(parents=True, exist_ok=True)
    work = partial(write_scan, atlas=atlas, compute=compute)
    done = run_jobs(work, jobs, "Preparing", compute, seconds_to_prepare(rows))
    written = [Written(failure=str(each)) if isinstance(each, ScanError) else each for each in done]

    table = _table(rows, written)
    write_table(out / "volumes.tsv", table)
    write_table(out / "dseg.tsv", pd.DataFrame(regions.items(), columns=["index", "name"]))
    write_prepare_page(
        out / "report.html",
        cohort_name(paths[0]) if len(paths) == 1 else f"{len(rows):,} scans",
        table,
        [each.figures for each in written],
        skipped=cohort.skipped,
        notes=cohort.notes,
        synthetic=is_synthetic(rows),
    )
    return Preparation(out, table, listing(table[table["status"] == "failed"]))


def _table(rows: pd.DataFrame, written: Sequence[Written]) -> pd.DataFrame:
    """A row for each scan, with its PET's measures beside its own."""
    found = pd.DataFrame(
        {
            "status": "failed" if each.failure else "warning" if each.warnings else "ok",
            "message": each.failure or " ".join(dict.fromkeys(each.warnings)),
            "quality": np.nan if each.failure else min(each.qualities),
            **each.measures,
        }
        for each in written
    )
    table = found.assign(path=rows["path"]).reindex(columns=list(dict.fromkeys([*FIRST_COLUMNS, *found])))
    known = [name for name in ("subject", "session", "label", "pet") if (rows[name] != "").any()]
    table = pd.concat([table, rows[[*known, "folder"]].assign(outlier="")], axis=1)
    for _, kind in table[table["status"] != "failed"].groupby(rows["modality"]):
        table.loc[kind.index, "outlier"] = outliers(
            kind, [written[index].coarse_maps[0] for index in kind.index]
        )
    return table
