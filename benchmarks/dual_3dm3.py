"""The figures in docs/dual-3dm3.md, from the real scans in $ALVEUS_TEST_DATA."""

import argparse
import os
import shutil
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from epoch import ready_scans
from paired_cohort import write_paired_cohort

import alveus
from alveus.evaluation.comparison import compare
from alveus.evaluation.metrics import score
from alveus.methods.dual_3dm3 import DEFAULT, PUBLISHED
from alveus.methods.method import Task
from alveus.networks.dual_3dm3 import TISSUES
from alveus.networks.slicewise import pictures
from alveus.runtime.compute import Compute
from alveus.training.loop import Sitting
from alveus.views.scans import Scans

ARMS = ("fused", "mri", "pet")
COMPARATORS = ("svm", "random-forest", "naive-bayes")
T1 = Task(("CN", "AD"), "T1")


def pet(data: Path, out: Path, heads: Scans) -> None:
    methods = ("dual-3dm3", *COMPARATORS, "linear")
    run = alveus.train(data / "cdi-fdg-pet/cohort.tsv", out / "pet", method=methods[:-1], jobs=1)
    print_scores({name: run.predictions(name) for name in methods}, ("non-AD", "AD"))


def pairs(data: Path, out: Path, heads: Scans) -> None:
    cohort, folder = out / "simulated-pairs/cohort.tsv", out / "pairs"
    if not cohort.exists():
        write_paired_cohort(data / "ixi-t1/cohort.tsv", cohort.parent, heads.compute, len(heads), seed=0)
    alveus.reproduce(
        "dual-3dm3", cohort, folder, rows="cn-ad", recipe="default", split="person", folds=5, jobs=1
    )
    tables = {
        name: pd.read_csv(folder / f"cn-ad-{name}/by-person/predictions.tsv", sep="\t")
        for name in (*ARMS, *COMPARATORS)
    }
    print_scores(tables, T1.classes)
    shows_in = pd.read_csv(cohort, sep="\t", index_col="subject")["shows_in"]
    for scan in ("T1", "PET"):
        print(f"Controls against the patients who show it in {scan}:")
        kept = shows_in.index[shows_in.isin(["neither", scan])]
        print_scores({name: table[table["subject"].isin(kept)] for name, table in tables.items()}, T1.classes)


def segmenter(data: Path, out: Path, heads: Scans) -> None:
    """Of every five heads, three train, one validates and one is tested. A pixel is its likeliest class."""
    heads, part = replace(heads, rows=heads.rows.assign(label=T1.classes[0])), np.arange(len(heads)) % 5
    shutil.rmtree(out / "segmenter", ignore_errors=True)
    sitting = Sitting("Dice", (0,), out, heads.compute)
    sitting.reseed()
    masking, scores = DEFAULT.build(T1).network.masking, []
    DEFAULT.fit_masking(masking, T1, heads.where(part > 1), heads.where(part == 1), sitting)
    for row in np.flatnonzero(part == 0):
        stacks = heads.read([DEFAULT.views(T1)[0], *DEFAULT.tissue_views(T1)], row)
        picture, *tissues = (pictures(torch.tensor(stack)[None]) for stack in stacks)
        expected = torch.cat([1 - sum(tissues), *tissues], dim=1).argmax(dim=1)
        found = masking.segmenter(picture).argmax(dim=1)
        scores.append([dice(found == label, expected == label) for label in range(1, len(TISSUES))])
    print(pd.DataFrame(scores, columns=TISSUES[1:]).describe().round(3))


def stripper(data: Path, out: Path, heads: Scans) -> None:
    """Every fifth head against its brain mask, on the paper recipe's pixels and the default's slices."""
    view = replace(DEFAULT, size=PUBLISHED.size, warp=False, denoise=True, strip="morphology").views(T1)[0]
    scores = []
    for scan in heads.where(np.arange(len(heads)) % 5 == 0):
        head, brain = (scan.prepared.in_mni(content, view.grid()).data for content in ("head", "brain"))
        found, expected = view.make(scan).data > 0, brain > head / 2
        both = (found & expected).sum()
        scores.append([dice(found, expected), both / expected.sum(), both / found.sum()])
    print(pd.DataFrame(scores, columns=["dice", "recall", "precision"]).describe().round(3))


def print_scores(tables: dict[str, pd.DataFrame], classes: Sequence[str]) -> None:
    """Each AUC, and by how much the first method beats it. Everyone here has one visit."""
    visits = [table.assign(visit=pd.factorize(table["subject"], sort=True)[0]) for table in tables.values()]
    for name, table in zip(tables, visits, strict=True):
        own, gain = score(table, classes)["auc"], compare(visits[0], table, classes)["auc"]
        print(
            f"  {name:14}",
            *("{value:6.3f} ({low:6.3f} to {high:6.3f})".format(**each) for each in (own, gain)),
        )


def dice(one: np.ndarray | torch.Tensor, other: np.ndarray | torch.Tensor) -> float:
    return float(2 * (one & other).sum() / (one.sum() + other.sum()))


def main() -> None:
    steps = {step.__name__: step for step in (pet, segmenter, stripper, pairs)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="a folder for the runs and the simulated cohort")
    parser.add_argument("--steps", nargs="+", choices=steps, default=list(steps))
    parser.add_argument("--heads", type=int, default=91, help="how many of ixi-t1 to use")
    options, data = parser.parse_args(), Path(os.environ["ALVEUS_TEST_DATA"])
    count = 0 if options.steps == ["pet"] else options.heads
    heads = ready_scans(data / "ixi-t1/cohort.tsv", (), count, Compute(jobs=1))
    for name in options.steps:
        start = time.process_time()
        steps[name](data, options.out, heads)
        print(f"{name}: {(time.process_time() - start) / 60:.1f} minutes of CPU time")


if __name__ == "__main__":
    main()
