"""The options of training, and the sorting of a verb's keyword arguments into the groups that read them."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from alveus.runtime.errors import AlveusError


@dataclass(frozen=True)
class TrainOptions:
    classes: str | None = None  # from Python, also a list
    """Which classes, the control class first: CN,AD or CN,impaired=MCI+AD. By default all, by severity."""
    folds: int = 5
    """How many folds of cross-validation."""
    epochs: int | None = None
    """How long networks train, in place of their recipe's figure."""
    seed: int = 0
    """Decides the folds and every other random draw."""
    recipe: str = "default"
    """default, or paper for the published settings."""
    set: list[str] | None = None  # from Python, also a dict
    """KEY=VALUE changes a setting that `alveus methods` lists; METHOD:KEY=VALUE changes it for one method."""
    repeats: int = 1
    """Repeat the cross-validation on other folds, for steadier scores."""
    shuffles: int = 0
    """Also train this many times on labels shuffled between people, as a control."""
    by_site: bool = False
    """Make each site a fold."""
    independent: bool = False
    """State that 2D images without IDs, which cannot be linked, each show a different person."""
    pairs: bool | None = None
    """Learn from each scan together with its PET. By default, where most scans have one."""
    reference: str | None = None
    """The region that scales a PET to SUVR: pons, cerebellum or brain."""
    overwrite: bool = False
    """Replace a different run that is already in the output folder."""

    def __post_init__(self) -> None:
        for name, least in {"folds": 2, "epochs": 1, "seed": 0, "repeats": 1, "shuffles": 0}.items():
            if (value := getattr(self, name)) is not None and value < least:
                raise AlveusError(f"--{name} is {value}. Give {least} or more.")

    def changes(self) -> dict[str, Any]:
        if isinstance(self.set, Mapping):
            return dict(self.set)
        entries = [self.set] if isinstance(self.set, str) else self.set or []
        if bad := [entry for entry in entries if "=" not in entry]:
            raise AlveusError(f"--set {bad[0]} has no value. Write it as KEY=VALUE.")
        return dict(entry.split("=", 1) for entry in entries)


@dataclass(frozen=True)
class ReproduceOptions(TrainOptions):
    folds: int | None = None  # type: ignore[assignment]
    """How many folds, in place of the paper's protocol."""
    recipe: str = "paper"
    """paper for the published settings, or default for the quicker ones that `train` uses."""
    split: str = "both"
    """Run under the paper's split, split by person, or both: paper, person or both."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.split not in ("paper", "person", "both"):
            raise AlveusError(f"--split is {self.split!r}. Give paper, person or both.")
        if self.shuffles:
            raise AlveusError("No paper shuffles its labels. Use --shuffles with `alveus train`.")


def split_options(options: Mapping[str, Any], *groups: type) -> list[Any]:
    """One instance of each dataclass, from the options that are its fields."""
    names = [{field.name for field in fields(group)} for group in groups]
    if unknown := sorted(set(options).difference(*names)):
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
    return [
        group(**{name: options[name] for name in known & set(options)})
        for group, known in zip(groups, names, strict=True)
    ]
