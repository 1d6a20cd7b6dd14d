"""The lesson of telling classes apart, from whole scans or from single slices."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from alveus.evaluation.folds import row_weights
from alveus.evaluation.metrics import auc

EXAMPLE = np.dtype([("row", int), ("slice", int), ("weight", np.float32)])
VALIDATION_BATCH = 8


@dataclass(frozen=True, eq=False)
class Labelled:
    rows: pd.DataFrame
    labels: np.ndarray  # each row's class, from 0
    read: Callable[[int], tuple[np.ndarray, ...]]  # a row's inputs to the network

    def whole_scans(self) -> np.ndarray:
        examples = np.zeros(len(self.rows), EXAMPLE)
        examples["row"], examples["slice"], examples["weight"] = range(len(examples)), -1, self._weights
        return examples

    def slices(self, count: int, random: np.random.Generator | None) -> np.ndarray:
        """Up to `count` slices of each visit, evenly spread, from a random start if there is a generator."""
        drawn = []
        for rows in self.rows.groupby("visit").indices.values():
            rows = rows[np.argsort(self.rows["slice"].to_numpy()[rows], kind="stable")]
            available = len(rows) * self._depth
            taken = min(count, available)
            start = random.random() if random else 0.5
            for position in ((np.arange(taken) + start) * available / taken).astype(int):
                row, within = divmod(position, self._depth)
                drawn.append((rows[row], within, self._weights[rows].sum() / taken))
        examples = np.array(drawn, EXAMPLE)
        examples["weight"] /= examples["weight"].mean()
        return examples

    def inputs(self, examples: np.ndarray, device: torch.device) -> list[Tensor]:
        """A batch for each of the network's inputs. A slice keeps the last axis, with length 1."""
        each = [
            [array if at < 0 else array[..., at : at + 1] for array in self.read(row)]
            for row, at in zip(examples["row"], examples["slice"], strict=True)
        ]
        return [torch.from_numpy(np.stack(arrays)).to(device).float() for arrays in zip(*each, strict=True)]

    @cached_property
    def _weights(self) -> np.ndarray:
        return np.asarray(row_weights(self.rows))

    @cached_property
    def _depth(self) -> int:
        return int(self.read(0)[0].shape[-1])


@dataclass(frozen=True, eq=False)
class Classification:
    """Cross-entropy in which each person weighs the same within a class, and so does each class."""

    train: Labelled
    validation: Labelled
    slices: int | None = None  # learn from this many single slices of each visit in an epoch, not whole scans
    augment: Callable[[list[Tensor]], list[Tensor]] | None = None

    def draw(self, random: np.random.Generator) -> np.ndarray:
        examples = self.train.slices(self.slices, random) if self.slices else self.train.whole_scans()
        return random.permutation(examples)

    def loss(self, network: nn.Module, examples: np.ndarray, device: torch.device) -> Tensor:
        inputs = self.train.inputs(examples, device)
        logits = network(*(self.augment(inputs) if self.augment else inputs))
        labels = torch.tensor(self.train.labels[examples["row"]], device=device)
        weights = torch.tensor(examples["weight"].tolist(), device=device)
        return (cross_entropy(logits.float(), labels, reduction="none") * weights).mean()

    def validate(self, network: nn.Module, device: torch.device) -> dict[str, float]:
        held = self.validation
        examples = held.slices(self.slices, None) if self.slices else held.whole_scans()
        parts = np.array_split(examples, -(-len(examples) // VALIDATION_BATCH))
        logits = torch.cat([network(*held.inputs(part, device)).float().cpu() for part in parts])
        visits = held.rows["visit"].to_numpy()[examples["row"]]
        pooled = torch.tensor(pd.DataFrame(logits.numpy()).groupby(visits).transform("mean").to_numpy())
        labels, weights = held.labels[examples["row"]], examples["weight"]
        losses = cross_entropy(pooled, torch.tensor(labels), reduction="none").numpy()
        once = np.unique(visits, return_index=True)[1]
        return {
            "validation_loss": float(np.average(losses, weights=weights)),
            "validation_accuracy": float(np.average(pooled.argmax(1).numpy() == labels, weights=weights)),
            "validation_auc": float(auc(labels[once], pooled[once].double().softmax(1).numpy())),
        }


class Balanced(Classification):
    """Rarer classes are drawn again, to be augmented differently, until each has as many as the commonest."""

    def draw(self, random: np.random.Generator) -> np.ndarray:
        examples = super().draw(random)
        labels = self.train.labels[examples["row"]]
        classes = [
            np.resize(examples[labels == label], np.bincount(labels).max()) for label in np.unique(labels)
        ]
        for drawn in classes:
            drawn["weight"] /= drawn["weight"].mean()
        return random.permutation(np.concatenate(classes))
