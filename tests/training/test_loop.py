from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from alveus.runtime.compute import Compute
from alveus.runtime.errors import AlveusError
from alveus.training.classification import Classification
from alveus.training.loop import Sitting, batches, train_network
from alveus.training.recipe import Recipe
from tests.full_disk import files_of_at_most
from tests.lessons import jitter, labelled, lesson, network, sign

RECIPE = Recipe(epochs=6, batch=8, learning_rate=0.03)


def trained(folder, teaching=None, recipe=RECIPE, plain=False, **compute):
    net = network(plain)
    sitting = Sitting("test", (0, 1), folder, Compute(**{"device": "cpu", "precision": "fp32"} | compute))
    return net, train_network(net, teaching or lesson(), recipe, sitting)


def interrupted(folder, step):
    steps = count()

    def stop(inputs):
        if next(steps) == step:
            raise KeyboardInterrupt
        return jitter(inputs)

    with pytest.raises(KeyboardInterrupt):
        trained(folder, lesson(stop))


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_it_learns(tmp_path, precision):
    _, history = trained(tmp_path, recipe=replace(RECIPE, epochs=20), precision=precision)
    assert history[-1]["train_loss"] < history[0]["train_loss"] / 2
    assert history[-1]["validation_auc"] > 0.9


def test_the_best_epoch_is_kept(tmp_path):
    misleading = replace(lesson(), validation=replace(lesson().validation, labels=np.repeat([1, 0], 8)))
    net, history = trained(tmp_path, misleading)
    losses = [epoch["validation_loss"] for epoch in history]
    with torch.no_grad():
        kept = misleading.validate(net, torch.device("cpu"))["validation_loss"]
    assert kept == pytest.approx(min(losses)) and kept < losses[-1]
    _, stopped = trained(tmp_path / "impatient", misleading, replace(RECIPE, patience=2))
    assert len(stopped) == np.argmin(losses) + 3


@pytest.mark.parametrize("step", [1, 6, 18])
def test_a_restart_ends_exactly_as_an_unbroken_run(tmp_path, step):
    expected, history = trained(tmp_path / "unbroken")
    interrupted(tmp_path / "broken", step)
    steps = count()
    resumed, resumed_history = trained(tmp_path / "broken", lesson(lambda x: (next(steps), jitter(x))[1]))
    assert resumed_history == history
    assert_close(resumed.state_dict(), expected.state_dict(), rtol=0, atol=0)
    assert next(steps) == 4 * (6 - step // 4)  # four steps an epoch, and at most one epoch is lost


def test_a_damaged_checkpoint_changes_nothing(tmp_path):
    expected, _ = trained(tmp_path / "unbroken")
    interrupted(tmp_path, 10)
    (tmp_path / "epoch.pt").write_bytes((tmp_path / "epoch.pt").read_bytes()[:500])
    assert_close(trained(tmp_path)[0].state_dict(), expected.state_dict(), rtol=0, atol=0)


def test_a_checkpoint_that_does_not_fit_is_the_systems_error(tmp_path):
    wide = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(12, 5000), torch.nn.Linear(5000, 2))
    with files_of_at_most(100_000), pytest.raises(OSError, match="too large"):
        train_network(wide, lesson(), RECIPE, Sitting("test", (0,), tmp_path, Compute(device="cpu")))
    assert not list(tmp_path.iterdir())


def test_two_processes_learn_what_one_does(tmp_path):
    even = Classification(labelled({"CN": 16, "AD": 8}, 0), lesson().validation)
    recipe = replace(RECIPE, optimiser="sgd")
    alone, _ = trained(tmp_path / "alone", even, recipe, plain=True)
    (signed := tmp_path / "processes").mkdir()
    signing = replace(even, augment=partial(sign, signed))
    together, _ = trained(tmp_path / "together", signing, recipe, plain=True, ddp=2)
    assert len(list(signed.iterdir())) == 2
    assert_close(together.state_dict(), alone.state_dict())
    assert not torch.allclose(alone[1].weight, network(plain=True)[1].weight, atol=0.01)


def test_divergence_is_a_clear_error(tmp_path):
    with pytest.raises(AlveusError, match="learning_rate"):
        trained(tmp_path, recipe=replace(RECIPE, optimiser="sgd", learning_rate=1e30), plain=True)


@settings(derandomize=True, database=None)
@given(st.integers(2, 70), st.integers(1, 20))
def test_no_batch_holds_one_example_and_none_is_lost(examples, size):
    parts = batches(np.arange(examples), size)
    assert np.concatenate(parts).tolist() == list(range(examples))
    assert all(2 <= len(part) <= max(size, 3) for part in parts)


def test_step_schedules_are_the_papers():
    tenth_every_ten = Recipe(learning_rate=1e-4, schedule="step", decay=0.1, decay_every=10)
    assert [tenth_every_ten.rate(epoch, 0.5) for epoch in (0, 9, 10, 39)] == pytest.approx(
        [1e-4, 1e-4, 1e-5, 1e-7]
    )


def test_drawn_slices_weigh_each_class_and_person_the_same():
    scans = labelled({"CN": 6, "AD": 2}, 0, scans=2)
    drawn = scans.slices(4, np.random.default_rng(0))
    rows = scans.rows.iloc[drawn["row"]].assign(weight=drawn["weight"])
    assert len(set(zip(drawn["row"], drawn["slice"], strict=True))) == 32
    assert rows.groupby("label")["weight"].sum().tolist() == pytest.approx([16, 16])
    assert sorted(rows.groupby("subject")["weight"].sum()) == pytest.approx([16 / 6] * 6 + [8] * 2)
