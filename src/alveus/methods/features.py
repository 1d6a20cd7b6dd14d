"""`histogram` and `pretrained`: ridge logistic regression on fixed features of slices."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from alveus.methods.classifier import row_logits
from alveus.methods.linear import regress
from alveus.methods.method import EVERYTHING, Fit, Method, Task, Variant
from alveus.methods.pretrained import NONE, require_weights, timm_network
from alveus.networks.histogram import LocalHistogram
from alveus.networks.linear import VoxelLinear
from alveus.networks.slicewise import Slicewise
from alveus.training.loop import Sitting
from alveus.views.frozen import Frozen
from alveus.views.scans import Scans, View
from alveus.views.slices import Slices

SPAN_MM = 96  # of a volume's axial slices, from the temporal poles to the top of the parietal lobe


class FeatureLinear(nn.Module):
    def __init__(self, features: nn.Module, head: nn.Module) -> None:
        super().__init__()
        self.features, self.head = Slicewise(features), head

    def forward(self, stack: Tensor) -> Tensor:
        return self.head(
            self.features.each_slice(stack).transpose(1, 2).unsqueeze(2)
        )  # (features, 1, slices)


@dataclass(frozen=True, kw_only=True)
class FeatureRegression(Method):
    takes: ClassVar = EVERYTHING

    pixels: PositiveInt = 128
    slices: PositiveInt = 8  # of a volume

    @abstractmethod
    def features(self, fitting: bool) -> nn.Module:
        """From a batch of gray pictures to a vector for each."""

    def views(self, task: Task) -> tuple[View, ...]:
        step = SPAN_MM / self.slices
        return (Slices(size=(self.pixels, self.pixels), count=self.slices, step=step, offset=-4),)

    def build(self, task: Task) -> nn.Module:
        features = self.features(fitting=False).eval()
        return FeatureLinear(features, VoxelLinear([self._shape(task, features)], len(task.classes)))

    def fit(self, task: Task, train: Scans, validation: Scans, sitting: Sitting) -> Fit:
        features = self.features(fitting=True).eval()
        cached = (Frozen(source=self.views(task)[0], layers=features),)
        everything = np.ones(self._shape(task, features), bool)
        head = regress(task, train.joined(validation), cached, everything, True, sitting)
        return replace(
            head,
            network=FeatureLinear(features, head.network),
            shortcut=lambda scans: row_logits([head.network], cached, scans)[0],
        )

    def _shape(self, task: Task, features: nn.Module) -> tuple[int, int, int]:
        width = features.cpu()(torch.zeros(1, 1, self.pixels, self.pixels)).shape[1]
        return width, 1, 1 if task.modality == "image" else self.slices


@dataclass(frozen=True, kw_only=True)
class Histogram(FeatureRegression):
    quick: ClassVar = True

    bins: PositiveInt = 8
    cells: PositiveInt = 4  # along each side

    def features(self, fitting: bool) -> nn.Module:
        return LocalHistogram(self.bins, self.cells)


@dataclass(frozen=True, kw_only=True)
class Pretrained(FeatureRegression):
    """ResNet-18 up to its third stage, which is more general than the last, pooled by quadrant."""

    pretrained: str = "resnet18.a1_in1k"

    def check(self, task: Task) -> list[str]:
        return require_weights(self.pretrained)

    def features(self, fitting: bool) -> nn.Module:
        resnet = timm_network("resnet18", self.pretrained if fitting else NONE, in_chans=1)
        stages = list(resnet.children())[:7]
        standardise = nn.InstanceNorm2d(1)
        return nn.Sequential(standardise, *stages, nn.AdaptiveAvgPool2d(2), nn.Flatten()).requires_grad_(
            False
        )


METHODS = {
    "histogram": Variant("Logistic regression on the histograms of a slice's parts", Histogram()),
    "pretrained": Variant("Logistic regression on an ImageNet network's features of slices", Pretrained()),
}
