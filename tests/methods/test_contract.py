"""What every method in the registry must do, under both recipes, at a tiny size."""

import re
from collections import Counter
from dataclasses import asdict

import numpy as np
import pytest
import torch

from alveus.anatomy.synthetic_cohort import write_synthetic_cohort
from alveus.cohort.options import ReadOptions
from alveus.cohort.read import read_cohort
from alveus.methods.classifier import Classifier, row_logits
from alveus.methods.registry import find_method, variants
from alveus.methods.settings import from_tree, with_settings
from alveus.runtime.compute import Compute
from alveus.training.loop import Sitting
from alveus.training.optimiser import Optimiser
from alveus.views.loading import make_ready
from alveus.workflows.options import TrainOptions
from alveus.workflows.study import open_study
from tests.tiny import INERT, tiny_settings

# The first name in each paper's file stands for the paper's recipe, which its variants share.
PAPERS = {type(variant.paper): name for name, variant in reversed(list(variants())) if variant.paper}
CASES = [(name, "default") for name, _ in variants()] + [(name, "paper") for name in PAPERS.values()]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Gray-matter maps paired with PET: six people of each class, some of them scanned twice."""
    compute, folder = Compute(jobs=1, precision="fp32"), tmp_path_factory.mktemp("contract")
    table = write_synthetic_cohort(
        folder, 6, spacing=4, modality="GM", pet=True, classes=("CN", "AD"), compute=compute
    )
    return open_study(read_cohort(table, ReadOptions()), TrainOptions(folds=2), compute)


@pytest.fixture
def last_gradients(monkeypatch):
    """For each parameter that an optimiser holds, whether it had a gradient at its third step or later.

    One that float32 cannot tell from zero beside the step's largest is a rounding error, and does not count.
    """
    steps, learning, step = Counter(), {}, Optimiser.step

    def note(optimiser, rate):
        steps[optimiser] += 1
        parameters = optimiser.parameters
        sizes = [0 if each.grad is None else each.grad.abs().max().item() for each in parameters]
        rounding = torch.finfo(torch.float32).eps * max(sizes)
        for parameter, size in zip(parameters, sizes, strict=True):
            learning[parameter] = learning.get(parameter, False) or (
                steps[optimiser] >= 3 and size > rounding
            )
        step(optimiser, rate)

    monkeypatch.setattr(Optimiser, "step", note)
    return learning


@pytest.mark.parametrize(("name", "recipe"), CASES)
def test_it_learns_saves_loads_and_predicts_the_same(name, recipe, study, last_gradients, tmp_path):
    method, task = find_method(name, recipe), study.task
    method = with_settings(method, tiny_settings(method))
    views = method.views(task)
    method.check(task)
    scans, failed = make_ready(study.scans, views)
    assert failed.empty
    held = scans.rows["subject"].isin(scans.rows["subject"].unique()[-4:])
    sitting = Sitting(name, (0, 1), tmp_path, scans.compute)
    sitting.reseed()

    fit = method.fit(task, scans.where(~held), scans.where(held), sitting)
    assert last_gradients or not fit.history
    names = {parameter: path for path, parameter in fit.network.named_parameters()}
    idle = [names.get(parameter, str(parameter.shape)) for parameter, ok in last_gradients.items() if not ok]
    assert [path for path in idle if not re.search(INERT.get(type(method).__name__, "$^"), path)] == []

    Classifier(fit.network, temperature=2).save(tmp_path / "model.safetensors")
    loaded = Classifier.load(tmp_path / "model.safetensors", from_tree(type(method), asdict(method)), task)
    fitted, again = row_logits([fit.network, loaded], views, scans.where(held))
    assert fitted.shape == (held.sum(), 2) and np.ptp(fitted, axis=0).min() > 0
    np.testing.assert_allclose(2 * again, fitted, atol=1e-4, rtol=1e-4)

    alone = loaded(*(torch.tensor(array)[None] for array in scans.where(held).read(views, 0)))
    np.testing.assert_allclose(alone[0].numpy(), again[0], atol=1e-4, rtol=1e-4)
