"""Rows grouped into people: by their IDs, and by what their images show."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from alveus.cohort.rows import some
from alveus.evaluation.identity import components, links_within
from alveus.evaluation.stacks import find_stacks
from alveus.runtime.errors import AlveusError
from alveus.views.scans import Scans
from alveus.workflows.likeness import Fingerprints, likeness_of

STRAY = "It has no ID and belongs to no stack of slices, so it could show anyone. --independent keeps it."


@dataclass(frozen=True, eq=False)
class People:
    scans: Scans  # whose subject and visit follow the grouping; given_subject is the table's own ID
    fingerprints: Fingerprints  # of those scans
    pairs: pd.DataFrame  # the fewest pairs of scans that explain what was merged
    left_out: pd.DataFrame  # path, reason
    notes: list[str]
    strays: np.ndarray  # which of the scans are pictures without an ID that belong to no stack
    doubt: str  # why pictures without IDs could not be grouped into people, or ""


def find_people(scans: Scans, independent: bool) -> People:
    """Group scans of one modality. `independent` states that unlinked pictures show different people."""
    rows, likeness = scans.rows, likeness_of(scans)
    pairs, blank = likeness.pairs, likeness.blank
    same_files = [links_within(rows[name].mask(blank, "")) for name in ("key", "pet_key")]
    copies = pd.concat(same_files).assign(ratio=0.0, distance=0.0, copy=True)
    links, ids = pd.concat([copies, pairs[pairs["same"]]]), links_within(rows["subject"])

    unnamed = ((rows["subject"] == "") & (rows["modality"] == "image")).to_numpy()
    strays, doubt = unnamed & blank, ""
    if (unnamed & ~blank).any():
        stacks = find_stacks(pairs, pd.concat([links, ids]), unnamed & ~blank)
        links, strays, doubt = pd.concat([links, stacks.links]), strays | stacks.strays, stacks.doubt
    if (doubt or strays.all()) and not independent:
        examples = some(list(rows["path"][strays if strays.any() else unnamed]), 2)
        raise AlveusError(
            "These 2D images have no person IDs, and their people cannot be found from the images: "
            f"{doubt or 'all are blank'} (see {examples}). "
            "Slices of one person on both sides of a split would inflate the score. Give a table with a "
            "subject column, or state with --independent that each image shows a different person."
        )

    grouped = _regroup(rows, components(len(rows), links, ids))
    merges = _merges(rows, links, components(len(rows), ids))
    kept = ~strays | independent
    left_out = rows.loc[~kept, ["path"]].assign(reason=STRAY)
    notes = [*_notes(grouped[kept], merges, doubt, len(left_out)), *shared_parts(grouped[kept])]
    fingerprints = {name: values[kept] for name, values in likeness.fingerprints.items() if name != "edges"}
    return People(
        replace(scans, rows=grouped[kept]), fingerprints, merges, left_out, notes, strays[kept], doubt
    )


def shared_parts(rows: pd.DataFrame) -> Iterator[str]:
    """What is wrong with the split in which the files were published."""
    taught = set(rows["subject"][rows["part"] == "train"])
    for part in ("validation", "test"):
        people = set(rows["subject"][rows["part"] == part])
        if shared := len(people & taught):
            yield (
                f"The published train and {part} folders share people: {shared:,} of the {len(people):,} in "
                f"{part} are also in train, so a score on that split is inflated. alveus splits by person."
            )


def _regroup(rows: pd.DataFrame, person: np.ndarray) -> pd.DataFrame:
    """A person keeps the first of their IDs, or gets one. Merged pictures are pooled into visits."""
    given = rows["subject"]
    first_ids = given[given != ""].groupby(person[given != ""]).min()
    prefix = "person-"
    while given.str.startswith(prefix).any():
        prefix = f"found-{prefix}"
    names = [first_ids.get(number, f"{prefix}{number + 1:04}") for number in range(person.max() + 1)]
    subject = pd.Series(np.array(names, object)[person], rows.index, dtype=given.dtype)

    pooled = (subject != given).groupby(person).transform("any") & (rows["modality"] == "image")
    occasion = [person, rows["label"], rows["session"], rows["years"]]
    visit = rows["visit"].mask(pooled, rows["visit"].groupby(occasion, dropna=False).transform("min"))
    return rows.assign(subject=subject, given_subject=given, visit=visit)


def _merges(rows: pd.DataFrame, links: pd.DataFrame, by_id: np.ndarray) -> pd.DataFrame:
    """The surest links that each join two groups which the IDs, and surer links, left apart."""
    from scipy.cluster.hierarchy import DisjointSet

    across = links[by_id[links["one"]] != by_id[links["other"]]]
    across = across.sort_values(["copy", "ratio"], ascending=[False, True]).drop_duplicates(["one", "other"])
    joined = DisjointSet(by_id.tolist())
    needed = [joined.merge(*ends) for ends in by_id[across[["one", "other"]].to_numpy(int)].tolist()]
    found = across[np.array(needed, bool)]
    ends = np.sort(found[["one", "other"]].to_numpy(int), axis=1)
    one, other = rows.iloc[ends[:, 0]], rows.iloc[ends[:, 1]]
    related = "near slice" if rows["modality"].iloc[0] == "image" else "repeat scan"
    table = pd.DataFrame(
        {
            "path": one["path"].to_numpy(),
            "subject": one["subject"].to_numpy(),
            "other_path": other["path"].to_numpy(),
            "other_subject": other["subject"].to_numpy(),
            "kind": np.where(found["copy"], "copy", related),
            "similarity": 1 - found["distance"].to_numpy(float),
        }
    )
    return table if (rows["subject"] != "").any() else table.drop(columns=["subject", "other_subject"])


def _notes(rows: pd.DataFrame, merges: pd.DataFrame, doubt: str, strays: int) -> Iterator[str]:
    unnamed, named = rows[rows["given_subject"] == ""], rows[rows["given_subject"] != ""]
    if merges.empty and unnamed.empty:
        yield "The images were compared, and no head was found under two IDs."
    if doubt:
        yield (
            f"The people of the 2D images without IDs could not be found: {doubt}. Images that were not "
            "linked count as different people. If some are not, the score is inflated."
        )
    elif len(unnamed):
        people = unnamed["subject"].nunique()
        yield f"From their images, {len(unnamed):,} scans without IDs were grouped into {people:,} people."
    if len(unnamed) and not doubt and rows["modality"].iloc[0] == "image":
        yield "Stacks of one head that lie far apart, or in other planes, would pass for different people."
    if strays:
        yield f"Left out, as they have no ID and belong to no stack of slices: {strays:,} images."
    aliases = named.drop_duplicates("given_subject").groupby("subject")["given_subject"].agg(sorted)
    if merged := [some(ids).replace(", ", " = ") for ids in aliases if len(ids) > 1]:
        yield f"Merged, as their images show the same head under different IDs: {some(merged, 5)}."
    if copies := (merges["kind"] == "copy").sum():
        yield f"Copies of another scan, exact or altered, and kept with it: {copies:,}."
    changed = rows[rows["subject"].isin(rows["subject"][rows["subject"] != rows["given_subject"]])]
    if mixed := (changed.groupby("subject")["label"].nunique() > 1).sum():
        yield f"Merged people whose scans carry different labels: {mixed:,}. Check those labels."
