"""The splits of `reproduce`: a paper's protocol, by scan or by person, and a test on a second cohort."""

from dataclasses import replace

import numpy as np
import pandas as pd

from alveus.evaluation.folds import assign_folds, hold_out, require_apart
from alveus.methods.experiments import Protocol
from alveus.runtime.errors import AlveusError
from alveus.views.scans import Scans
from alveus.workflows.cross_validation import Split, split_by_person
from alveus.workflows.people import find_people


def by_person(scans: Scans, protocol: Protocol, seed: int, by_site: bool = False) -> list[Split]:
    scans = replace(scans, rows=scans.rows.assign(person=scans.rows.get("person", scans.rows["subject"])))
    if protocol.folds or by_site:
        folds = assign_folds(scans.rows, protocol.folds, seed, by_site)
        return split_by_person(scans, folds, seed, protocol.validation)
    tested = hold_out(scans.rows, protocol.test, seed)
    return [_tested_once(scans.where(~tested), scans.where(tested), protocol, seed + 1)]


def shape_by_person(scans: Scans, protocol: Protocol, splits: list[Split], by_site: bool) -> str:
    """What `by_person` made, in words: sites and a table's own folds take the protocol's place."""
    if by_site:
        return f"{len(splits)} folds, one for each site"
    if protocol.folds and (scans.rows["fold"] != "").any():
        return f"{len(splits)} folds, from the table's fold column"
    return protocol.shape


def by_scan(scans: Scans, protocol: Protocol, seed: int) -> list[Split]:
    """The leaky split, in which each scan or image passes for a person. The column `person` has the truth."""
    rows, each = scans.rows, np.arange(len(scans))
    apart = rows.assign(person=rows["subject"], subject=[f"{n:09}" for n in each], visit=each, fold="")
    return by_person(replace(scans, rows=apart), protocol, seed)


def across_cohorts(first: Scans, second: Scans, protocol: Protocol, seed: int) -> tuple[Split, int]:
    """Train on the first, and test on those of the second who, by their IDs and images, are not in it.

    Also gives how many people are in both.
    """
    later = second.rows.assign(visit=second.rows["visit"] + first.rows["visit"].max() + 1)
    rows = pd.concat([first.rows.assign(tested=False), later.assign(tested=True)], ignore_index=True)
    scans = find_people(replace(first, rows=rows.assign(subject=rows["given_subject"])), True).scans
    scans = replace(scans, rows=scans.rows.assign(person=scans.rows["subject"]))
    rest = scans.where(~scans.rows["tested"])
    test = scans.where(~scans.rows["subject"].isin(rest.rows["subject"]))
    if not len(test):
        raise AlveusError(
            "By their IDs or images, everyone in the --test cohort is also in the first cohort."
        )
    in_both = set(scans.rows["subject"][scans.rows["tested"]]) & set(rest.rows["subject"])
    return _tested_once(rest, test, protocol, seed), len(in_both)


def leaked_share(splits: list[Split]) -> float:
    """The share of tested scans whose person is also among those trained or validated on."""
    leaked = [
        split.test.rows["person"].isin(split.train.joined(split.validation).rows["person"])
        for split in splits
    ]
    return float(pd.concat(leaked).mean())


def _tested_once(rest: Scans, test: Scans, protocol: Protocol, seed: int) -> Split:
    held = hold_out(rest.rows, protocol.validation, seed)
    require_apart(rest.rows[~held], rest.rows[held], test.rows)
    return Split(1, rest.where(~held), rest.where(held), test)
