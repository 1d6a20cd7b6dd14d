import pytest
import torch
from safetensors.torch import save_file

from alveus.methods.extractors import VIT
from alveus.methods.pretrained import require_weights, timm_network
from alveus.methods.resizer_swin import SWIN
from alveus.runtime.errors import AlveusError


@pytest.mark.parametrize(
    ("architecture", "shape", "use"),
    [
        (SWIN, {"img_size": 16, "embed_dim": 8, "depths": (1, 1), "num_heads": (1, 1)}, {"num_classes": 0}),
        (VIT, {"img_size": 16, "depth": 1}, {"num_classes": 0}),
        ("test_resnet", {}, {"features_only": True}),
    ],
)
def test_every_weight_comes_from_the_file_or_it_is_refused(architecture, shape, use, tmp_path):
    state, path = timm_network(architecture, **shape).state_dict(), str(tmp_path / "weights.safetensors")
    save_file(state, path)
    loaded = timm_network(architecture, path, **shape, **use).state_dict()
    assert len(loaded) == len(state) - 2  # the head's
    assert all(torch.equal(tensor, state[name]) for name, tensor in loaded.items())

    one_short = dict(list(state.items())[1:])
    for index, wrong in enumerate([{"other": torch.zeros(1)}, one_short]):
        save_file(wrong, path := str(tmp_path / f"{index}.safetensors"))
        with pytest.raises(AlveusError, match=f"does not hold the weights of timm's {architecture}"):
            timm_network(architecture, path, **shape, **use)


def test_without_a_network_the_message_says_how_to_supply_them(monkeypatch):
    def offline(*_):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    with pytest.raises(AlveusError, match=r"timm/absent\.in1k/resolve.*--set METHOD:pretrained=PATH"):
        require_weights("absent.in1k")
