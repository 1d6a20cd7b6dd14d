from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import save_file
from torch.testing import assert_close

from alveus.anatomy.synthetic_cohort import write_synthetic_cohort
from alveus.cohort.options import ReadOptions
from alveus.cohort.read import read_cohort
from alveus.methods.classifier import Classifier, row_logits
from alveus.methods.dual_3dm3 import DEFAULT, PUBLISHED
from alveus.methods.method import Task
from alveus.methods.pretrained import timm_network
from alveus.methods.settings import with_settings
from alveus.networks.dual_3dm3 import MEAN, SPREAD, TISSUES
from alveus.runtime.compute import Compute
from alveus.runtime.errors import AlveusError
from alveus.training.loop import Sitting
from alveus.views.scans import Scan
from alveus.workflows.options import TrainOptions
from alveus.workflows.study import open_study
from tests.tiny import tiny_settings

CLASSES = ("CN", "AD")
WARPED = with_settings(DEFAULT, tiny_settings(DEFAULT))
TINY = replace(WARPED, warp=False)  # for scans that are in MNI space already


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    """Gray-matter maps and PET. Told that the maps are T1, the method segments them into the priors."""
    compute, folder = Compute(jobs=1, precision="fp32"), tmp_path_factory.mktemp("pairs")
    table = write_synthetic_cohort(
        folder, 4, spacing=4, modality="GM", pet=True, classes=CLASSES, compute=compute
    )
    scans = open_study(read_cohort(table, ReadOptions()), TrainOptions(folds=2), compute).scans
    held = scans.rows["subject"].isin(scans.rows["subject"].unique()[-2:])
    return scans.where(~held), scans.where(held)


@pytest.fixture(scope="module")
def frozen(scans, tmp_path_factory):
    """The default recipe's path: a segmenter and frozen encoders. Also which scans' tissue maps were read."""
    folder, task, read = tmp_path_factory.mktemp("frozen"), Task(CLASSES, "T1", paired=True), set()
    save_file(timm_network("test_resnet").state_dict(), folder / "weights.safetensors")
    method = with_settings(TINY, {"pretrained": str(folder / "weights.safetensors"), "epoch_slices": 4})
    plain_view = Scan.view

    def view(scan, wanted):
        read.update([scan.key] if wanted.content == "wm" and torch.is_grad_enabled() else [])
        return plain_view(scan, wanted)

    sitting = Sitting("dual", (0, 1), folder, scans[0].compute)
    sitting.reseed()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Scan, "view", view)
        return method, task, method.fit(task, *scans, sitting), read


def test_the_papers_classifier_has_the_parameters_counted_from_its_layers():
    with torch.device("meta"):
        network = PUBLISHED.build(Task(("CN", "MCI", "AD"), "T1", paired=True)).network
    assert sum(weight.numel() for weight in network.encoders.parameters()) == 2 * 23_508_032  # ResNet-50's
    assert sum(weight.numel() for weight in network.learned().parameters()) == 66_572_133


def test_learning_from_stored_maps_gives_the_logits_of_the_whole_saved_network(frozen, scans, tmp_path):
    method, task, fit, _ = frozen
    Classifier(fit.network).save(tmp_path / "model.safetensors")
    loaded = Classifier.load(tmp_path / "model.safetensors", method, task)
    np.testing.assert_allclose(row_logits([loaded], method.views(task), scans[1])[0], fit.held_out, atol=1e-5)


def test_the_segmenter_and_the_centring_learn_from_training_people_alone(frozen, scans):
    method, task, fit, read = frozen
    assert read and read <= set(scans[0].rows["key"])
    stacks = [scans[0].read(method.views(task), row) for row in range(len(scans[0]))]
    pictures = [
        torch.tensor(np.concatenate(each, axis=2)).permute(2, 0, 1)[:, None]
        for each in zip(*stacks, strict=True)
    ]
    with torch.no_grad():
        maps = fit.network.network.fixed(pictures, torch.arange(2).repeat(len(stacks)))[0]
    by_scan = maps.unflatten(0, (-1, 2))
    assert_close(by_scan.mean(dim=0), torch.zeros_like(by_scan[0]), atol=1e-3, rtol=0)
    assert 0.5 < by_scan.std() < 1


def test_both_modalities_can_be_explained_through_the_frozen_layers(frozen, scans):
    method, task, fit, _ = frozen
    inputs = [torch.tensor(each)[None].requires_grad_() for each in scans[1].read(method.views(task), 0)]
    assert all(gradient.any() for gradient in torch.autograd.grad(fit.network(*inputs)[0, 1], inputs))


