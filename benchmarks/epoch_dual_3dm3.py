"""An epoch of dual-3dm3 on pairs, against the same network run whole in a plain fp32 PyTorch loop.

The segmenter is fixed on both sides, as are the default recipe's encoders. We run those once for each scan,
and the second comparison adds each epoch's share of that. Weights and scans are random: neither costs time.
"""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from epoch import arguments, our_epoch, plain_epoch, ready_scans, report
from torch import Tensor, nn
from torch.utils.data import TensorDataset

from alveus.anatomy.synthetic_cohort import write_synthetic_cohort
from alveus.methods.dual_3dm3 import DEFAULT, PUBLISHED, Dual
from alveus.methods.method import Task
from alveus.networks.dual_3dm3 import SliceClassifier
from alveus.networks.slicewise import pictures
from alveus.runtime.compute import Compute
from alveus.training.stored_maps import FromStored
from alveus.views.scans import Scans

TASK = Task(("CN", "AD"), "T1", paired=True)


class Plain(nn.Module):
    def __init__(self, classifier: SliceClassifier) -> None:
        super().__init__()
        self.classifier = classifier.requires_grad_(False)
        classifier.learned().requires_grad_(True)

    def forward(self, *inputs: Tensor) -> Tensor:
        self.classifier.eval().learned().train()
        return self.classifier(*inputs)


def in_memory(method: Dual, scans: Scans) -> TensorDataset:
    """As many slices as our epoch draws, each with its place and label."""
    drawn = np.linspace(0, method.slices - 1, min(method.visit_slices, method.slices)).astype(int)
    views = zip(*(scans.read(method.views(TASK), row) for row in range(len(scans))), strict=True)
    stacks = [pictures(torch.tensor(np.stack(view)[..., drawn])).contiguous() for view in views]
    labels = torch.tensor(TASK.labels(scans)).repeat_interleave(len(drawn))
    return TensorDataset(*stacks, torch.tensor(drawn).repeat(len(scans)), labels)


def clocks() -> np.ndarray:
    return np.array([time.perf_counter(), time.process_time()])


def compare(name: str, method: Dual, count: int, epochs: int, folder: Path) -> None:
    compute = Compute(jobs=1, cache=folder / "cache")
    table = write_synthetic_cohort(
        folder, count // 2, spacing=4, pet=True, classes=TASK.classes, compute=compute
    )
    scans = ready_scans(table, method.views(TASK), count, compute)
    scans = replace(scans, rows=scans.rows.assign(visit=range(len(scans))))
    plain = plain_epoch(
        Plain(method.build(TASK).network), in_memory(method, scans), method.recipe, epochs, compute
    )

    classifier, start = method.build(TASK).network, clocks()
    lesson = method.lesson(classifier, TASK, scans, scans.where(np.zeros(len(scans), bool)), folder / "maps")
    once = clocks() - start
    ours = our_epoch(FromStored(classifier.learned()), lesson, method.recipe, epochs, compute)
    report(name, ours, plain, compute)
    report(f"{name}, with the fixed part's share", ours + once / method.recipe.epochs, plain, compute)


def main() -> None:
    parser = arguments(__doc__, scans=32)
    parser.add_argument("--recipe", choices=["default", "paper"], default="default")
    parser.add_argument("--batch", type=int, help="in place of the recipe's")
    options = parser.parse_args()
    method = DEFAULT if options.recipe == "default" else replace(PUBLISHED, slices=4)  # at a second a slice
    if options.tiny:
        method, options.scans = replace(method, size=32, slices=2, encoder="test_resnet"), 4
    method = replace(method, recipe=replace(method.recipe, batch=options.batch or method.recipe.batch))
    with tempfile.TemporaryDirectory() as folder:
        compare(f"dual-3dm3, {options.recipe}", method, options.scans, options.epochs, Path(folder))


if __name__ == "__main__":
    main()
