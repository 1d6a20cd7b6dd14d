import json
import shutil

import numpy as np
import pytest
import torch
from onnx import load
from onnx.reference import ReferenceEvaluator

import alveus
from alveus.runtime.errors import AlveusError
from alveus.workflows import saved_model
from alveus.workflows.saved_model import load_model


@pytest.fixture
def folder(maps_run, tmp_path):
    return shutil.copytree(maps_run.folder / "linear/model", tmp_path / "sent")


def test_a_model_folder_predicts_as_its_run_does(maps_run, maps_cohort, folder, tmp_path):
    sent = alveus.predict(folder, maps_cohort, tmp_path / "a", report=False, cache=tmp_path / "cache")
    assert sent.equals(alveus.predict(maps_run.folder, maps_cohort, tmp_path / "b", report=False))
    assert sent["predicted"].tolist() == maps_run.predictions()["label"].tolist()


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("fold-01.safetensors", lambda data: data[:-1] + bytes([data[-1] ^ 1])),
        ("model.json", lambda data: data[:100]),
        ("model.json", lambda data: data.replace(b'"smoothing": 4.0', b'"smoothing": 8.0')),
    ],
)
def test_a_damaged_model_is_refused(folder, name, damage):
    (folder / name).write_bytes(damage((folder / name).read_bytes()))
    with pytest.raises(AlveusError, match=f"{name} is missing, damaged"):
        load_model(folder)


def test_a_newer_format_is_refused(folder):
    (folder / "model.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(AlveusError, match="Upgrade alveus"):
        load_model(folder)


def test_a_model_is_never_fed_by_another_preparation(folder, monkeypatch):
    monkeypatch.setitem(saved_model.PREPARATION_VERSIONS, load_model(folder).card.task.modality, -1)
    with pytest.raises(AlveusError, match="does differently"):
        load_model(folder)


def test_onnx_agrees_with_the_model_at_any_batch_size(folder, tmp_path):
    model, exported = load_model(folder), load(alveus.export(folder, tmp_path / "model.onnx"))
    views = 0.6 * torch.rand(3, *model.card.shapes[0], generator=torch.Generator().manual_seed(0))
    expected = np.mean([classifier(views).softmax(1).numpy() for classifier in model.classifiers], axis=0)
    (found,) = ReferenceEvaluator(exported).run(None, {"input_0": views.numpy()})
    np.testing.assert_allclose(np.log(found), np.log(expected), atol=1e-3)
    assert {entry.key: entry.value for entry in exported.metadata_props}["classes"] == '["CN","AD"]'
