"""Shallow ReLU classifiers on fixed features, fitted by L-BFGS."""

import warnings
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveInt

from alveus.networks.irbwsa_vit import Shallow
from alveus.training.eagle_search import Examples

Shape = Literal["narrow", "medium", "wide", "two-layer", "three-layer"]
HIDDEN: dict[Shape, tuple[int, ...]] = {
    "narrow": (10,),
    "medium": (25,),
    "wide": (100,),
    "two-layer": (10, 10),
    "three-layer": (10, 10, 10),
}


@dataclass(frozen=True, kw_only=True)
class ShallowClassifier:
    shape: Shape = "wide"
    penalty: NonNegativeFloat = 0.1  # times half the squared weights, beside the mean cross-entropy
    iterations: PositiveInt = 100

    def build(self, kept: int, classes: int) -> Shallow:
        return Shallow(kept, HIDDEN[self.shape], classes)

    def fit(self, examples: Examples, chosen: np.ndarray, seed: int) -> Shallow:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.neural_network import MLPClassifier

        mean, spread = (values[chosen] for values in examples.standard())
        solver = MLPClassifier(
            HIDDEN[self.shape],
            solver="lbfgs",
            alpha=self.penalty * float(examples.weights.sum()),
            max_iter=self.iterations,
            random_state=seed,
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the budget is a setting
            solver.fit((examples.features[:, chosen] - mean) / spread, examples.labels, examples.weights)
        state = {"chosen": chosen, "mean": mean, "spread": spread}
        for layer, (weight, bias) in enumerate(zip(solver.coefs_, solver.intercepts_, strict=True)):
            if len(bias) == 1:  # two classes come as one logit
                weight, bias = np.hstack([-weight, weight]) / 2, np.hstack([-bias, bias]) / 2
            state |= {f"layers.{layer}.weight": weight.T, f"layers.{layer}.bias": bias}
        network = self.build(len(chosen), len(solver.classes_))
        network.load_state_dict({name: torch.tensor(array) for name, array in state.items()})
        return network
