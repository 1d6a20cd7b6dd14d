"""The two networks whose features `irbwsa-vit` fuses. Each is trained once for all who share its sitting."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
import torch
from filelock import FileLock
from pydantic import Field, PositiveInt
from torch import nn

from alveus.methods.method import Task
from alveus.methods.pretrained import NONE, timm_network
from alveus.methods.slice_sample import SliceSample
from alveus.networks.irbwsa import IRBwSA
from alveus.networks.irbwsa_vit import PooledTokens
from alveus.networks.slicewise import Slicewise, pictures
from alveus.runtime.cache import Cache, Entry
from alveus.training.classification import Classification
from alveus.training.loop import History, Sitting, train_network
from alveus.training.recipe import Recipe
from alveus.views.frozen import Frozen
from alveus.views.scans import View
from alveus.views.slices import Side

VIT = "vit_tiny_patch16_224"
FIRST_BATCH = 32  # training slices on which IRBwSA's layers are scaled


@dataclass(frozen=True)
class Trained:
    network: nn.Module  # from gray pictures to features
    history: History
    kept: (
        Cache | Frozen
    )  # where its features are remembered: for this split, or for good if it learned nothing

    def features(self, sample: SliceSample) -> np.ndarray:
        if isinstance(self.kept, Frozen):
            return sample.outputs(nn.Flatten(), (self.kept,))
        key = [sample.scans.rows["key"].tolist(), sample.examples[["row", "slice"]]]
        entry = self.kept.fetch(
            "features", key, lambda: Entry({"features": sample.outputs(Slicewise(self.network))})
        )
        return entry.arrays["features"]


@dataclass(frozen=True, kw_only=True)
class Extractor(ABC):
    recipe: Recipe

    @abstractmethod
    def build(self) -> nn.Module:
        """From gray pictures to as many features as its attribute `features` says."""

    @abstractmethod
    def start(self, lesson: Classification) -> nn.Module:
        """The network as training begins."""

    def train(self, task: Task, lesson: Classification, view: View, sitting: Sitting) -> Trained:
        """As a classifier, under a linear head that is then dropped."""
        sitting.reseed()
        network, kept = self.start(lesson), Cache(sitting.folder)

        def learn() -> Entry:
            history = train_network(with_head(network, task), lesson, self.recipe, sitting)
            return Entry(
                {name: tensor.numpy() for name, tensor in network.state_dict().items()}, {"history": history}
            )

        sitting.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(sitting.folder / "lock"):
            entry = kept.fetch("network", None, learn)
        network.load_state_dict({name: torch.tensor(array) for name, array in entry.arrays.items()})
        return Trained(network.eval(), entry.facts["history"], kept)


def with_head(network: Any, task: Task) -> Slicewise:
    return Slicewise(nn.Sequential(network, nn.Linear(network.features, len(task.classes))))


@dataclass(frozen=True, kw_only=True)
class IRBwSAExtractor(Extractor):
    recipe: Recipe = field(default=Recipe(epochs=8, batch=32, learning_rate=2e-4, keep="last"))
    size: Side = 56  # of the square that it gets
    dense: bool = False  # a linear layer before the attention
    attend_to_map: bool = False  # to the last map's places, not to their mean alone

    def build(self) -> IRBwSA:
        return IRBwSA(self.size, self.dense, self.attend_to_map)

    def start(self, lesson: Classification) -> nn.Module:
        network, examples = self.build(), lesson.draw(np.random.default_rng(0))[:FIRST_BATCH]
        network.standardise(pictures(lesson.train.inputs(examples, torch.device("cpu"))[0]))
        return network


@dataclass(frozen=True, kw_only=True)
class ViTExtractor(Extractor):
    recipe: Recipe = field(default=Recipe(epochs=8, batch=16, learning_rate=5e-5))  # unless it is frozen
    pretrained: str = f"{VIT}.augreg_in21k_ft_in1k"
    frozen: bool = True  # keep the pretrained weights, whose features are then cached
    size: Annotated[Side, Field(multiple_of=16)] = 112  # of the square that it gets
    depth: PositiveInt = 12

    def build(self, pretrained: str = NONE) -> nn.Module:
        return PooledTokens(
            timm_network(VIT, pretrained, num_classes=0, img_size=self.size, depth=self.depth)
        )

    def start(self, lesson: Classification) -> nn.Module:
        return self.build(self.pretrained)

    def train(self, task: Task, lesson: Classification, view: View, sitting: Sitting) -> Trained:
        if not self.frozen or self.pretrained == NONE:  # random weights are not worth keeping
            return super().train(task, lesson, view, sitting)
        network = self.start(lesson).eval()
        return Trained(network, [], Frozen(source=view, layers=network))
