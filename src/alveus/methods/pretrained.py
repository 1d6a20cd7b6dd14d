"""Pretrained weights, which are the only thing that alveus downloads.

A method's `pretrained` setting is timm's name for them, or a file that holds them, or `none`.
"""

from pathlib import Path
from typing import Any

from torch import nn

from alveus.runtime.errors import AlveusError

NONE = "none"
FILE = "model.safetensors"


def require_weights(pretrained: str) -> list[str]:
    """For `Method.check`: fetch the weights now, or say how to supply them. Gives a note for the report."""
    if pretrained == NONE:
        return []
    _weights_file(pretrained)
    return [f"It starts from the pretrained weights {Path(pretrained).name}."]


def timm_network(architecture: str, pretrained: str = NONE, **options: Any) -> nn.Module:
    """One of timm's networks. Its options, such as `num_classes` and `in_chans`, adapt the weights."""
    import timm
    from safetensors import SafetensorError

    if pretrained == NONE:
        return timm.create_model(architecture, **options)
    source = {"file": str(_weights_file(pretrained)), "custom_load": False}
    try:
        return timm.create_model(architecture, pretrained=True, pretrained_cfg_overlay=source, **options)
    except (RuntimeError, KeyError, SafetensorError) as error:
        raise AlveusError(
            f"{pretrained} does not hold the weights of timm's {architecture}. Give that network's {FILE}, "
            f"or train from scratch with --set pretrained={NONE}."
        ) from error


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
            f"--set pretrained=PATH/{FILE}, or train from scratch with --set pretrained={NONE}."
        ) from error
