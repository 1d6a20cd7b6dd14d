"""How many held-out controls fall under the 5th percentile, and over the 95th, of the other controls' norms.

python benchmarks/percentiles.py "$ALVEUS_TEST_DATA/cdi-fdg-pet/cohort.tsv" --controls non-AD
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from alveus.cohort.options import ReadOptions
from alveus.cohort.read import read_cohort
from alveus.evaluation.norms import fit_norms
from alveus.reports.scan_measures import GROUPS
from alveus.runtime.compute import Compute
from alveus.views.loading import identify, make_ready
from alveus.views.scans import Source
from alveus.workflows.controls import measures_of
from alveus.workflows.rows import with_defaults

FOLDS = 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cohort", type=Path)
    parser.add_argument("--controls", nargs="+", required=True, help="their labels")
    given = parser.parse_args()

    rows = with_defaults(read_cohort(given.cohort, ReadOptions()).table, "T1").drop_duplicates("subject")
    scans = identify(rows[rows["label"].isin(given.controls)], Source.reference, Compute())[0]
    scans = make_ready(scans, [])[0]
    measures = pd.DataFrame([measures_of(scan) for scan in scans], scans.rows.index)
    folds, found = np.random.default_rng(0).permutation(len(scans)) % FOLDS, []
    for fold in range(FOLDS):
        seen, unseen = scans.rows[folds != fold], scans.rows[folds == fold]
        norms = fit_norms(measures.loc[seen.index], seen["age"], seen["sex"])
        for row in unseen.itertuples():
            standings = norms.standings(measures.loc[row.Index].to_dict(), row.age, row.sex)
            found.append({name: standing.percentile for name, standing in standings.items()})

    every = pd.DataFrame(found).filter(regex="_(left|right)_")
    key = every.filter(
        regex=f"^({'|'.join(name for group in GROUPS for name in group.regions)})_(left|right)"
    )
    for title, table in (("key regions", key), ("all regions", every)):
        values = table.stack().dropna()
        print(
            f"{len(table)} controls, {table.shape[1]} {title}: {(values < 5).mean():.1%} under the 5th "
            f"percentile, {(values > 95).mean():.1%} over the 95th"
        )


if __name__ == "__main__":
    main()
