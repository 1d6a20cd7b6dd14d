"""What each kind of method promises to the explainers, at a tiny size."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from alveus.anatomy.synthetic_cohort import write_synthetic_cohort
from alveus.cohort.options import ReadOptions
from alveus.cohort.read import read_cohort
from alveus.explain.case import average_control, case_of
from alveus.explain.explainers import EXPLAINERS
from alveus.explain.gradients import integrated_gradients
from alveus.methods.classifier import Classifier
from alveus.methods.method import Task
from alveus.methods.registry import find_method
from alveus.methods.settings import with_settings
from alveus.runtime.compute import Compute
from alveus.views.loading import identify
from tests.tiny import tiny_settings

TASK = Task(("CN", "MCI", "AD"), "GM", paired=True)


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    made = {"spacing": 4, "modality": "GM", "pet": True, "classes": ("CN", "AD"), "compute": Compute(1)}
    table = read_cohort(
        write_synthetic_cohort(tmp_path_factory.mktemp("two"), 1, **made), ReadOptions()
    ).table
    return identify(table, "pons", Compute(1))[0]


@pytest.mark.parametrize(
    "name", ["repbotnet-cesa", "vecnn", "resizer-swin", "irbwsa-vit-concatenated", "dual-3dm3"]
)
def test_gradients_account_for_a_networks_score_and_grad_cam_finds_its_layers(name, scans):
    torch.manual_seed(0)
    method = with_settings(find_method(name), tiny_settings(find_method(name)))
    network, views = method.build(TASK), method.views(TASK)
    for module in network.modules():
        module.momentum = 1.0  # batch norms take their statistics from the next batch, or the signal dies out
    network(
        *(
            torch.tensor(np.stack(pair))
            for pair in zip(scans.read(views, 0), scans.read(views, 1), strict=True)
        )
    )
    network, control = Classifier(network).for_prediction(method), average_control(scans.where([0]), views)
    case = case_of(scans[1], [network], method, TASK, control, np.array([0.2, 0.2, 0.6]))
    with torch.no_grad():
        logits = network(*(torch.stack(pair) for pair in zip(case.scan, case.control, strict=True)))
    cn, mci, ad = (logits[0] - logits[1]).tolist()

    shares = integrated_gradients(case, steps=8)
    total, size = (float(sum(map(how, shares))) for how in (torch.sum, lambda each: each.abs().sum()))
    assert size > 0 and total == pytest.approx(0.25 * mci + 0.75 * ad - cn, abs=0.02 * size)

    maps = EXPLAINERS["grad-cam"].explain(case)
    assert np.isfinite(maps[0].in_mni.data).all() and maps[0].in_mni.data.any()
    assert not EXPLAINERS["grad-cam"].explain(replace(case, scan=case.control))[0].in_mni.data.max() > 1e-6
