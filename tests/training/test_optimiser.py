from copy import deepcopy

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from alveus.training.optimiser import Optimiser
from alveus.training.recipe import Recipe


@pytest.mark.parametrize(
    ("name", "kind", "options"),
    [
        ("adamw", torch.optim.AdamW, {}),
        ("adam", torch.optim.Adam, {}),
        ("sgd", torch.optim.SGD, {"momentum": 0.9}),
        ("sgd", torch.optim.SGD, {"momentum": 0}),
    ],
)
def test_it_steps_as_torchs_classes_do_also_from_a_saved_state(name, kind, options):
    torch.manual_seed(0)
    ours = nn.ModuleList(nn.Conv2d(2, 2, 3) for _ in range(3)).to(memory_format=torch.channels_last)
    ours[2].requires_grad_(False)
    theirs, recipe = deepcopy(ours), Recipe(optimiser=name, weight_decay=0.1, **options)
    plain, state = kind(theirs.parameters(), 0.01, weight_decay=0.1, **options), None
    for step in range(6):
        x, optimiser = torch.randn(4, 2, 9, 9), Optimiser(ours.parameters(), recipe, deepcopy(state))
        for layers in (ours, theirs):
            y = layers[2](layers[0](x))
            (layers[1](y) if step % 2 else y).square().mean().backward()  # so one has no gradient at times
        optimiser.step(0.01)
        plain.step()
        plain.zero_grad()
        state = optimiser.state
    assert_close(ours.state_dict(), theirs.state_dict())
