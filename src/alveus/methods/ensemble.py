"""`ensemble`: several methods, each fitted once in a fold, and weighted on held-out training people."""

from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar

import numpy as np
import torch
from torch import nn

from alveus.evaluation.calibration import fit_temperature
from alveus.evaluation.folds import row_weights
from alveus.methods.classifier import fitted_logits, held_out_logits, pooled
from alveus.methods.method import EVERYTHING, Fit, Method, Task, Variant
from alveus.methods.registry import find_method, is_custom
from alveus.methods.settings import from_tree
from alveus.networks.mixture import Mixture
from alveus.runtime.errors import AlveusError
from alveus.training.loop import Sitting
from alveus.views.scans import Scans, View

PRIOR_PEOPLE = 2.0  # for each member: how strongly the shares are drawn towards being equal


@dataclass(frozen=True, kw_only=True)
class Ensemble(Method):
    takes: ClassVar = EVERYTHING

    members: tuple[str, ...] = ("linear", "linear-fine", "linear-smooth", "regions", "histogram")
    of: dict[str, dict[str, Any]] = field(
        default_factory=dict
    )  # each member's settings, saved with the model

    def __post_init__(self) -> None:
        if any(name.startswith("ensemble") or is_custom(name) for name in self.members):
            raise AlveusError("An ensemble's members are built-in methods, and no ensembles themselves.")
        settings = {name: self.of.get(name) or asdict(find_method(name)) for name in self.members}
        object.__setattr__(self, "of", settings)

    def methods(self, task: Task) -> dict[str, Method]:
        """The members that can take this kind of scan."""
        every = {name: self._member(name) for name in self.members}
        return {name: method for name, method in every.items() if task.modality in method.takes}

    def check(self, task: Task) -> list[str]:
        if not (methods := self.methods(task)):
            raise AlveusError(f"None of {', '.join(self.members)} takes this cohort. Set other members.")
        notes = [note for method in methods.values() for note in method.check(task)]
        return [f"Its members are {', '.join(methods)}.", *notes]

    def views(self, task: Task) -> tuple[View, ...]:
        return tuple(
            dict.fromkeys(view for method in self.methods(task).values() for view in method.views(task))
        )

    def build(self, task: Task) -> nn.Module:
        networks = {name: method.build(task) for name, method in self.methods(task).items()}
        return self._mixture(task, networks, np.ones(len(networks)))

    def fit(self, task: Task, train: Scans, validation: Scans, sitting: Sitting) -> Fit:
        methods, fits = self.methods(task), {}
        for name, method in methods.items():
            (part := sitting.part(name)).reseed()
            fits[name] = method.fit(task, train, validation, part)
        held_out = [held_out_logits(methods[name], task, fit, validation) for name, fit in fits.items()]
        count = min(map(len, held_out))  # the validation rows, or all rows if every member has them
        judged = train.joined(validation).where(np.arange(-count, 0))
        rows = judged.rows
        logits = np.stack([pooled(each[-count:], rows) for each in held_out], axis=-1)
        weights = fit_weights(logits, task.labels(judged), row_weights(rows), rows["subject"].nunique())

        def shortcut(scans: Scans) -> np.ndarray:
            each = [fitted_logits(methods[name], task, fit, scans) for name, fit in fits.items()]
            return np.asarray(np.stack(each, axis=-1) @ weights)

        network = self._mixture(task, {name: fit.network for name, fit in fits.items()}, weights)
        return Fit(network, held_out=logits @ weights, shortcut=shortcut)

    def for_prediction(self, network: nn.Module) -> nn.Module:
        assert isinstance(network, Mixture)
        for name, member in list(network.members.items()):
            network.members[name] = self._member(name).for_prediction(member)
        return network

    def _member(self, name: str) -> Method:
        return from_tree(type(find_method(name)), self.of[name])

    def _mixture(self, task: Task, networks: dict[str, nn.Module], weights: np.ndarray) -> Mixture:
        views = self.views(task)
        routes = [[views.index(view) for view in self._member(name).views(task)] for name in networks]
        return Mixture(networks, routes, torch.tensor(weights, dtype=torch.float32))


def fit_weights(logits: np.ndarray, labels: np.ndarray, weights: np.ndarray, people: int) -> np.ndarray:
    """For (rows, classes, members) logits: each member is calibrated, then given its share of the sum."""
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    members = logits.shape[-1]
    scales = np.array([1 / fit_temperature(logits[..., m], labels, weights, people) for m in range(members)])

    def loss(preferences: np.ndarray) -> float:
        log_shares = log_softmax(preferences)
        chances = log_softmax(logits @ (scales * np.exp(log_shares)), axis=1)[np.arange(len(labels)), labels]
        return float(-people * np.average(chances, weights=weights) - PRIOR_PEOPLE * log_shares.sum())

    return np.asarray(scales * np.exp(log_softmax(minimize(loss, np.zeros(members)).x)))


METHODS = {"ensemble": Variant("Several methods, weighted on held-out training people", Ensemble())}
