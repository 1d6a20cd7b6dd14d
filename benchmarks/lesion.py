"""The lesion test: does an explanation find the one thing that tells two classes apart?

Real scans in MNI space are each copied with a one-sided lesion, and one model learns to tell the copies from
the originals. It then explains the copies of ten people whom it has not seen. A hit is a peak within 15 mm of
the lesion's centre, on its side. With the model's weights shuffled, the peak should be lost.

    python benchmarks/lesion.py "$ALVEUS_TEST_DATA/cdi-fdg-pet/cohort.tsv" --method linear
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from copy import deepcopy
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from alveus.cohort.options import ReadOptions
from alveus.cohort.read import read_cohort
from alveus.evaluation.metrics import auc
from alveus.explain.case import average_control, case_of
from alveus.explain.evidence import peak
from alveus.explain.explainers import EXPLAINERS
from alveus.imaging.read import read_volume
from alveus.imaging.write import write_volume
from alveus.methods.classifier import Classifier
from alveus.methods.method import Method, Task
from alveus.methods.registry import check_methods, choose_methods
from alveus.runtime.compute import Compute
from alveus.views.loading import identify, make_ready
from alveus.views.scans import Scans, Source
from alveus.workflows.cross_validation import Split, plan_jobs, run_job
from alveus.workflows.options import TrainOptions

# Choose an explainer on one, and test it on another. All lie within every method's slices, and away
# from Alzheimer's own hypometabolism, which many of the scans have.
LESIONS = {"left-central": (-48, -16, 20), "right-frontal": (42, 24, 12), "left-occipital": (-22, -86, 14)}
RADIUS_MM, LOSS, JITTER_MM = 14, 0.5, 2  # the jitter is the SD of each person's centre along each axis
HIT_MM = 15
UNSEEN, VALIDATING, PEOPLE = 10, 10, 65
CLASSES = ("intact", "lesion")
WEIGHTS = ("trained", "shuffled")


def planted(cohort: Path, lesion: str, folder: Path, compute: Compute) -> Scans:
    """A fixed draw of people. Each has a row as scanned, and then a row with the lesion at its `centre`."""
    rows = read_cohort(cohort, ReadOptions()).table.drop_duplicates("subject").sample(frac=1, random_state=0)
    rows = rows.loc[rows.index[:PEOPLE].repeat(2)].reset_index(drop=True)
    centres = LESIONS[lesion] + np.random.default_rng(0).normal(0, JITTER_MM, (len(rows), 3))
    rows = rows.assign(label=np.resize(CLASSES, len(rows)), visit=rows.index, centre=list(centres))
    for row in rows[rows["label"] == "lesion"].itertuples():
        rows.loc[row.Index, "file"] = str(file := folder / f"{lesion}-{row.Index}.nii.gz")
        if not file.exists():
            scan = read_volume(Path(row.file), row.modality)
            places = np.moveaxis(np.indices(scan.data.shape), 0, -1) @ scan.affine[:3, :3].T
            reach = np.linalg.norm(places + scan.affine[:3, 3] - row.centre, axis=-1) / RADIUS_MM
            kept = 1 - LOSS * 0.5 ** (reach**4)  # half of the loss at the radius
            write_volume(file, scan.holding((scan.data * kept).astype(np.float32)))
    return identify(rows, Source.reference, compute)[0]


def shuffled(classifier: Classifier, seed: int) -> Classifier:
    """The same values in each array of weights, in a random order."""
    copy, random = deepcopy(classifier), torch.Generator().manual_seed(seed)
    for name, weights in copy.state_dict().items():
        if "weight" in name and weights.ndim > 1:
            order = torch.randperm(weights.numel(), generator=random)
            weights.copy_(weights.flatten()[order].view(weights.shape))
    return copy


def results(name: str, method: Method, scans: Scans, given: argparse.Namespace) -> Iterator[dict]:
    task = Task(CLASSES, scans.rows["modality"].iloc[0])
    check_methods({name: method}, task)
    scans = make_ready(scans, method.views(task))[0]
    test, validation, train = map(
        scans.where, np.split(np.arange(len(scans)), 2 * np.cumsum([UNSEEN, VALIDATING]))
    )
    (job,) = plan_jobs(name, method, task, [Split(1, train, validation, test)], 0, given.work, keep=True)
    learned = auc(task.labels(test), run_job(job).arrays["probabilities"])
    classifier = Classifier.load(job.weights, method, task)
    control = average_control(train.where(train.rows["label"] == "intact"), method.views(task))
    unseen = test.where(test.rows["label"] == "lesion")

    for explainer, weights in product(given.explainer or [method.explainer], given.weights):
        start, peaks = time.process_time(), []
        for seed, scan in enumerate(unseen):
            model = classifier if weights == "trained" else shuffled(classifier, seed)
            case = case_of(scan, [model], method, task, control, np.ones(2))
            (evidence,) = EXPLAINERS[explainer].explain(case)
            peaks.append(peak(evidence.on_scan(scan.prepared, scan.prepared.native_grid)))
        found, centres = np.array(peaks), np.stack(unseen.rows["centre"])
        distances = np.linalg.norm(found - centres, axis=1)
        yield {
            "method": name,
            "AUC": learned,
            "explainer": explainer,
            "weights": weights,
            "hits": np.sum((distances <= HIT_MM) & (found[:, 0] * centres[:, 0] > 0)),
            "median mm": np.median(distances),
            "CPU s a map": (time.process_time() - start) / len(unseen),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cohort", type=Path, help="40 or more people's PET or gray-matter maps in MNI space")
    parser.add_argument("--method", nargs="+", default=["linear"])
    parser.add_argument("--explainer", nargs="+", default=[], choices=EXPLAINERS, help="by default its own")
    parser.add_argument("--lesion", default="right-frontal", choices=LESIONS)
    parser.add_argument("--weights", nargs="+", default=WEIGHTS, choices=WEIGHTS)
    parser.add_argument("--set", nargs="+", metavar="KEY=VALUE", help="as for alveus train")
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--work", type=Path, help="keep the scans and models here, to use them again")
    given = parser.parse_args()

    methods = choose_methods(given.method, [], "default", TrainOptions(set=given.set).changes(), given.epochs)
    with tempfile.TemporaryDirectory() as folder:
        given.work = (given.work or Path(folder)).absolute()
        scans = planted(given.cohort, given.lesion, given.work, Compute(jobs=1))
        rows = [row for each in methods.items() for row in results(*each, scans, given)]
    print(f"Of {UNSEEN} unseen scans with the {given.lesion} lesion:")
    print(pd.DataFrame(rows).to_string(index=False, float_format="{:.2f}".format))


if __name__ == "__main__":
    main()
