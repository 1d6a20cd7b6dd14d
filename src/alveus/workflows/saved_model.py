"""The model folder: safetensors and JSON, with averages over people and no one person's data."""

import shutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from safetensors.numpy import load_file, save

from alveus.anatomy.prepare import PREPARATION_VERSIONS
from alveus.cohort.classes import Classes
from alveus.methods.classifier import Classifier
from alveus.methods.familiarity import Familiarity, coarse_views
from alveus.methods.method import Method, Task
from alveus.methods.registry import find_method, is_custom
from alveus.methods.settings import from_tree
from alveus.runtime.cache import content_digest, digest
from alveus.runtime.errors import AlveusError, DamagedError
from alveus.runtime.files import PARTIAL, read_json, to_json, whole, write_json
from alveus.views.scans import VIEW_VERSION, Scans, View
from alveus.workflows.outputs import CARD

FORMAT = 1


@dataclass(frozen=True)
class Card:
    """What a model says of itself."""

    method: str
    settings: dict[str, Any]
    task: Task
    classes: Classes
    shapes: list[tuple[int, ...]]  # of its views
    reference: str  # the region that scaled its PET
    mni_grids: list[str]  # those of its training scans that came already in MNI space
    rows_per_visit: float  # the median, in training
    synthetic: bool  # trained on made-up scans
    score: dict[str, Any]  # cross-validated, as in metrics.json


@dataclass(frozen=True)
class Model:
    folder: Path
    card: Card
    method: Method

    def __reduce__(self) -> tuple[type, tuple[Path, Card, Method]]:
        """A worker gets it without the loaded weights, and reads them itself."""
        return Model, (self.folder, self.card, self.method)

    @property
    def task(self) -> Task:
        return self.card.task

    @property
    def views(self) -> tuple[View, ...]:
        return self.method.views(self.task)

    @property
    def needs_pet(self) -> bool:
        return any(view.pet for view in self.views)

    @property
    def coarse_views(self) -> tuple[View, ...]:
        return coarse_views(self.task, self.needs_pet)

    @cached_property
    def classifiers(self) -> list[Classifier]:
        """One per fold. They predict by averaging."""
        files = sorted(self.folder.glob("fold-*.safetensors"))
        return [Classifier.load(file, self.method, self.task) for file in files]

    @cached_property
    def familiarity(self) -> Familiarity:
        return Familiarity(**load_file(self.folder / "familiarity.safetensors"))


def save_model(model: Model, weights: Sequence[Path], scans: Scans) -> None:
    """The card comes last, and vouches for every other file that is in the folder by then."""
    for number, source in enumerate(weights, 1):
        with whole(model.folder / f"fold-{number:02}.safetensors") as partial:
            shutil.copyfile(source, partial)
    with whole(model.folder / "familiarity.safetensors") as partial:
        partial.write_bytes(save(asdict(Familiarity.of(scans, model.coarse_views))))
    files = [file for file in sorted(model.folder.iterdir()) if not file.name.startswith((PARTIAL, CARD))]
    stored = {
        "format": FORMAT,
        "alveus": version("alveus"),
        "preparation": _preparation(model.task),
        **TypeAdapter(dict).validate_json(to_json(model.card)),
        "files": {file.name: content_digest([file]) for file in files},
    }
    write_json(model.folder / CARD, stored | {"checksum": digest(stored)})


def load_model(folder: Path, named: str | None = None) -> Model:
    """`named` is the method that the user asked for. Only then is a model's own Python module imported."""
    stored = read_versioned(folder / CARD, FORMAT)
    if stored.pop("checksum", None) != digest(stored):
        raise _damaged(folder / CARD)
    for name, expected in stored["files"].items():
        if not (folder / name).is_file() or content_digest([folder / name]) != expected:
            raise _damaged(folder / name)
    card = TypeAdapter(Card).validate_python(stored)
    if stored["preparation"] != _preparation(card.task):
        raise AlveusError(
            f"{folder} was trained on scans as alveus {stored['alveus']} prepared them, which this version "
            "does differently. Predict with that version, or train again."
        )
    if named not in (None, card.method):
        raise AlveusError(f"{folder} holds a {card.method} model, not {named}. Leave out --method.")
    if is_custom(card.method) and not named:
        raise AlveusError(
            f"{folder} needs code that is not part of alveus. If you trust it, give --method {card.method}."
        )
    return Model(folder, card, from_tree(type(find_method(card.method)), card.settings))


def read_versioned(path: Path, newest: int) -> dict[str, Any]:
    try:
        stored = read_json(path)
        too_new = stored["format"] > newest
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        raise _damaged(path) from error
    if too_new:
        raise AlveusError(
            f"{path} has format {stored['format']}, which is newer than this alveus reads ({newest}). "
            "Upgrade alveus."
        )
    return dict(stored)


def _preparation(task: Task) -> dict[str, int]:
    versions = {"views": VIEW_VERSION}
    if task.modality != "image":
        versions["anatomy"] = PREPARATION_VERSIONS[task.modality]
    if task.paired:
        versions["pet"] = PREPARATION_VERSIONS["FDG"]
    return versions


def _damaged(path: Path) -> DamagedError:
    return DamagedError(
        f"{path} is missing, damaged or edited. Restore it from a copy, or train again with --overwrite."
    )
