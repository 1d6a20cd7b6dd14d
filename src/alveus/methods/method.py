"""What a method is: which views it wants, which network, and how that is fitted."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import ClassVar

import numpy as np
from torch import nn

from alveus.training.classification import Labelled
from alveus.training.loop import History, Sitting
from alveus.views.scans import Scans, View

VOLUMES = ("T1", "GM", "FDG")
EVERYTHING = (*VOLUMES, "image")


@dataclass(frozen=True)
class Task:
    """What is to be told apart, and from what."""

    classes: tuple[str, ...]  # the control class first
    modality: str
    paired: bool = False  # every row also has a PET

    def labels(self, scans: Scans) -> np.ndarray:
        return np.array([self.classes.index(label) for label in scans.rows["label"]], np.int64)

    def labelled(self, scans: Scans, views: tuple[View, ...]) -> Labelled:
        return Labelled(scans.rows, self.labels(scans), partial(scans.read, views))


@dataclass(frozen=True)
class Fit:
    network: nn.Module  # with the state of one that `build` makes
    history: History = field(default_factory=list)
    # Logits for the training rows and then the validation rows, each from a fit that had not seen that
    # person. A method that has them gives them, as they calibrate better than the validation rows alone.
    # It may also give just the validation rows', if it has a quicker way to them than the whole network.
    held_out: np.ndarray | None = None
    # The network's logits for any rows, by a quicker way, such as from features that are already known.
    shortcut: Callable[[Scans], np.ndarray] | None = None


@dataclass(frozen=True, kw_only=True)
class Method(ABC):
    """Its fields, and those of dataclasses within it, are its settings. A variant is `replace(base, ...)`."""

    takes: ClassVar[tuple[str, ...]] = VOLUMES
    quick: ClassVar[bool] = False  # fitted in less time than it takes to start another process
    by_slice: ClassVar[bool] = False  # its logits are the mean over the views' last axis, of any length
    explainer: ClassVar[str] = "integrated-gradients"  # of each scan's report, unless another is asked for

    minimum_quality: float = 0.0  # scans with a lower score are left out

    @abstractmethod
    def views(self, task: Task) -> tuple[View, ...]: ...

    @abstractmethod
    def build(self, task: Task) -> nn.Module:
        """An unfitted network, from a batch of each view, (batch, X, Y, Z), to logits, (batch, classes).

        It is all that is saved, explained and exported. Making it downloads nothing.
        """

    @abstractmethod
    def fit(self, task: Task, train: Scans, validation: Scans, sitting: Sitting) -> Fit:
        """Torch has been seeded for the fold. Test people are never passed."""

    def for_prediction(self, network: nn.Module) -> nn.Module:
        """The fitted network in its fastest equivalent form."""
        return network

    def check(self, task: Task) -> list[str]:
        """Before any work: raise an AlveusError if something is missing, and give notes for the report."""
        return []


@dataclass(frozen=True)
class Variant:
    """What a name on the command line stands for."""

    summary: str
    default: Method
    paper: Method | None = None  # the paper's recipe, where there is a paper
