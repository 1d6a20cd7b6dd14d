"""The one training loop. Each epoch is reseeded and checkpointed, so a restart changes nothing."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol
from zipfile import BadZipFile, ZipFile

import numpy as np
import torch
from torch import Tensor, nn

from alveus.runtime.compute import Compute, exact
from alveus.runtime.errors import AlveusError
from alveus.runtime.files import whole
from alveus.runtime.memory import reusing_memory
from alveus.runtime.progress import track
from alveus.training.devices import fabric_for
from alveus.training.optimiser import Optimiser
from alveus.training.recipe import Recipe
from alveus.training.rehearsal import rehearse
from alveus.training.small_maps import mixed_precision

History = list[dict[str, float]]  # per epoch: epoch, train_loss, validation_loss, and other scores


class Lesson(Protocol):
    """What a network learns from. It draws random numbers only from the generator it is given, or torch's."""

    def draw(self, random: np.random.Generator) -> np.ndarray:
        """An epoch's examples, in order, along the first axis."""

    def loss(self, network: nn.Module, examples: np.ndarray, device: torch.device) -> Tensor: ...

    def validate(self, network: nn.Module, device: torch.device) -> dict[str, float]:
        """`validation_loss`, and any other scores."""


class Paused(Exception):
    """A training has stopped as it was asked to. Any process can take it on from its checkpoint."""


@dataclass(frozen=True)
class Sitting:
    """The training of one network."""

    name: str  # shown with its progress
    seed: tuple[int, ...]  # the run's seed, and the fold
    folder: Path  # for its checkpoint
    compute: Compute
    shared: Path | None = None  # where its parts are kept, if other sittings use the same ones
    rehearsal: list[float] | None = None  # if given, nothing is trained: each network adds its seconds to it
    until: float = 1.0  # the share of the epochs after which it raises Paused

    def part(self, name: str) -> "Sitting":
        """For a method that trains several networks in one fold."""
        folder = (self.shared or self.folder) / name
        seed = (*self.seed, *name.encode())
        return replace(self, name=f"{self.name}, {name}", seed=seed, folder=folder, shared=None)

    def reseed(self, *more: int) -> np.random.Generator:
        """Seed torch, and give a numpy generator, from this sitting and these numbers alone."""
        random = np.random.default_rng([*self.seed, len(more), *more])
        torch.manual_seed(random.integers(2**62))
        return random


def train_network(network: nn.Module, lesson: Lesson, recipe: Recipe, sitting: Sitting) -> History:
    """Train, or go on training, and leave the network on the CPU at its best epoch, ready to predict."""
    if sitting.rehearsal is not None:
        sitting.rehearsal.append(rehearse(channels_last(network), lesson, recipe, sitting.compute))
        return []
    path = sitting.folder / "epoch.pt"
    train = partial(_train, lesson=lesson, recipe=recipe, sitting=sitting, path=path)
    fabric_for(sitting.compute).launch(train, channels_last(network))
    checkpoint = torch.load(path, "cpu", weights_only=True)
    network.cpu().eval().load_state_dict(checkpoint["best"])
    return list(checkpoint["history"])


def channels_last(network: nn.Module) -> nn.Module:
    """Lay out convolution kernels as CPUs and GPUs like them best; their outputs follow."""
    for module in () if getattr(network, "keeps_layout", False) else network.modules():
        if isinstance(module, nn.Conv2d | nn.ConvTranspose2d):
            module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        elif isinstance(module, nn.Conv3d):
            module.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
    return network


def batches(examples: np.ndarray, size: int, devices: int = 1) -> list[np.ndarray]:
    """Batches of about `size`, but never a single example for a device, which batch norm cannot take."""
    count = min(-(-len(examples) // size), len(examples) // (2 * devices))
    return np.array_split(examples, max(count, 1))


@reusing_memory()
def _train(
    fabric: Any, network: nn.Module, lesson: Lesson, recipe: Recipe, sitting: Sitting, path: Path
) -> None:
    network.to(exact(fabric.device))
    saved = torch.load(path, "cpu", weights_only=True) if _is_intact(path) else {}
    history, best = saved.get("history", []), saved.get("best", {})
    if "network" in saved:
        network.load_state_dict(saved.pop("network"))
    optimiser = Optimiser(network.parameters(), recipe, saved.pop("moments", None))
    running = fabric.setup(network)
    in_precision = partial(mixed_precision, network, fabric.device, sitting.compute.uses_bf16())

    epochs = range(len(history), recipe.epochs)
    for epoch in track(epochs, sitting.name, len(epochs)) if fabric.is_global_zero else epochs:
        if history and 0 < recipe.patience < len(history) - recipe.best_epoch(history):
            break
        if epoch >= sitting.until * recipe.epochs:
            raise Paused
        steps = batches(lesson.draw(sitting.reseed(epoch)), recipe.batch, fabric.world_size)
        sitting.reseed(epoch, fabric.global_rank)  # each device augments differently
        running.train()
        total = torch.zeros((), device=fabric.device)
        for step, examples in enumerate(steps):
            with in_precision():
                loss = lesson.loss(running, examples[fabric.global_rank :: fabric.world_size], fabric.device)
                fabric.backward(loss)
            optimiser.step(recipe.rate(epoch, (step + 0.5) / len(steps)))
            total += loss.detach()
        if not all(each.sum().isfinite() for each in (total, *optimiser.parameters)):
            raise AlveusError(
                f"{sitting.name}: the loss or a weight is no longer finite. Set a lower learning_rate."
            )

        with torch.no_grad(), in_precision():
            scores = lesson.validate(running.eval(), fabric.device)
        scores = {"epoch": epoch + 1, "train_loss": total.item() / len(steps)} | scores
        history.append(fabric.broadcast(scores))
        state = network.state_dict()
        if recipe.best_epoch(history) == epoch:
            state = best = {name: tensor.to("cpu", copy=True) for name, tensor in state.items()}
        if fabric.is_global_zero:
            saved = {"best": best, "history": history}
            if len(history) < recipe.epochs:
                saved |= {"network": state, "moments": optimiser.state}
            _save(saved, path)
    fabric.barrier()


def _save(checkpoint: dict[str, Any], path: Path) -> None:
    with whole(path) as temporary, temporary.open("wb") as stream:
        try:
            torch.save(checkpoint, stream)
        except RuntimeError as error:  # torch hides a full disk behind its failure to close the file
            raise error.__context__ or error from None


def _is_intact(checkpoint: Path) -> bool:
    """A damaged checkpoint counts as none: training starts over, and ends the same."""
    try:
        with ZipFile(checkpoint) as archive:
            return archive.testzip() is None
    except (FileNotFoundError, BadZipFile):
        return False
