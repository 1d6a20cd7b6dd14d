"""A fitted network with its calibration: from scans to the probabilities of their visits."""

from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn

from alveus.methods.method import Fit, Method, Task
from alveus.runtime.files import whole
from alveus.runtime.memory import reusing_memory
from alveus.training.loop import channels_last
from alveus.views.scans import Scans, View

BATCH_VALUES = 1_000_000  # input values in a batch, which bounds memory
BATCH_ROWS = 32


class Classifier(nn.Module):
    """Calibrated logits from a batch of each view."""

    temperature: Tensor

    def __init__(self, network: nn.Module, temperature: float = 1.0) -> None:
        super().__init__()
        self.network = network
        self.register_buffer("temperature", torch.tensor(float(temperature)))

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.network(*inputs).float() / self.temperature

    def save(self, path: Path) -> None:
        plain = torch.contiguous_format
        state = {name: tensor.cpu().clone(memory_format=plain) for name, tensor in self.state_dict().items()}
        with whole(path) as partial:
            partial.write_bytes(save(state))

    @classmethod
    def load(cls, path: Path, method: Method, task: Task) -> "Classifier":
        """Ready to predict."""
        classifier = cls(method.build(task))
        classifier.load_state_dict(load_file(path))
        return classifier.for_prediction(method, copy=False)

    def for_prediction(self, method: Method, copy: bool = True) -> "Classifier":
        fast = method.for_prediction((deepcopy(self.network) if copy else self.network).eval())
        return Classifier(channels_last(fast), float(self.temperature)).eval().requires_grad_(False)


@torch.no_grad()
@reusing_memory()
def row_logits(networks: Sequence[nn.Module], views: tuple[View, ...], scans: Scans) -> np.ndarray:
    """(networks, rows, classes), always in fp32, so that a prediction does not depend on the hardware."""
    device = scans.compute.torch_device()
    size = int(np.clip(BATCH_VALUES // sum(array.size for array in scans.read(views, 0)), 1, BATCH_ROWS))
    networks, logits = [network.to(device).eval() for network in networks], []
    for start in range(0, len(scans), size):
        each = [scans.read(views, position) for position in range(start, min(start + size, len(scans)))]
        inputs = [torch.from_numpy(np.stack(arrays)).to(device).float() for arrays in zip(*each, strict=True)]
        logits.append(torch.stack([network(*inputs).cpu() for network in networks]))
    for network in networks:
        network.cpu()
    return torch.cat(logits, dim=1).double().numpy()


def fitted_logits(method: Method, task: Task, fit: Fit, scans: Scans) -> np.ndarray:
    """(rows, classes), before calibration, by the quickest way that the fit offers."""
    if fit.shortcut:
        return fit.shortcut(scans)
    return row_logits([Classifier(fit.network).for_prediction(method)], method.views(task), scans)[0]


def held_out_logits(method: Method, task: Task, fit: Fit, validation: Scans) -> np.ndarray:
    """Logits from fits that had not seen the person: any of the training rows, then the validation rows."""
    return fitted_logits(method, task, fit, validation) if fit.held_out is None else fit.held_out


def pooled(logits: np.ndarray, rows: pd.DataFrame) -> np.ndarray:
    """Each row's logits replaced by the mean over its visit's slices and repeat scans."""
    return np.array(pd.DataFrame(logits).groupby(rows["visit"].to_numpy()).transform("mean"))


def probabilities(classifiers: Sequence[nn.Module], views: tuple[View, ...], scans: Scans) -> np.ndarray:
    """(rows, classes): each row's visit, averaged over the classifiers."""
    logits = np.stack([pooled(each, scans.rows) for each in row_logits(classifiers, views, scans)])
    return torch.from_numpy(logits).softmax(dim=2).mean(dim=0).numpy()
