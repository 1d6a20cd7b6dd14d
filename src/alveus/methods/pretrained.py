"""Pretrained weights, which are the only thing that alveus downloads.

A method's `pretrained` setting is timm's name for them, or a file that holds them, or `none`.
"""

from pathlib import Path
from typing import Any

from torch import nn

from alveus.runtime.errors import AlveusError

NONE = "none"
FILE = "model.safetensors"
SET = "--set METHOD:pretrained"  # several methods have this setting, and each needs other weights


def require_weights(pretrained: str) -> list[str]:
    """For `Method.check`: fetch the weights now, or say how to supply them. Gives a note for the report."""
    if pretrained == NONE:
        return []
    _weights_file(pretrained)
    return [f"It starts from the pretrained weights {Path(pretrained).name}."]


def timm_network(architecture: str, pretrained: str = NONE, **options: Any) -> nn.Module:
    """One of timm's networks. Its options, such as `num_classes` and `in_chans`, adapt the weights."""
    import timm
    from safetensors import SafetensorError, safe_open

    if pretrained == NONE:
        return timm.create_model(architecture, **options)
    file = _weights_file(pretrained)
    source = {"file": str(file), "custom_load": False}
    refusal = AlveusError(
        f"{pretrained} does not hold the weights of timm's {architecture}. Give that network's {FILE} with "
        f"{SET}=PATH, or train from scratch with {SET}={NONE}."
    )
    try:
        network = timm.create_model(architecture, pretrained=True, pretrained_cfg_overlay=source, **options)
    except (RuntimeError, KeyError, AttributeError, SafetensorError) as error:
        raise refusal from error
    with safe_open(
        file, "pt"
    ) as stored:  # for a network without its head, timm leaves what is missing random
        missing = network.state_dict().keys() - stored.keys()
    if any(not name.endswith("num_batches_tracked") for name in missing):
        raise refusal
    return network


def _weights_file(pretrained: str) -> Path:
    if pretrained.endswith(".safetensors"):
        if not (file := Path(pretrained).expanduser()).is_file():
            raise AlveusError(f"The pretrained weights {pretrained} do not exist. Check the path.")
        return file
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    repository = f"timm/{pretrained}"
    try:
        cached = try_to_load_from_cache(repository, FILE)
        return Path(cached if isinstance(cached, str) else hf_hub_download(repository, FILE))
    except Exception as error:  # the hub's client raises its own errors, its HTTP library's and the system's
        raise AlveusError(
            f"The pretrained weights {pretrained} could not be downloaded. Fetch "
            f"https://huggingface.co/{repository}/resolve/main/{FILE} on any machine and give "
            f"{SET}=PATH/{FILE}, or train from scratch with {SET}={NONE}. Without METHOD: it is set for "
            "every method."
        ) from error
