"""`resizer-swin`: colouriser, learned resizer and Swin Transformer on central slices (Huang et al., 2023)."""

import warnings
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from torch import nn

from alveus.methods.colouriser_file import read_colouriser
from alveus.methods.experiments import Experiment, Paper, Protocol
from alveus.methods.linear import centre_and_scale
from alveus.methods.method import EVERYTHING, Fit, Method, Task, Variant
from alveus.methods.pretrained import NONE, require_weights, timm_network
from alveus.methods.slice_sample import EVERY_SLICE, SliceSample
from alveus.networks.colouriser import Colouriser
from alveus.networks.resizer_swin import ResizerSwin
from alveus.networks.slicewise import Slicewise
from alveus.runtime.errors import AlveusError
from alveus.training.classification import Classification
from alveus.training.logistic import fit_logistic
from alveus.training.loop import Sitting, channels_last, train_network
from alveus.training.recipe import Recipe
from alveus.views.frozen import Frozen
from alveus.views.scans import Scans, View
from alveus.views.slices import Plane, Side, Slices

SWIN = "swin_tiny_patch4_window7_224"
HEAD_WIDTH = 32
DEFAULT_RECIPE = Recipe(epochs=1, batch=16, learning_rate=2e-5)


@dataclass(frozen=True, kw_only=True)
class ResizerSwinMethod(Method):
    takes: ClassVar = EVERYTHING
    by_slice: ClassVar = True
    explainer: ClassVar = "lime"  # its gradients find a lesion even with shuffled weights

    plane: Plane = "axial"
    stripped: bool = False  # take the skull off a volume
    count: PositiveInt = 10  # central slices of a volume ...
    step: PositiveFloat = 3.0  # ... this many mm apart
    pixels: tuple[Side, Side] = (128, 112)  # of a slice, as the colouriser and the resizer get it
    colouriser: str = NONE  # a file of its weights
    colouriser_width: PositiveInt = 64
    resizer: bool = True  # or else bilinear
    size: Annotated[Side, Field(multiple_of=4)] = 112  # of the square that Swin gets
    pretrained: str = f"{SWIN}.ms_in1k"
    width: Annotated[int, Field(gt=0, multiple_of=HEAD_WIDTH)] = 96
    depths: Annotated[tuple[PositiveInt, ...], Field(min_length=1, max_length=4)] = (2, 2, 6, 2)
    frozen_stages: NonNegativeInt = 3  # of Swin; the resizer still learns through them
    probe: NonNegativeInt = 8  # slices of each visit from which the head is fitted first; 0 does not
    slices: NonNegativeInt = 2  # of each visit in an epoch; 0 takes all
    recipe: Recipe = field(default=DEFAULT_RECIPE)

    def views(self, task: Task) -> tuple[View, ...]:
        content = "brain" if self.stripped else "head"
        return (
            Slices(size=self.pixels, plane=self.plane, count=self.count, step=self.step, content=content),
        )

    def check(self, task: Task) -> list[str]:
        if task.modality == "image" and (self.plane != "axial" or self.stripped):
            raise AlveusError(
                "A plane and skull stripping need volumes, but this cohort has 2D images. Use resizer-swin."
            )
        if self._colouriser():
            colours = f"Slices are coloured by {Path(self.colouriser).name}."
        else:
            colours = (
                "No colouriser was given (--set colouriser=FILE), so this is the paper's variant without one."
            )
        return [*require_weights(self.pretrained), colours]

    def build(self, task: Task) -> Slicewise:
        colouriser = None if self.colouriser == NONE else Colouriser(self.colouriser_width)
        return Slicewise(self._network(task, NONE, colouriser))

    def start(self, task: Task) -> ResizerSwin:
        """What training changes: all but the colouriser, whose outputs come from the cache."""
        network = self._network(task, self.pretrained, None)
        return network if self.pretrained == NONE else self.freeze(network)  # random weights are not kept

    def freeze(self, network: ResizerSwin) -> ResizerSwin:
        swin: Any = network.swin
        if self.frozen_stages:
            nn.Sequential(swin.patch_embed, *swin.layers[: self.frozen_stages]).requires_grad_(False)
        return network

    def lesson(self, task: Task, train: Scans, validation: Scans, views: tuple[View, ...]) -> Classification:
        return Classification(
            task.labelled(train, views), task.labelled(validation, views), self.slices or EVERY_SLICE
        )

    def training_views(self, task: Task, colouriser: Colouriser | None) -> tuple[View, ...]:
        (gray,) = self.views(task)
        return (gray, Frozen(source=gray, layers=channels_last(colouriser))) if colouriser else (gray,)

    def fit(self, task: Task, train: Scans, validation: Scans, sitting: Sitting) -> Fit:
        network, colouriser = self.start(task), self._colouriser()
        views = self.training_views(task, colouriser)
        if self.probe and train.rows.groupby("label")["subject"].nunique().min() > 1:
            headless = channels_last(ResizerSwin(network.swin, nn.Identity(), self.size, False, colouriser))
            sample = SliceSample(task, train, Frozen(source=views[0], layers=headless), self.probe)
            network.head.load_state_dict(fitted_head(sample, sitting.seed[0]))
        stacks = Slicewise(network)
        history = train_network(stacks, self.lesson(task, train, validation, views), self.recipe, sitting)
        held = SliceSample(task, validation, views[0], max(self.probe, self.slices or EVERY_SLICE))
        held_out = held.by_row(held.outputs(stacks, views))
        network.colouriser = colouriser and colouriser.cpu()
        return Fit(stacks, history, held_out)

    def _colouriser(self) -> Colouriser | None:
        return None if self.colouriser == NONE else read_colouriser(self.colouriser, self.colouriser_width)

    def _network(self, task: Task, pretrained: str, colouriser: Colouriser | None) -> ResizerSwin:
        heads = [self.width // HEAD_WIDTH * 2**stage for stage in range(len(self.depths))]
        shape = {"img_size": self.size, "embed_dim": self.width, "depths": self.depths, "num_heads": heads}
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # timm's, on smaller windows
            swin: Any = timm_network(SWIN, pretrained, num_classes=0, drop_path_rate=0.0, **shape)
        head = nn.Linear(swin.num_features, len(task.classes))
        return ResizerSwin(swin, head, self.size, self.resizer, colouriser)


def fitted_head(sample: SliceSample, seed: int) -> dict[str, torch.Tensor]:
    """Ridge logistic regression on the slices' frozen features, as the state of a linear layer."""
    rows, features = sample.scans.rows.iloc[sample.examples["row"]], sample.outputs(nn.Flatten())
    mean, scale = centre_and_scale(features[:, None], each=True)
    repeats = np.sqrt(len(rows) / rows["subject"].nunique())  # more slices of a person are not more evidence
    fitted = fit_logistic(features / np.float32(repeats), sample.labels, rows, seed)
    weight = fitted.weight / (scale * repeats)
    return {"weight": torch.tensor(weight), "bias": torch.tensor(fitted.bias - weight @ mean[0])}


DEFAULT = ResizerSwinMethod()
PUBLISHED = ResizerSwinMethod(
    count=30,
    step=1.0,
    pixels=(217, 181),
    size=224,
    frozen_stages=0,
    probe=0,
    slices=0,
    recipe=Recipe(epochs=50, batch=16, optimiser="adam", learning_rate=5e-5, weight_decay=0, schedule="step"),
)


def _variant(summary: str, **changes: Any) -> Variant:
    return Variant(summary, replace(DEFAULT, **changes), replace(PUBLISHED, **changes))


METHODS = {
    "resizer-swin": _variant("Colouriser, learned resizer and Swin-T on central axial slices, skull kept"),
    "resizer-swin-sagittal": _variant("resizer-swin on sagittal slices", plane="sagittal"),
    "resizer-swin-coronal": _variant("resizer-swin on coronal slices", plane="coronal"),
    "resizer-swin-stripped": _variant("resizer-swin without the skull", stripped=True),
    "swin": _variant("Swin-T after plain bilinear resizing", resizer=False),
}

GRAY: dict[str, Any] = {"colouriser": NONE}
BILINEAR: dict[str, Any] = {"resizer": False}
PAPER = Paper(
    title="Resizer Swin Transformer based Classification using sMRI for Alzheimer's Disease",
    citation="Huang et al., Applied Sciences 13(16) 9310, 2023",
    data="T1 scans of people with AD and controls, from ADNI and from AIBL.",
    classes="CN,AD",
    protocol=Protocol(
        unit="scan",
        test=0.2,
        validation=0.125,
        note="70:10:20, from a survey's table. Its unit is unknown, and is read here as the scan.",
    ),
    experiments=(
        Experiment(
            "resizer-swin",
            "main",
            "resizer-swin",
            reported={"accuracy": 99.59, "sensitivity": 99.59, "specificity": 99.58, "precision": 99.83},
            note="On ADNI, from the abstract. Trained and tested on AIBL, its accuracy is 94.01.",
        ),
        Experiment("swin", "components", "swin", GRAY | BILINEAR),
        Experiment(
            "no-colouriser", "components", "resizer-swin", GRAY, note="The paper finds it clearly worse."
        ),
        Experiment("no-resizer", "components", "swin", BILINEAR),
        Experiment(
            "stripped",
            "stripping",
            "resizer-swin-stripped",
            {"stripped": True},
            note="The paper finds it slightly better.",
        ),
        Experiment(
            "sagittal",
            "planes",
            "resizer-swin-sagittal",
            {"plane": "sagittal"},
            note="The paper finds it as good as axial.",
        ),
        Experiment(
            "coronal",
            "planes",
            "resizer-swin-coronal",
            {"plane": "coronal"},
            note="The paper finds it the worst.",
        ),
        *(
            Experiment(
                f"batch-{batch}-rate-{rate}", "grid", "resizer-swin", {"batch": batch, "learning_rate": rate}
            )
            for batch, rate in product((8, 16, 32), ("1e-5", "5e-5", "1e-4"))
        ),
        Experiment(
            "other-cohort",
            "cohorts",
            "resizer-swin",
            note="Trained on ADNI, its accuracy on AIBL is under 85.",
            other_cohort=True,
        ),
    ),
    notes=(
        "The paper's rates fit scoring by slice, and it does not say that people were kept apart.",
        "Without --set colouriser=FILE no row has a colouriser, so no-colouriser repeats the main row.",
        "The grid's values are chosen here, around the paper's batch of 16 and rate of 5e-5.",
    ),
)
