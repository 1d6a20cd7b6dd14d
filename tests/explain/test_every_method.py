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
from alveus.explain.gradients import grad_cam, integrated_gradients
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
    assert maps and all(np.isfinite(each.in_mni.data).all() and each.in_mni.data.any() for each in maps)
    assert not EXPLAINERS["grad-cam"].explain(replace(case, scan=case.control))[0].in_mni.data.max() > 1e-6


def test_a_large_dual_stack_is_explained_alike_in_parts_that_bound_its_memory(scans, monkeypatch):
    torch.manual_seed(0)
    method = find_method("dual-3dm3")
    method = with_settings(method, tiny_settings(method) | {"slices": 6, "step": 10})
    network = Classifier(method.build(TASK)).for_prediction(method)
    control = scans.read(method.views(TASK), 0)
    case = case_of(scans[1], [network], method, TASK, control, np.array([0.2, 0.2, 0.6]))

    def explained():
        kept = []  # the sizes of what a backward pass must hold all at once
        with torch.autograd.graph.saved_tensors_hooks(lambda x: kept.append(x.numel()) or x, lambda x: x):
            shares = integrated_gradients(case, steps=1)
        return sum(kept), [*shares, grad_cam(case)[0]]

    memory, expected = explained()
    monkeypatch.setattr("alveus.networks.dual_3dm3.PIXELS_WITH_GRADIENTS", 2 * 32**2)
    monkeypatch.setattr("alveus.networks.slicewise.PIXELS_AT_ONCE", 4 * 32**2)
    less, found = explained()
    assert less < memory / 6
    for parts, whole in zip(found, expected, strict=True):
        assert whole.any() and (parts - whole).abs().max() < 0.01 * whole.abs().max()
