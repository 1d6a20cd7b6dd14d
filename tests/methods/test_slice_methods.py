"""resizer-swin and irbwsa-vit on 2D images, beyond the contract that all methods keep."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

from alveus.cohort.options import ReadOptions
from alveus.cohort.read import read_cohort
from alveus.methods import extractors, irbwsa_vit, resizer_swin
from alveus.methods.classifier import Classifier, pooled, row_logits
from alveus.methods.pretrained import timm_network
from alveus.methods.registry import find_method
from alveus.methods.settings import has_setting, with_settings
from alveus.networks.colouriser import Colouriser
from alveus.runtime.compute import Compute
from alveus.runtime.errors import AlveusError
from alveus.training.eagle_search import EagleSearch
from alveus.training.loop import Sitting
from alveus.views.frozen import Frozen
from alveus.workflows.options import TrainOptions
from alveus.workflows.study import open_study
from tests.tiny import tiny_settings


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """The task, and training, validation and test scans: three slices each; patients have a wider hole."""
    folder, random, rows = tmp_path_factory.mktemp("slices"), np.random.default_rng(0), []
    radius = np.hypot(*np.ogrid[-1:1:24j, -1:1:24j])
    for person in range(18):
        label = "AD" if person % 3 == 0 else "CN"
        for at in range(3):
            ring = (radius > (0.5 if label == "AD" else 0.2)) & (radius < 0.9)
            Image.fromarray(np.uint8(ring * 180 + random.integers(40, size=ring.shape))).save(
                folder / f"{person}-{at}.png"
            )
            rows.append({"path": f"{person}-{at}.png", "subject": f"p{person}", "label": label, "slice": at})
    pd.DataFrame(rows).to_csv(folder / "cohort.csv", index=False)
    compute = Compute(jobs=1, precision="fp32")
    study = open_study(read_cohort(folder / "cohort.csv", ReadOptions()), TrainOptions(folds=2), compute)
    return study.task, *(study.scans.where(range(*ends)) for ends in [(0, 27), (27, 36), (36, 54)])


def tiny(name, **changes):
    return with_settings(find_method(name), tiny_settings(find_method(name)) | changes)


def fitted(method, cohort, folder, shared=None):
    sitting = Sitting("test", (0, 1), folder, cohort[1].compute, shared)
    sitting.reseed()
    return method.fit(*cohort[:3], sitting)


def logits(network, method, task, scans):
    return pooled(row_logits([network], method.views(task), scans)[0], scans.rows)


def test_the_published_networks_have_their_sizes(cohort):
    def count(network):
        return sum(parameter.numel() for parameter in network.parameters())

    with torch.device("meta"):
        swin = find_method("resizer-swin", "paper").build(cohort[0])
        fused = find_method("irbwsa-vit", "paper").build(cohort[0]).network
    assert count(swin) == 27_520_892 + 12_035
    assert count(fused.extractors["vit"]) + 4 * 193 == 5_525_188
    assert len(fused.classifier.chosen) == (512 + 192) / 2


def test_a_coloured_model_trains_from_the_cache_and_predicts_without_its_file(cohort, tmp_path):
    task, _, validation, test = cohort
    torch.manual_seed(0)
    file, colouriser = tmp_path / "colours.safetensors", Colouriser(2)
    colouriser.centres.normal_(std=300)
    save_file(colouriser.state_dict(), file)
    method = tiny("resizer-swin", colouriser=str(file), colouriser_width=2)
    assert "coloured by colours.safetensors" in method.check(task)[-1]
    fit = fitted(method, cohort, tmp_path)
    Classifier(fit.network).save(tmp_path / "model.safetensors")
    file.unlink()

    loaded = Classifier.load(tmp_path / "model.safetensors", method, task)
    np.testing.assert_allclose(logits(loaded, method, task, validation), fit.held_out, atol=1e-4)
    assert (logits(loaded, method, task, test).argmax(axis=1) == task.labels(test)).all()
    loaded.network.network.colouriser.centres.zero_()
    assert not np.allclose(logits(loaded, method, task, validation), fit.held_out, atol=1e-3)


def test_resizer_swin_says_what_it_lacks(cohort, tmp_path):
    task = cohort[0]
    assert "variant without one" in tiny("resizer-swin").check(task)[-1]
    (tmp_path / "text.pth").write_text("no weights")
    torch.save({"other": torch.zeros(1)}, tmp_path / "other.pth")
    torch.save(Colouriser(2).state_dict(), tmp_path / "narrow.pth")
    causes = {"absent": "not exist", "text": "not hold", "other": "not hold", "narrow": "colouriser_width=2"}
    for name, cause in causes.items():
        with pytest.raises(AlveusError, match=cause):
            tiny("resizer-swin", colouriser=str(tmp_path / f"{name}.pth")).check(task)
    with pytest.raises(AlveusError, match="need volumes"):
        tiny("resizer-swin-coronal").check(task)


def test_frozen_stages_keep_their_pretrained_weights_while_the_resizer_learns(cohort, tmp_path):
    method = tiny("resizer-swin", frozen_stages=1)
    before = method.build(cohort[0]).network.swin.state_dict()
    save_file(before, tmp_path / "swin.safetensors")
    network = fitted(
        replace(method, pretrained=str(tmp_path / "swin.safetensors")), cohort, tmp_path
    ).network.network
    for name, tensor in network.swin.state_dict().items():
        assert torch.equal(tensor, before[name]) == name.startswith(("patch_embed", "layers.0")), name
    assert network.resizer.correction.weight.any()


def test_fused_rows_share_their_networks_and_the_shortcut_is_the_network(cohort, tmp_path, monkeypatch):
    task, *_, test = cohort
    vit = timm_network(extractors.VIT, img_size=16, depth=1)
    save_file(vit.state_dict(), tmp_path / "vit.safetensors")
    for name in ("irbwsa-vit", "irbwsa-vit-concatenated", "vit-tiny"):
        method = tiny(name, pretrained=str(tmp_path / "vit.safetensors"), iterations=30)
        fit = fitted(method, cohort, tmp_path / name, shared=tmp_path)
        monkeypatch.setattr(extractors, "train_network", None)  # the first row has trained them
        found = logits(fit.network, method, task, test)
        np.testing.assert_allclose(fit.shortcut(test), found, atol=1e-3)
        assert (found.argmax(axis=1) == task.labels(test)).all()


def test_the_fused_classifier_reads_the_half_that_the_search_found(cohort, tmp_path, monkeypatch):
    found, search = [], EagleSearch.best_half
    monkeypatch.setattr(EagleSearch, "best_half", lambda *all: found.append(search(*all)) or found[-1])
    network = fitted(tiny("irbwsa-vit", networks="vit"), cohort, tmp_path).network.network
    assert [half.tolist() for half in found] == [network.classifier.chosen.tolist()]


def test_an_epoch_has_as_many_slices_of_each_class_and_only_training_peoples(cohort):
    task, train, validation, _ = cohort
    lesson = tiny("irbwsa-vit", slices=0).lesson(task, train, validation)
    examples = lesson.draw(np.random.default_rng(0))
    assert np.bincount(task.labels(train)[examples["row"]]).tolist() == [18, 18]
    assert set(examples["row"]) == set(range(len(train))) and np.allclose(examples["weight"], 1)


def test_frozen_outputs_are_worked_out_once_for_each_set_of_weights(cohort):
    task, train, *_ = cohort
    (source,), layers, calls = tiny("swin").views(task), torch.nn.Conv2d(1, 1, 1, bias=False), []
    layers.register_forward_hook(lambda *_: calls.append(1))
    for gain in (2, 2, 3):
        layers.weight.data.fill_(gain)
        gray, output = train.read([source, Frozen(source=source, layers=layers)], 0)
        np.testing.assert_allclose(output, gain * gray)
    assert len(calls) == 2


@pytest.mark.parametrize("paper", [resizer_swin.PAPER, irbwsa_vit.PAPER])
def test_each_experiment_changes_settings_that_exist(paper):
    for row in paper.experiments:
        assert all(has_setting(find_method(row.method), key) for key in row.changes), row.name


def test_irbwsa_learns_from_scratch_within_a_few_steps(cohort, tmp_path):
    history = fitted(tiny("irbwsa", epochs=3, slices=3, batch=6), cohort, tmp_path).history
    assert history[-1]["validation_loss"] < 0.4 and history[-1]["validation_accuracy"] == 1
