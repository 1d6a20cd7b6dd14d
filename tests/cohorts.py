"""Variations on a cohort table."""

import pandas as pd


def read(path):
    return pd.read_csv(path, sep="\t", dtype=str, keep_default_na=False)


def rewritten(cohort, folder, change=lambda table: table):
    """A changed copy of a cohort table, in another folder."""
    table = read(cohort)
    table["path"] = [str(cohort.parent / path) for path in table["path"]]
    folder.mkdir(exist_ok=True)
    change(table).to_csv(folder / "changed.tsv", sep="\t", index=False)
    return folder / "changed.tsv"
