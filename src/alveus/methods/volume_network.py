"""A method whose network sees one whole volume."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np
import torch
from pydantic import NonNegativeFloat
from torch import nn

from alveus.methods.method import Fit, Task
from alveus.methods.network import NetworkMethod
from alveus.networks.residual import ResidualNetwork, fuse
from alveus.networks.volumes import OnVolumes, Standardise
from alveus.training.classification import Classification
from alveus.training.loop import Lesson, Sitting, train_network
from alveus.training.volume_augmentation import Kind, VolumeAugmentation
from alveus.views.brains import BrainView
from alveus.views.scans import Scans, View


@dataclass(frozen=True, kw_only=True)
class VolumeMethod(NetworkMethod):
    coronal: ClassVar[bool] = False  # the network is 2D, with the coronal slices as its channels

    standardise: bool = True  # it sees how a scan departs from the training scans' mean
    smoothing: NonNegativeFloat = 12.0  # of gray-matter maps: full width at half maximum, mm
    start_shallow: bool = True  # each residual branch starts silent
    weights: Literal["people", "classes", "scans"] = "people"  # what counts equally; people within classes
    augment: tuple[Kind, ...] = ("flip",)
    augment_independently: bool = False

    @abstractmethod
    def plain_view(self) -> BrainView:
        """Its grid and content."""

    @abstractmethod
    def network(self, classes: int) -> nn.Module: ...

    def view(self) -> BrainView:
        return replace(self.plain_view(), smoothing=self.smoothing, same_head=self.standardise)

    def views(self, task: Task) -> tuple[View, ...]:
        return (self.view(),)

    def build(self, task: Task) -> nn.Module:
        shape = self.view().grid().shape
        in_units = task.modality != "FDG" and self.view().content == "map"  # so that overall atrophy shows
        scaling = Standardise(shape, relative=not in_units) if self.standardise else nn.Identity()
        return OnVolumes(self.network(len(task.classes)), scaling, shape[0], self.coronal)

    def start(self, task: Task) -> nn.Module:
        built = self.build(task)
        if self.start_shallow and isinstance(built.network, ResidualNetwork):
            built.network.start_shallow()
        return built

    def lesson(self, task: Task, train: Scans, validation: Scans) -> Lesson:
        learned, held = (task.labelled(scans, self.views(task)) for scans in (train, validation))
        if self.weights != "people":
            each = np.arange(len(train))
            rows = train.rows.assign(subject=each, visit=each)
            learned = replace(learned, rows=rows.assign(label="") if self.weights == "scans" else rows)
        spacing = tuple(np.diag(self.view().grid().affine)[:3].tolist())
        augment = VolumeAugmentation(self.augment, spacing, self.augment_independently)
        return Classification(learned, held, augment=augment)

    def fit(self, task: Task, train: Scans, validation: Scans, sitting: Sitting) -> Fit:
        network = self.start(task)
        if isinstance(network, OnVolumes) and isinstance(network.scaling, Standardise):
            volumes = (torch.tensor(scan.view(self.view()).data) for scan in train)
            network.scaling.fit(volumes, mirrored="flip" in self.augment)
        history = train_network(network, self.lesson(task, train, validation), self.recipe, sitting)
        return Fit(network, history)

    def for_prediction(self, network: nn.Module) -> nn.Module:
        return fuse(network)