def test_the_segmenter_learns_the_tissues_and_masking_keeps_gray_and_white_matter_alone(tmp_path):
    """On made-up slices of squares, each as bright as its tissue is in a T1."""
    brightness = {"background": 0.0, "csf": 0.4, "gm": 0.8, "wm": 1.2}
    squares = np.random.default_rng(0).permuted([list(brightness)] * 26, axis=1)
    tissues = squares.reshape(-1, 2, 2, 1).repeat(16, axis=1).repeat(16, axis=2)
    maps = {name: np.float32(tissues == name) for name in brightness}
    maps["brain"] = sum(value * maps[name] for name, value in brightness.items())

    def people(chosen):
        rows = pd.DataFrame({"subject": chosen, "visit": chosen, "label": "CN", "slice": 0})
        return SimpleNamespace(
            rows=rows, read=lambda views, row: [maps[view.content][chosen[row]] for view in views]
        )

    method, task = (
        with_settings(TINY, {"slices": 1, "width": 8, "batch": 2, "epoch_slices": 24, "learning_rate": 0.05}),
        Task(CLASSES, "T1"),
    )
    sitting = Sitting("dual", (0, 1), tmp_path, Compute(jobs=1, precision="fp32"))
    sitting.reseed()
    masking = method.build(task).network.masking
    for module in masking.modules():
        module.momentum = 0.5  # so that the batch norms keep up in so few steps
    method.fit_masking(masking, task, people(range(2, len(tissues))), people([1]), sitting)

    unseen, truth = torch.tensor(maps["brain"][0]).permute(2, 0, 1)[None], tissues[0, ..., 0]
    found = np.array(TISSUES)[masking.segmenter(unseen)[0].argmax(dim=0)]
    kept = masking([unseen], torch.zeros(1, dtype=int))[0][0, 0].detach().numpy() * SPREAD + MEAN
    for name in ("csf", "gm", "wm"):
        dice = 2 * ((found == name) & (truth == name)).sum() / ((found == name).sum() + (truth == name).sum())
        assert dice > 0.7
        assert kept[truth == name].mean() / brightness[name] == pytest.approx(int(name != "csf"), abs=0.4)


def test_after_the_warp_a_t1_becomes_the_local_volume_of_each_tissue():
    masking = WARPED.build(Task(CLASSES, "T1", paired=True)).network.masking
    shares = torch.tensor([0.1, 0.2, 0.3, 0.4])  # as TISSUES lists them
    masking.segmenter.forward = lambda t1: shares.log()[:, None, None].expand(1, -1, 32, 32)
    t1, pet, growth = (torch.full((1, 1, 32, 32), value) for value in (1.0, 1.5, 2.5))
    volumes, uptake = (each[0, :, 9, 9] * SPREAD + MEAN for each in masking([t1, pet, growth], None))
    assert_close(2**volumes - 1, torch.tensor([0.5, 0.75, 1.0]))
    assert_close(uptake, torch.full((3,), 1.5 * 0.7))


def test_each_arm_reads_its_own_scan_and_only_a_t1_is_segmented():
    pairs = Task(CLASSES, "T1", paired=True)
    for inputs, pets in {"all": [False, True], "mri": [False], "pet": [True]}.items():
        method = replace(TINY, inputs=inputs)
        assert [view.pet for view in method.views(pairs)] == pets
        assert ("priors stand in" in " ".join(method.check(pairs))) == (inputs == "pet")


def test_the_papers_recipe_feeds_the_left_view_the_slice_and_the_right_view(scans):
    method = with_settings(PUBLISHED, {"size": 96, "slices": 1})
    left, middle, right = (
        each[..., 0] for each in scans[0].read(method.views(Task(CLASSES, "T1", True)), 0)[3:]
    )
    across = [np.average(np.arange(96), weights=picture.sum(axis=0)) for picture in (left, middle, right)]
    np.testing.assert_allclose(np.diff(across), -1, atol=0.6)  # half the baseline of 4 pixels, at half depth


@pytest.mark.parametrize(
    ("changes", "modality", "message"),
    [
        ({"inputs": "pet"}, "T1", "reads PET, but the cohort has only T1"),
        ({"inputs": "mri"}, "FDG", "reads MRI, but the cohort has only FDG"),
        ({"encoder": "resnet50"}, "T1", "pretrained=resnet50.a1_in1k"),
        ({"strip": "morphology"}, "T1", "warp=false"),
        ({"size": 100}, "T1", "multiple of 32"),
    ],
)
def test_settings_that_cannot_work_are_refused_before_any_work(changes, modality, message):
    with pytest.raises(AlveusError, match=message):
        with_settings(DEFAULT, changes).check(Task(CLASSES, modality))
