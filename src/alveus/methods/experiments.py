"""A paper's experiments as data. Each method's file holds a `PAPER`, which `reproduce` runs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """How a paper splits its data: into folds, or once."""

    unit: Literal["scan", "person"]  # a 2D image counts as a scan
    folds: int = 0
    test: float = 0.0  # without folds, the share that is tested
    validation: float  # the share of what is not tested that is held out of training
    note: str = ""  # what the paper says of its split, and how that is read here

    @property
    def shape(self) -> str:
        return f"{self.folds} folds" if self.folds else f"one test set of {self.test:.0%}"


@dataclass(frozen=True)
class Experiment:
    """One row of a paper's tables."""

    name: str  # short and unique within the paper: what --rows takes
    group: str  # the heading that it stands under, which --rows takes too
    method: str  # a name in the registry
    changes: Mapping[str, Any] = field(default_factory=dict)  # to its settings, as --set takes them
    reported: Mapping[str, float] = field(default_factory=dict)  # in percent, under metrics.json's names
    classes: str = ""  # as --classes takes them, if this is not the paper's main task
    note: str = ""  # where its figures come from, or what the paper says in place of any
    needs_pairs: bool = False  # of T1 and PET
    other_cohort: bool = False  # tested on the cohort that --test names, in the main task
    # Another row, with the same task. Whatever the two keep under `sitting.part(name)` is made only once,
    # so this row's changes must not bear on that.
    shares_parts_with: str = ""


@dataclass(frozen=True)
class Timing:
    """The time that a paper gives for one prediction, before and after `Method.for_prediction`."""

    method: str  # which is also the name of its row
    before_ms: float
    after_ms: float


@dataclass(frozen=True, kw_only=True)
class Paper:
    title: str
    citation: str
    data: str  # what its figures were measured on, in a sentence
    classes: str  # its main task. A cohort without these labels, or --classes, puts its own in their place.
    protocol: Protocol
    experiments: tuple[Experiment, ...]
    timings: tuple[Timing, ...] = ()
    notes: tuple[str, ...] = ()  # what a reader of its figures should know

    def sharing_with(self, row: Experiment) -> list[str]:
        """The rows that have the same parts as this one, which is among them."""
        owner = row.shares_parts_with or row.name
        return [other.name for other in self.experiments if owner in (other.name, other.shares_parts_with)]
