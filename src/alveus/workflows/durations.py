"""How long jobs will take, and how long a prediction does."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from alveus.methods.classifier import Classifier
from alveus.methods.method import Method, Task
from alveus.runtime.compute import Compute
from alveus.runtime.errors import AlveusError
from alveus.training.loop import channels_last
from alveus.views.scans import Scans
from alveus.workflows.cross_validation import Job

REHEARSED_PEOPLE = 3  # of each class
PASSES = 15


def expected_seconds(jobs: Sequence[Job]) -> list[float]:
    """For each of one method's jobs, how long its networks would train here, if none stops early."""
    first, seconds = jobs[0], list[float]()
    train, validation = _sample(first.split.train), _sample(first.split.validation)
    if not first.method.quick:
        # So few people may be too few for what follows the networks. The jobs report any real fault.
        with TemporaryDirectory() as folder, suppress(AlveusError):
            sitting = replace(first.sitting, folder=Path(folder), shared=None, rehearsal=seconds)
            first.method.fit(first.task, train, validation, sitting)
    visits = train.rows["visit"].nunique()
    return [sum(seconds) * job.split.train.rows["visit"].nunique() / visits for job in jobs]


@torch.no_grad()
def prediction_ms(method: Method, task: Task, compute: Compute) -> tuple[float, float]:
    """The median time for one scan, before and after `for_prediction`. Weights and input are random."""
    device = compute.torch_device()
    plain = Classifier(channels_last(method.build(task))).eval()
    networks = [plain.to(device), plain.for_prediction(method).to(device)]
    inputs = [torch.rand(1, *view.grid().shape, device=device) for view in method.views(task)]  # type: ignore[attr-defined]

    def seconds(network: Classifier) -> float:
        start = time.perf_counter()
        network(*inputs).cpu()
        return time.perf_counter() - start

    before, after = 1000 * np.median([[seconds(network) for network in networks] for _ in range(PASSES)], 0)
    return float(before), float(after)


def in_words(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 1.5 * length:
            return f"about {seconds / length:.0f} {unit}"
    return "a minute or less"


def _sample(scans: Scans) -> Scans:
    """One visit each of a few people of each class."""
    visits = scans.rows.drop_duplicates("subject").groupby("label").head(REHEARSED_PEOPLE)["visit"]
    return scans.where(scans.rows["visit"].isin(visits))
