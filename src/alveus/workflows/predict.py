"""`predict`: a trained run and new scans in; a decision for each, and its explained report, out."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from alveus.cohort.options import ReadOptions
from alveus.cohort.read import read_inputs
from alveus.evaluation.decisions import probability_columns
from alveus.runtime.compute import Compute
from alveus.runtime.errors import AlveusError
from alveus.runtime.files import output_names, write_table
from alveus.runtime.progress import say
from alveus.views.scans import Scans
from alveus.workflows.applying import admit, decisions, doubts, reading_for
from alveus.workflows.options import split_options
from alveus.workflows.outputs import require_not_a_run
from alveus.workflows.run_folder import open_models
from alveus.workflows.saved_model import Model


def predict(
    run: str | Path,
    inputs: str | Path | Sequence[str | Path],
    out: str | Path,
    *,
    method: str | None = None,
    report: bool = True,
    explainer: str | None = None,
    age: float | None = None,
    sex: str | None = None,
    pet: str | Path | None = None,
    **options: Any,
) -> pd.DataFrame:
    """The table that is written to predictions.tsv. The options are the fields of ReadOptions and Compute."""
    reading, compute = split_options(options, ReadOptions, Compute)
    compute.torch_device()
    require_not_a_run(out := Path(out).absolute())
    (model,) = open_models(Path(run).absolute(), [method] if method else [])
    if report:  # only then is anything imported for it
        from alveus.workflows.scan_reports import choose_explainer, write_reports

        explainer = choose_explainer(model, explainer)
    elif explainer:
        raise AlveusError("--explainer chooses the report's map, but --no-report makes none. Leave one out.")
    paths = [Path(inputs)] if isinstance(inputs, str | Path) else [Path(path) for path in inputs]
    cohort = read_inputs(paths, reading_for(model, paths, reading))
    for note in cohort.notes:
        say(note)

    admitted = admit(_with_stated(cohort.table, age, sex, pet), model, compute)
    reasons = doubts(model, admitted.scans)
    answered = admitted.scans.where(reasons == "")
    chances = dict.fromkeys(probability_columns(model.task.classes), 1 / len(model.task.classes))
    parts = [
        _with_status(decisions(model, answered), model),
        admitted.scans.rows[reasons != ""].assign(
            status="warning", message=reasons[reasons != ""], **chances
        ),
        admitted.failed.assign(status="failed"),
    ]
    rows = pd.concat(parts).sort_index().fillna({"predicted": ""})
    columns = ["path", "subject", "status", "predicted", *chances, "message"]
    write_table(out / "predictions.tsv", rows[columns])  # first, as explanations can take minutes
    if report:
        read = rows.assign(name=output_names(rows["path"]))[rows["status"] != "failed"]
        causes = write_reports(model, Scans(read, compute), str(explainer), out)
        for index, cause in causes[causes != ""].items():
            rows.loc[index, ["status", "message"]] = "warning", f"{rows['message'][index]} {cause}".strip()
        if causes.any():
            write_table(out / "predictions.tsv", rows[columns])
    return rows[columns].reset_index(drop=True)


def _with_stated(
    table: pd.DataFrame, age: float | None, sex: str | None, pet: str | Path | None
) -> pd.DataFrame:
    """The table with what the options say of its one person."""
    stated: dict[str, Any] = {}
    if age is not None:
        if not 0 < age < 120:
            raise AlveusError(f"--age is {age:g}. Give it in years.")
        stated["age"] = age + table["years"].fillna(0)
    if sex is not None:
        if sex.lower() not in ("f", "m", "female", "male"):
            raise AlveusError(f"--sex is {sex!r}. Give F or M.")
        stated["sex"] = sex[0].upper()
    if pet is not None:
        if len(table) > 1:
            raise AlveusError("--pet pairs with one scan. For several, give a table with a pet column.")
        stated |= {"pet": str(pet), "pet_file": str(Path(pet).absolute())}
    people = {subject or visit for subject, visit in zip(table["subject"], table["visit"], strict=True)}
    if stated and len(people) > 1:
        raise AlveusError(
            "--age and --sex describe one person, but nothing shows that these scans are of one. "
            "Give a table with subject, age and sex columns."
        )
    return table.assign(**stated)


def _with_status(rows: pd.DataFrame, model: Model) -> pd.DataFrame:
    usual = model.card.rows_per_visit
    few = (rows.groupby("visit")["visit"].transform("size") < usual / 2) & (rows["modality"] == "image")
    caution = f"The model's score is for about {usual:g} images of a visit; from fewer, it is less reliable."
    message = rows["message"].mask(few, caution)
    return rows.assign(message=message, status=np.where(message == "", "ok", "warning"))
