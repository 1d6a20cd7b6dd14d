import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from onnx.reference import ReferenceEvaluator
from PIL import Image
from torch.testing import assert_close

import alveus
from alveus.methods.method import Task
from alveus.methods.registry import check_methods, find_method
from alveus.methods.settings import with_settings
from alveus.runtime.errors import AlveusError
from alveus.training.loop import channels_last
from alveus.workflows.run_folder import open_models

PAGE = Path(__file__).parents[2] / "docs" / "own-network.md"
OTHERS = """
from torch import nn
from alveus.methods.linear import Linear

class Flat(nn.Module):
    def __init__(self, classes):
        super().__init__()
        self.conv, self.head = nn.Conv2d(1, 2, 3), nn.Linear(72, classes)

    def forward(self, x):
        return self.head(self.conv(x).view(len(x), -1))

def normed(classes):
    depthwise = nn.Conv3d(4, 4, 3, padding=1, groups=4)
    layers = [nn.Conv3d(1, 4, 2, 2), nn.BatchNorm3d(4), nn.ReLU(), depthwise, nn.Conv3d(4, 3, 1, 2)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool3d(1), nn.Flatten(), nn.Linear(3, classes))

def maximal(classes):
    return nn.Sequential(nn.AdaptiveMaxPool3d(3), nn.Flatten(), nn.Linear(27, classes))

def wrong(classes):
    return nn.Sequential(nn.Flatten(), nn.LazyLinear(7))

coarse, made = Linear(spacing=8), nn.Linear(1, 1)
"""


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    """With the network that the docs show."""
    (tmp_path / "nets.py").write_text(re.search(r"```python\n(.*?)```", PAGE.read_text(), re.S)[1])
    (tmp_path / "others.py").write_text(OTHERS)
    (tmp_path / "broken.py").write_text("import no_such_library")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name in ("nets", "others"):
        sys.modules.pop(name, None)


def test_the_documented_network_trains_in_workers_and_predicts_only_when_named(maps_cohort):
    options = {"method": ["nets:Small", "others:coarse"], "folds": 2, "set": ["size=16"]}
    run = alveus.train(maps_cohort, "run", jobs=2, **options)
    assert run.scores["auc"]["nets:Small"] > 0.8 and run.scores["auc"]["others:coarse"] > 0.8
    assert list(run.predictions("nets:Small")["fold"]) == list(run.predictions("linear")["fold"])

    with pytest.raises(AlveusError, match="If you trust it"):
        alveus.predict("run", [maps_cohort], "out", report=False)
    assert len(alveus.predict("run", [maps_cohort], "out", method="nets:Small", report=False)) == 20

    (model,) = open_models(Path("run"), ["nets:Small"])
    views = torch.rand(3, 16, 16, 16, generator=torch.Generator().manual_seed(0))
    exported = ReferenceEvaluator(str(alveus.export("run", "small.onnx", method="nets:Small")))
    expected = np.mean([each(views).softmax(1).detach() for each in model.classifiers], axis=0)
    np.testing.assert_allclose(exported.run(None, {"input_0": views.numpy()})[0], expected, rtol=1e-3)

    Path("nets.py").write_text(Path("nets.py").read_text() + "# edited\n")
    with pytest.raises(AlveusError, match="other scans, labels or settings"):
        alveus.train(maps_cohort, "run", **options)


def test_a_layer_that_onnx_lacks_is_named(maps_cohort):
    alveus.train(maps_cohort, "run", method="others:maximal", folds=2, epochs=1, set=["size=8"], jobs=1)
    with pytest.raises(AlveusError, match=r"as ONNX.*adaptive_max_pool3d"):
        alveus.export("run", "maximal.onnx", method="others:maximal")


def test_the_quicker_layers_learn_and_export_as_torchs_own_would():
    method = with_settings(find_method("others:normed"), {"size": 16, "standardise": False})
    ours, stock = channels_last(method.build(Task(("CN", "AD"), "GM"))), method.network(2)
    stock.load_state_dict(ours.network.state_dict())
    assert [type(a) is not type(b) for a, b in zip(ours.network, stock, strict=True)].count(True) == 5
    volumes = torch.randn(4, 16, 16, 16, generator=torch.Generator().manual_seed(0))
    logits = ours(volumes), stock(volumes[:, None])
    assert_close(*logits)
    pairs = zip(logits, (ours, stock), strict=True)
    assert_close(*(torch.autograd.grad(y.square().sum(), [*each.parameters()]) for y, each in pairs))
    exported = torch.export.export(ours.eval(), (volumes,)).module()
    assert_close(exported(volumes), stock.eval()(volumes[:, None]))


def test_a_network_for_pictures_may_use_view():
    random = np.random.default_rng(0)
    rows = [{"path": f"{n}.png", "subject": f"s{n}", "label": ["CN", "AD"][n % 2]} for n in range(16)]
    for n, row in enumerate(rows):
        Image.fromarray(random.integers(100 + 150 * (n % 2), size=(64, 64), dtype=np.uint8)).save(row["path"])
    pd.DataFrame(rows).to_csv("cohort.tsv", sep="\t", index=False)
    settings = {"size": 8, "learning_rate": 0.03}
    run = alveus.train("cohort.tsv", "run", method="others:Flat", folds=2, jobs=1, set=settings)
    assert run.scores["auc"]["others:Flat"] > 0.9


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent:Net", "working folder"),
        ("broken:Net", "no_such_library"),
        ("nets.py:Small", "give nets:Net"),
        ("nets:Large", "defines no Large"),
        ("others:made", "each fold gets a new one"),
        ("others:wrong", r"to \(2, 2\), but it gives \(2, 7\)"),
        ("others:Flat", r"from \(2, 1, 48, 48, 48\).*RuntimeError"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(name, message):
    with pytest.raises(AlveusError, match=message):
        check_methods({name: find_method(name)}, Task(("CN", "AD"), "GM"))
