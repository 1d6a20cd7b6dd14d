"""A GPU changes speed, not meaning. All but the first two of these need one."""

import numpy as np
import pandas as pd
import pytest
import torch

import alveus
from alveus.methods.registry import find_method
from alveus.runtime.compute import Compute
from tests.tiny import tiny_settings

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no GPU")


@pytest.fixture
def beside_a_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    torch.use_deterministic_algorithms(False)
    yield
    torch.use_deterministic_algorithms(False)


def test_by_default_networks_take_the_gpu_and_heads_do_not(beside_a_gpu):
    assert (Compute().torch_device().type, Compute().anatomy_device().type) == ("cuda", "cpu")


def test_only_choosing_a_gpu_asks_torch_for_full_precision_and_a_fixed_order(beside_a_gpu):
    Compute(device="cpu").torch_device()
    assert torch.backends.cudnn.allow_tf32 and not torch.are_deterministic_algorithms_enabled()
    Compute().torch_device()
    assert not torch.backends.cudnn.allow_tf32 and torch.are_deterministic_algorithms_enabled()


@needs_gpu
@pytest.mark.parametrize("name", ["repbotnet-cesa", "vecnn", "resizer-swin", "irbwsa-vit", "dual-3dm3"])
def test_training_repeats_to_the_last_digit_and_predicts_as_a_cpu_does(name, maps_cohort, tmp_path):
    settings = tiny_settings(find_method(name))
    if name in ("repbotnet-cesa", "vecnn"):
        del settings["pretrained"]
    for run in ("first", "second"):
        alveus.train(maps_cohort, tmp_path / run, method=name, folds=2, set=settings, device="cuda")
    first, second = (pd.read_table(tmp_path / run / name / "predictions.tsv") for run in ("first", "second"))
    pd.testing.assert_frame_equal(first, second, check_exact=True)

    on_gpu, on_cpu = (
        alveus.predict(
            tmp_path / "first", maps_cohort, tmp_path / device, method=name, report=False, device=device
        )
        for device in ("cuda", "cpu")
    )
    np.testing.assert_allclose(on_gpu["p_AD"], on_cpu["p_AD"], atol=1e-4)
