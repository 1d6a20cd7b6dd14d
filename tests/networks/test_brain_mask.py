from importlib.metadata import distribution

import pytest
import torch

from alveus.networks.brain_mask import BrainMaskNet
from alveus.networks.torchscript import read_weights


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
@pytest.mark.skipif(not hasattr(torch.jit, "load"), reason="this torch cannot run the published network")
@torch.no_grad()
def test_it_gives_what_the_published_network_gives():
    file = distribution("deepbet").locate_file("data/models/bbox_model.pt")
    published = torch.jit.load(str(file), "cpu")
    network = BrainMaskNet()
    network.load_state_dict(read_weights(file))
    head = torch.rand(64, 96, 64, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(network(head).sigmoid(), published(head[None, None])[0, 1], atol=0.01, rtol=0)
