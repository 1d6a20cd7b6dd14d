"""Evenly spread slices of each visit, for the parts of a slice method that are fitted to fixed outputs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from torch import nn

from alveus.methods.method import Task
from alveus.runtime.memory import reusing_memory
from alveus.views.scans import Scans, View

EVERY_SLICE = 2**31  # more than any visit has
BATCH = 32


@dataclass(frozen=True, eq=False)
class SliceSample:
    task: Task
    scans: Scans
    view: View
    count: int = EVERY_SLICE

    @cached_property
    def examples(self) -> np.ndarray:
        return self.task.labelled(self.scans, (self.view,)).slices(self.count, None)

    @property
    def labels(self) -> np.ndarray:
        return self.task.labels(self.scans)[self.examples["row"]]

    @torch.no_grad()
    @reusing_memory()
    def outputs(self, network: nn.Module, views: tuple[View, ...] = ()) -> np.ndarray:
        """(examples, outputs), from a network of stacks. It sees the sample's view unless given others."""
        device = self.scans.compute.torch_device()
        labelled = self.task.labelled(self.scans, views or (self.view,))
        network.to(device).eval()
        batches = np.array_split(self.examples, -(-len(self.examples) // BATCH))
        outputs = torch.cat([network(*labelled.inputs(batch, device)).cpu() for batch in batches])
        network.cpu()
        return outputs.numpy()

    def by_row(self, values: np.ndarray) -> np.ndarray:
        """For every row, sampled or not, the mean of its visit's examples' values."""
        visits = self.scans.rows["visit"].to_numpy()
        return np.array(pd.DataFrame(values).groupby(visits[self.examples["row"]]).mean().loc[visits])
