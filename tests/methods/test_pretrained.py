import pytest
import torch
from safetensors.torch import save_file

from alveus.methods.pretrained import require_weights, timm_network
from alveus.runtime.errors import AlveusError


def test_weights_come_from_a_file(tmp_path):
    original, path = timm_network("test_resnet"), str(tmp_path / "weights.safetensors")
    save_file(original.state_dict(), path)
    assert torch.equal(
        timm_network("test_resnet", path, num_classes=2).conv1[0].weight, original.conv1[0].weight
    )
    with pytest.raises(AlveusError, match="does not hold the weights of timm's test_vit"):
        timm_network("test_vit", path)


def test_without_a_network_the_message_says_how_to_supply_them(monkeypatch):
    def offline(*_):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    with pytest.raises(AlveusError, match=r"timm/absent\.in1k/resolve.*--set pretrained=PATH"):
        require_weights("absent.in1k")
