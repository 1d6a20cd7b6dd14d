"""The weights in a TorchScript file, which torch itself no longer loads from version 2.16."""

import pickle
from collections import OrderedDict
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import torch
from torch import Tensor


class _Module:
    """Stands for any scripted module: only its attributes are wanted."""


class _Reader(pickle.Unpickler):
    """Builds modules and tensors, and runs nothing else that the file names."""

    def __init__(self, archive: ZipFile) -> None:
        self.archive, self.folder = archive, archive.namelist()[0].partition("/")[0]
        super().__init__(archive.open(f"{self.folder}/data.pkl"))

    def find_class(self, module: str, name: str) -> Any:
        known = {
            "FloatStorage": torch.float32,
            "LongStorage": torch.int64,
            "OrderedDict": OrderedDict,
            "_rebuild_tensor_v2": lambda values, start, shape, strides, *_: values.as_strided(
                shape, strides, start
            ),
        }
        return _Module if module.startswith("__torch__") else known[name]

    def persistent_load(self, stored: Any) -> Tensor:
        _, kind, key, *_ = stored
        return torch.frombuffer(bytearray(self.archive.read(f"{self.folder}/data/{key}")), dtype=kind)


def read_weights(path: Path) -> dict[str, Tensor]:
    """As the scripted module's `state_dict` would give them."""
    with ZipFile(path) as archive:
        return dict(_tensors(_Reader(archive).load(), ""))


def _tensors(module: _Module, prefix: str) -> Iterator[tuple[str, Tensor]]:
    for name, value in vars(module).items():
        if isinstance(value, _Module):
            yield from _tensors(value, f"{prefix}{name}.")
        elif isinstance(value, Tensor):
            yield prefix + name, value
