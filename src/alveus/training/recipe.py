"""How a network is trained."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt


@dataclass(frozen=True, kw_only=True)
class Recipe:
    epochs: PositiveInt = 20
    batch: PositiveInt = 8
    optimiser: Literal["adamw", "adam", "sgd"] = "adamw"
    learning_rate: PositiveFloat = 3e-4
    momentum: NonNegativeFloat = 0.9  # of sgd
    weight_decay: NonNegativeFloat = 0.01
    schedule: Literal["cosine", "step"] = "cosine"  # cosine warms up over the first tenth
    decay: PositiveFloat = 1.0  # step multiplies the rate by this ...
    decay_every: PositiveInt = 1  # ... after this many epochs
    keep: Literal["loss", "auc", "accuracy", "last"] = "loss"  # which epoch is best, on validation people
    patience: NonNegativeInt = 0  # stop after this many epochs without a better one; 0 never stops

    def rate(self, epoch: int, progress: float) -> float:
        """The learning rate in this epoch (from 0), at this share of the way through it."""
        if self.schedule == "step":
            return float(self.learning_rate * self.decay ** (epoch // self.decay_every))
        done = (epoch + progress) / self.epochs
        return float(self.learning_rate * min(10 * done, (1 + np.cos(np.pi * done)) / 2))

    def best_epoch(self, history: list[dict[str, float]]) -> int:
        """Its position in the history. Ties go to the lower validation loss."""

        def rank(position: int) -> tuple[float, ...]:
            scores = history[position]
            first = -position if self.keep == "last" else 0.0
            if self.keep in ("auc", "accuracy"):
                first = -scores[f"validation_{self.keep}"]
            return tuple(np.nan_to_num([first, scores["validation_loss"]], nan=np.inf))

        return min(range(len(history)), key=rank)
