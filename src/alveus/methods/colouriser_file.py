"""A colouriser's weights, from `alveus colouriser` or from its authors' PyTorch release."""

from pathlib import Path
from pickle import UnpicklingError

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from alveus.networks.colouriser import Colouriser
from alveus.runtime.errors import AlveusError

REMEDY = (
    "Give the authors' colorization_release_v2-9b330a0b.pth or a file from `alveus colouriser`, "
    "or leave out --set colouriser."
)


def read_colouriser(file: str, width: int) -> Colouriser:
    if not (path := Path(file).expanduser()).is_file():
        raise AlveusError(f"The colouriser {file} does not exist. {REMEDY}")
    try:
        safe = path.suffix == ".safetensors"
        colouriser = Colouriser.from_state(
            load_file(path) if safe else torch.load(path, "cpu", weights_only=True)
        )
    except (SafetensorError, UnpicklingError, EOFError, RuntimeError, LookupError, AttributeError) as error:
        raise AlveusError(f"{file} does not hold a colouriser's weights. {REMEDY}") from error
    if colouriser.width != width:
        raise AlveusError(
            f"The colouriser {file} has width {colouriser.width}, not {width}. "
            f"Add --set colouriser_width={colouriser.width}."
        )
    return colouriser.eval().requires_grad_(False)
