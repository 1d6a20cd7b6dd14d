"""reproduce.json: the scores so far, and the guard that keeps those of other scans or settings out of it."""

import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

from alveus.methods.identity import method_identity
from alveus.runtime.cache import digest
from alveus.runtime.errors import AlveusError
from alveus.runtime.files import write_json
from alveus.workflows.paper_plan import PARTS, Planner
from alveus.workflows.rows import cohort_name
from alveus.workflows.run_folder import method_folder
from alveus.workflows.saved_model import read_versioned
from alveus.workflows.study import Study

FORMAT = 1
RECORD = "reproduce.json"
JOBS = ".jobs"  # each job's result, so that none is run twice
DECISIVE = ["path", "key", "pet_key", "subject", "visit", "label", "age", "sex", "site", "fold"]

Record = dict[str, Any]


def open_record(out: Path, planner: Planner) -> Record:
    """What an earlier call with the same scans and settings found here, or else a new record."""
    options = asdict(planner.options)
    decisive = {name: options[name] for name in options.keys() - {"overwrite", "split", "set"}}
    table = planner.cohort.table[["path", "subject", "visit", "label", "fold"]].to_numpy(object).tolist()
    identity = digest([_identity(planner, planner.main), sorted(decisive.items()), table])
    earlier = _earlier(out)
    if earlier.get("identity") == identity:
        return earlier
    if not planner.options.overwrite and (earlier or (out / "report.html").exists()):
        other = "experiments with other scans, labels, settings or weights"
        what = other if earlier else "another command's report"
        raise AlveusError(f"{out} holds {what}. Give another --out, or --overwrite to replace it.")
    empty: Record = {"test": None, "cells": {}, "timings": {}}
    return {"format": FORMAT, "identity": identity, "options": options} | empty


def with_test_cohort(record: Record, planner: Planner, test: Path) -> Record:
    """The record, whose rows on a second cohort now belong to this one."""
    assert planner.second
    rows = {row.name: row.method for row in planner.paper.experiments if row.other_cohort}
    identity, earlier, cells = _identity(planner, planner.second), record["test"], record["cells"]
    if earlier and earlier["identity"] != identity:
        stale = [name for name in rows if any("metrics" in cell for cell in cells.get(name, {}).values())]
        if stale and not planner.options.overwrite:
            raise AlveusError(
                f"--out holds the row {stale[0]} from other --test scans, labels or settings "
                f"({earlier['name']}). Give another --out, or --overwrite to replace that row."
            )
        cells = {name: row for name, row in cells.items() if name not in rows}
    return record | {"cells": cells, "test": {"identity": identity, "name": cohort_name(test), "rows": rows}}


def begin_record(out: Path, record: Record) -> None:
    """Clear away what has been overwritten, and nothing else."""
    earlier = _earlier(out) or record
    for name in earlier["cells"].keys() - record["cells"].keys():
        shutil.rmtree(method_folder(out, name), ignore_errors=True)
    if earlier["identity"] != record["identity"]:
        shutil.rmtree(out / JOBS / PARTS, ignore_errors=True)
    write_json(out / RECORD, record)


def _earlier(out: Path) -> Record:
    return read_versioned(out / RECORD, FORMAT) if (out / RECORD).exists() else {}


def _identity(planner: Planner, study: Study) -> str:
    """Of a cohort's scans, and of the methods that are tested on them."""
    rows = [row for row in planner.paper.experiments if row.other_cohort == (study is planner.second)]
    methods = {row.method: planner.named[row.method] for row in rows}
    identities = {name: method_identity(method) for name, method in methods.items()}
    return digest([identities, study.scans.rows[DECISIVE].to_numpy(object).tolist()])
