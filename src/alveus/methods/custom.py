"""A user's own network or method, named as `package.module:name`."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field, fields, make_dataclass
from importlib import import_module, invalidate_caches
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import torch
from pydantic import Field
from torch import nn

from alveus.methods.method import EVERYTHING, Method, Task
from alveus.methods.network import NetworkMethod
from alveus.methods.volume_network import VolumeMethod
from alveus.networks import convolution, global_pool, narrow_norm, sequential
from alveus.networks.volumes import OnPictures
from alveus.runtime.cache import content_digest
from alveus.runtime.errors import AlveusError
from alveus.training.loop import Lesson, channels_last
from alveus.training.recipe import Recipe
from alveus.views.brains import BrainCube
from alveus.views.scans import Scans, View
from alveus.views.slices import Slices

QUICKER: dict[type, type] = {
    nn.Conv2d: convolution.Conv2d,
    nn.Conv3d: convolution.Conv3d,
    nn.BatchNorm2d: narrow_norm.BatchNorm2d,
    nn.BatchNorm3d: narrow_norm.BatchNorm3d,
    nn.AdaptiveAvgPool2d: global_pool.AdaptiveAvgPool2d,
    nn.AdaptiveAvgPool3d: global_pool.AdaptiveAvgPool3d,
    nn.Sequential: sequential.Sequential,
}


@dataclass(frozen=True, kw_only=True)
class OwnNetwork(VolumeMethod):
    """A network from (batch, 1, size, size, size), or (batch, 1, size, size) of 2D images, to logits."""

    takes: ClassVar = EVERYTHING
    make: ClassVar[Callable[[int], nn.Module]]  # of the number of classes
    quickens: ClassVar[dict[tuple, bool]]  # by classes and shape, as found so far; workers need not try again

    content: Literal["map", "brain", "warped", "head"] = "map"
    size: Annotated[int, Field(ge=4, le=512)] = 48
    start_shallow: bool = False
    recipe: Recipe = field(default_factory=lambda: Recipe(epochs=20, learning_rate=1e-3))

    def plain_view(self) -> BrainCube:
        return BrainCube(content=self.content, size=self.size)

    def network(self, classes: int) -> nn.Module:
        return type(self).make(classes)

    def views(self, task: Task) -> tuple[View, ...]:
        return (Slices(size=(self.size, self.size)),) if task.modality == "image" else super().views(task)

    def build(self, task: Task) -> nn.Module:
        built = (
            OnPictures(self.network(len(task.classes))) if task.modality == "image" else super().build(task)
        )
        shape = (self.size,) * (2 if task.modality == "image" else 3)
        if (tried := (len(task.classes), shape)) not in self.quickens:
            self.quickens[tried] = _can_be_quickened(type(self).make, *tried)
        if self.quickens[tried]:
            return _quickened(built)
        built.keeps_layout = True  # type: ignore[assignment]
        return built

    def lesson(self, task: Task, train: Scans, validation: Scans) -> Lesson:
        kind = NetworkMethod if task.modality == "image" else VolumeMethod
        return kind.lesson(self, task, train, validation)

    def for_prediction(self, network: nn.Module) -> nn.Module:
        return network

    def check(self, task: Task) -> list[str]:
        shape = (2, self.size, self.size, 1 if task.modality == "image" else self.size)
        wanted = f"from {(2, 1, *shape[1 : 3 if shape[3] == 1 else 4])} to {(2, len(task.classes))}"
        try:
            network = self.build(task)
            logits = network(torch.rand(shape))
            fault = "" if logits.shape == (2, len(task.classes)) else f"it gives {tuple(logits.shape)}"
            fault = fault or ("" if logits.requires_grad else "it has nothing to train")
        except Exception as error:  # whatever the user's code raises
            fault = f"{type(error).__name__}: {error}"
        if fault:
            raise AlveusError(
                f"Called with the number of classes, {type(self).__name__} must give an nn.Module that maps "
                f"{wanted}, but {fault.rstrip('.')}. Change the network, or its input with --set size=N."
            )
        return []


def _quickened(network: nn.Module) -> nn.Module:
    """Its stock layers become ours, which hold the same weights and give the same results."""
    for module in network.modules():
        module.__class__ = QUICKER.get(type(module), type(module))
    return network


def _can_be_quickened(make: Callable[[int], nn.Module], classes: int, shape: tuple[int, ...]) -> bool:
    """Our layers and training put the channels last in memory, which breaks a network that uses `view`."""
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        try:
            network = channels_last(_quickened(make(classes)))
            for training in (False, True):
                network.train(training)(torch.rand(2, 1, *shape)).sum().backward()
            with torch.no_grad():  # where some layers take other ways
                network.eval()(torch.rand(2, 1, *shape))
        except Exception:  # whatever the user's code raises; `check` reports a fault of its own
            return False
    return True


def custom_method(name: str) -> Method:
    """`name` is a Method, or else something that makes a network from the number of classes."""
    return _method(name, str(Path.cwd()))


def _method(
    name: str, folder: str, settings: dict[str, Any] | None = None, quickens: dict | None = None
) -> Method:
    """A class of its own carries the name, so that no saved setting can say what is imported."""
    found, source = _imported(name, folder)
    if isinstance(found, type) and issubclass(found, Method):
        found = found()
    if not isinstance(found, Method) and (not callable(found) or isinstance(found, nn.Module)):
        raise AlveusError(
            f"{name} is {type(found).__name__}. Name a class or function that makes a network from the "
            "number of classes, so that each fold gets a new one."
        )
    base = found if isinstance(found, Method) else OwnNetwork()
    members: dict[str, Any] = {} if isinstance(found, Method) else {"make": staticmethod(found)}
    members["quickens"] = quickens or {}
    # So that worker processes can make the class again.
    members["__reduce__"] = lambda self: (_method, (name, folder, _values(self), self.quickens))
    edition = ("source", str, field(default=source))  # so that edited code is not taken for a finished run
    kind = make_dataclass(name, [edition], bases=(type(base),), namespace=members, frozen=True, kw_only=True)
    return kind(**(settings or _values(base)))


def _imported(name: str, folder: str) -> tuple[Any, str]:
    """What the name stands for, and a hash of its module's file."""
    module_name, _, attribute = name.partition(":")
    if not all(part.isidentifier() for part in (*module_name.split("."), attribute)) or ".py:" in name:
        raise AlveusError(f"--method {name} is not package.module:name. For Net in nets.py, give nets:Net.")
    if folder not in sys.path:
        sys.path.append(folder)  # last, so that a stray file there cannot stand in for a library
    invalidate_caches()
    try:
        module = import_module(module_name)
    except Exception as error:  # whatever the user's code raises
        raise AlveusError(
            f"{module_name} cannot be imported ({type(error).__name__}: {error}). It must be installed, or "
            f"lie in the working folder, {folder}."
        ) from error
    file = getattr(module, "__file__", None)
    if not hasattr(module, attribute):
        raise AlveusError(f"{file or module_name} defines no {attribute}. Check the name after the colon.")
    return getattr(module, attribute), content_digest([Path(file)] if file else [])


def _values(method: Method) -> dict[str, Any]:
    return {each.name: getattr(method, each.name) for each in fields(method)}
