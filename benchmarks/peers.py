"""alveus beside its peers, each of which has an environment of its own."""

import json
import shutil
import sys
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import pandas as pd
from measuring import ALVEUS, Cost, Row, emptied, measure, real_data
from sklearn.metrics import roc_auc_score
from training.network import BATCH, LEARNING_RATE, SIZE

from alveus.cohort.options import ReadOptions
from alveus.cohort.read import read_cohort
from alveus.evaluation.folds import assign_folds
from alveus.runtime.compute import Compute
from alveus.workflows.cross_validation import split_by_person
from alveus.workflows.options import TrainOptions
from alveus.workflows.study import open_study, prepare_study

SCRIPTS = Path(__file__).absolute().with_name("training")
COMPARE = Path(__file__).absolute().with_name("anatomy") / "compare.py"
SETTINGS = {
    "size": SIZE,
    "augment": "flip,affine",
    "batch": BATCH,
    "optimiser": "adam",
    "learning_rate": LEARNING_RATE,
    "weight_decay": 0,
}
PEERS = {"monai": "MONAI + TorchIO", "clinicadl": "ClinicaDL"}


def preparation(options: Namespace, work: Path) -> Iterator[Row]:
    """1 mm heads, by alveus and by the chains of anatomy/peers.py."""
    command = [sys.executable, COMPARE, "time", work, "--peers", options.peers / "anatomy/bin/python"]
    measure([*command, f"--heads={options.heads}", "--chains", "alveus", *options.chains], emptied(work))
    for chain, found in json.loads((work / "times.json").read_text()).items():
        yield {
            "Chain and heads": chain,
            "Seconds a head": f"{found['seconds_per_head']:.1f}",
            "CPU seconds a head": f"{found['cpu_seconds'] / options.heads:.1f}",
            "Largest process, GB": f"{found['peak_gb']:.2f}",
        }


def training(options: Namespace, work: Path) -> Iterator[Row]:
    """Five folds of each network on cdi-fdg-pet. With each seed, every tool runs in turn."""
    for network in options.networks:
        races = [
            pd.DataFrame(_race(network, seed, options, work / network)).set_index("tool")
            for seed in range(options.seeds)
        ]
        results = pd.concat([race.assign(ratio=race["seconds"] / race["seconds"].iloc[0]) for race in races])
        for tool, own in results.groupby("tool", sort=False):
            yield {
                "Network": f"`{network}`",
                "Tool": str(tool),
                **Cost(*own[["seconds", "cpu_seconds", "peak_gb"]].mean()).cells(),
                "Mean AUC": f"{own['auc'].mean():.3f}",
                "Each AUC": ", ".join(f"{each:.3f}" for each in own["auc"]),
                "Time over alveus's": ", ".join(f"{each:.2f}" for each in own["ratio"]),
            }


def _race(network: str, seed: int, options: Namespace, work: Path) -> Iterator[dict[str, object]]:
    """alveus runs first, and the peers take its splits."""
    cohort, ours = real_data() / "cdi-fdg-pet/cohort.tsv", emptied(work / "alveus")
    shutil.copy(SCRIPTS / "network.py", ours)
    changes = [f"--set={name}={value}" for name, value in SETTINGS.items()]
    command = [ALVEUS, "train", cohort, "--out=run", f"--method=network:{network}", f"--seed={seed}"]
    our_cost = measure([*command, f"--epochs={options.epochs}", *changes], ours)
    splits = _splits(cohort, ours / "cache", TrainOptions(seed=seed))
    splits.to_csv(work / "splits.tsv", sep="\t")

    def result(tool: str, cost: Cost, predictions: Path, column: str) -> dict[str, object]:
        chances = pd.read_csv(predictions, sep="\t", index_col="subject").loc[splits.index, column]
        return {"tool": tool, **asdict(cost), "auc": roc_auc_score(splits["label"], chances)}

    yield result("alveus", our_cost, ours / f"run/network_{network}/predictions.tsv", "p_AD")
    for peer in options.trainers:
        script = [options.peers / peer / "bin/python", SCRIPTS / f"with_{peer}.py", work / "splits.tsv"]
        cost = measure([*script, "run", network, str(options.epochs)], emptied(work / peer))
        yield result(PEERS[peer], cost, work / peer / "run/predictions.tsv", "probability")


def _splits(cohort: Path, cache: Path, plan: TrainOptions) -> pd.DataFrame:
    """Each person's file, their label (1 for AD), and their part in each fold, as `train` decides it."""
    study = open_study(read_cohort(cohort, ReadOptions()), plan, Compute(cache=cache))
    scans = prepare_study(study, [], plan.independent).scans
    splits = scans.rows[["subject", "file"]].assign(label=(scans.rows["label"] == "AD").astype(int))
    for split in split_by_person(scans, assign_folds(scans.rows, plan.folds, plan.seed), plan.seed):
        for part in ("train", "validation", "test"):
            splits.loc[getattr(split, part).rows.index, f"fold_{split.fold}"] = part
    return splits.set_index("subject")
