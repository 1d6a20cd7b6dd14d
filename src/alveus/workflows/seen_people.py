"""Whom a run was trained on, so that `evaluate` can leave them out.

A fingerprint is a coarse image of one person's brain, so these stay in the run folder and out of model/.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from alveus.evaluation.fingerprints import FINGERPRINT_VERSION
from alveus.evaluation.identity import near_pairs
from alveus.runtime.files import to_json, whole, write_table
from alveus.workflows.likeness import Fingerprints
from alveus.workflows.people import People

FINGERPRINTS = "fingerprints.safetensors"
ENOUGH_IDS = 4  # in common, to tell whether two cohorts number the same people
LEAST_AGREEMENT = 0.5


def save_people(run: Path, people: People) -> None:
    rows = people.scans.rows
    known = {"version": FINGERPRINT_VERSION, "scans": rows[["path", "given_subject"]].to_dict("list")}
    with whole(run / FINGERPRINTS) as partial:
        partial.write_bytes(save(people.fingerprints, {"known": to_json(known)}))
    write_table(run / "merged.tsv", people.pairs)


def find_seen(run: Path, people: People) -> tuple[pd.Series, list[str]]:
    """For each row, why its person counts as seen by the run, or ""; and what to tell the user."""
    rows = people.scans.rows
    if (stored := _read(run / FINGERPRINTS)) is None:
        return pd.Series("", rows.index), [
            f"Overlap with the training people was not checked, as {run.name} has no {FINGERPRINTS} that "
            "this version can read. Anyone in both cohorts inflates the score. To check, give the run folder."
        ]
    known, theirs = stored
    pairs = near_pairs({name: np.concatenate([theirs[name], people.fingerprints[name]]) for name in theirs})
    turned = pairs.rename(columns={"one": "other", "other": "one"})
    pairs = pd.concat([pairs, turned]).sort_values("ratio", kind="stable")
    nearest = pairs[(pairs["one"] >= len(known)) & (pairs["other"] < len(known))]
    nearest = nearest.assign(row=rows.index[nearest["one"] - len(known)]).join(known, on="other")

    twins = nearest[nearest["same"]].groupby("row")["path"].first().reindex(rows.index)
    reasons = twins.dropna().map("The run was trained on this person, as {}.".format).reindex(rows.index)
    ids = rows["given_subject"]
    shared, notes = ids[(ids != "") & ids.isin(known["given_subject"])], []
    if _only_numbered_alike(shared, nearest) and rows["modality"].iloc[0] != "image":
        notes.append(
            f"{shared.nunique():,} IDs also occur in the training cohort, but most are of other heads there, "
            "so only the images decided who was seen."
        )
    else:
        by_id = (
            "The run was trained on someone with the ID {}. If this is another person, give them another ID."
        )
        reasons = reasons.astype(object).fillna(shared.map(by_id.format))

    reasons = reasons.groupby(rows["subject"]).transform("first").fillna("").astype(str)
    seen = rows["subject"][reasons != ""].nunique()
    if seen:
        return reasons, [
            *notes,
            f"Left out, as the run was trained on them: {seen:,} of {rows['subject'].nunique():,} people.",
        ]
    return reasons, [*notes, "Checked against the training scans: nobody here was found among them."]


def _only_numbered_alike(shared: pd.Series, nearest: pd.DataFrame) -> bool:
    """Many studies have a sub-01. Where IDs mean the same, a scan's nearest in training has its own."""
    nearest_id = nearest.groupby("row")["given_subject"].first().reindex(shared.index)
    agreeing = (nearest_id == shared).groupby(shared).any()
    return len(agreeing) >= ENOUGH_IDS and agreeing.mean() < LEAST_AGREEMENT


def _read(path: Path) -> tuple[pd.DataFrame, Fingerprints] | None:
    try:
        with safe_open(path, "numpy") as stored:
            known = json.loads(stored.metadata()["known"])
            fingerprints = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
    except (OSError, SafetensorError):
        return None
    return (pd.DataFrame(known["scans"]), fingerprints) if known["version"] == FINGERPRINT_VERSION else None
