"""The charts of a run's page. Their legends are in the page, so that no name is ever drawn."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from alveus.evaluation.calibration import reliability
from alveus.evaluation.decisions import first_visits, probability_columns
from alveus.reports.page import MUTED, chart, colour

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

History = Sequence[Mapping[str, float]]  # for each epoch: epoch, train_loss, validation_loss, validation_auc
FALSE_ALARMS = np.linspace(0, 1, 401)  # where a ROC curve is drawn, however many people made it


def roc_curve(predictions: pd.DataFrame, classes: Sequence[str]) -> np.ndarray:
    """Sensitivity at FALSE_ALARMS; with more than two classes, the mean of each against the rest."""
    first = first_visits(predictions)
    curves = []
    for name, column in list(zip(classes, probability_columns(classes), strict=True))[len(classes) == 2 :]:
        ours = first["label"] == name
        if ours.any():
            steps = pd.DataFrame({"false": ~ours, "true": ours}).groupby(-first[column].to_numpy()).sum()
            rates = steps.cumsum() / steps.sum()
            curves.append(np.interp(FALSE_ALARMS, np.r_[0, rates["false"]], np.r_[0, rates["true"]]))
    return np.mean(curves, axis=0)


def roc_chart(methods: Sequence[pd.DataFrame], classes: Sequence[str]) -> str:
    def draw(figure: Figure) -> None:
        axes = _unit_square(figure, "1 \N{MINUS SIGN} specificity", "Sensitivity")
        for index, predictions in enumerate(methods):
            curve = np.r_[0, roc_curve(predictions, classes)]
            axes.plot(np.r_[0, FALSE_ALARMS], curve, color=colour(index), linewidth=1.7, zorder=100 - index)

    return chart(draw, 4.3, 3.9)


def reliability_chart(methods: Sequence[pd.DataFrame], classes: Sequence[str]) -> str:
    def draw(figure: Figure) -> None:
        axes = _unit_square(figure, "Stated probability", "Observed share")
        for index, predictions in enumerate(methods):
            points = reliability(predictions, classes)
            style: dict[str, Any] = {
                "color": colour(index),
                "linewidth": 1.3,
                "markersize": 4.5,
                "zorder": 100 - index,
            }
            axes.plot(points["stated"], points["observed"], "o-", **style)

    return chart(draw, 4.3, 3.9)


def age_chart(people: pd.DataFrame, classes: Sequence[str]) -> str:
    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        known = people.dropna(subset="age")
        edges = np.histogram_bin_edges(known["age"], 14)
        for index, name in enumerate(classes):
            counts, _ = np.histogram(known["age"][known["label"] == name], edges)
            axes.stairs(counts, edges, color=colour(index), fill=True, alpha=0.16)
            axes.stairs(counts, edges, color=colour(index), linewidth=1.4)
        axes.set(xlabel="Age at first visit", ylabel="People")
        axes.locator_params(integer=True, nbins=6)

    return chart(draw, 4.3, 2.2)


def training_chart(histories: Sequence[History], measure: str, tint: str) -> str:
    """A line for each fold: `loss` or `auc` on the validation people, over the training loss."""

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        for history in histories:
            epochs = pd.DataFrame(history).reindex(columns=["epoch", "train_loss", f"validation_{measure}"])
            style: dict[str, Any] = {
                "linewidth": 1.1,
                "alpha": 0.75,
                "marker": "o" if len(epochs) < 4 else "",
                "markersize": 3,
            }
            if measure == "loss":
                axes.plot(epochs["epoch"], epochs["train_loss"], color=MUTED, linestyle="--", **style)
            axes.plot(epochs["epoch"], epochs[f"validation_{measure}"], color=tint, **style)
        axes.set(xlabel="Epoch", ylabel="Loss" if measure == "loss" else "Validation AUC")
        axes.locator_params(axis="x", integer=True, min_n_ticks=1, nbins=6)

    return chart(draw, 4.3, 2.4)


def _unit_square(figure: Figure, across: str, up: str) -> Axes:
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color=MUTED, linewidth=0.7, linestyle=":")
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel=across, ylabel=up)
    axes.grid(linewidth=0.5)
    return axes
