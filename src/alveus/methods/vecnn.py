"""VECNN (Zhao et al., 2024), the 3D ResNet-50 that it began as, and the paper's experiments."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveInt

from alveus.methods.experiments import Experiment, Paper, Protocol
from alveus.methods.method import Variant
from alveus.methods.volume_network import VolumeMethod
from alveus.networks.vecnn import VECNN, Activation, Block, Stem
from alveus.training.recipe import Recipe
from alveus.training.volume_augmentation import INTENSITY, SPATIAL
from alveus.views.brains import BrainCube

SWITCHES = (
    "stem",
    "depths",
    "block",
    "convolutions",
    "kernel",
    "dilation",
    "depthwise",
    "activation",
    "width",
)


@dataclass(frozen=True, kw_only=True)
class VECNNMethod(VolumeMethod):
    content: Literal["brain", "warped", "map"] = "brain"  # the stripped scan, or its gray matter or SUVR
    size: Annotated[int, Field(ge=8, le=256)] = 112  # voxels along each axis
    enhance: bool = True  # a median filter, rescaling and histogram equalisation
    stem: Stem = "patch"
    depths: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt] = (3, 3, 9, 3)
    block: Block = "vecnn"
    convolutions: PositiveInt = 3
    kernel: Annotated[Literal[3, 5, 7], BeforeValidator(int)] = 3
    dilation: PositiveInt = 1
    depthwise: bool = True
    activation: Activation = "gelu"
    width: Annotated[int, Field(ge=2)] = 64

    def plain_view(self) -> BrainCube:
        return BrainCube(content=self.content, size=self.size, enhance=self.enhance)

    def network(self, classes: int) -> VECNN:
        return VECNN(classes, **{name: getattr(self, name) for name in SWITCHES})


PUBLISHED = VECNNMethod(
    standardise=False,
    smoothing=0,
    start_shallow=False,
    weights="classes",
    augment=SPATIAL + INTENSITY,
    recipe=Recipe(epochs=150, batch=16, learning_rate=5e-5, weight_decay=0.01, schedule="step", decay=0.98),
)
DEFAULT = VECNNMethod(content="map", size=40, enhance=False, recipe=Recipe(epochs=8, learning_rate=3e-4))
RESNET_DEPTHS = (3, 4, 6, 3)
RESNET: dict[str, Any] = {
    "stem": "pooling",
    "depths": RESNET_DEPTHS,
    "block": "resnet",
    "convolutions": 1,
    "depthwise": False,
    "activation": "relu",
}
METHODS = {
    "vecnn": Variant("VECNN: a 3D ResNet-50 with a patch stem and depthwise blocks", DEFAULT, PUBLISHED),
    "resnet50-3d": Variant("3D ResNet-50", replace(DEFAULT, **RESNET), replace(PUBLISHED, **RESNET)),
}

_NO_FIGURE = "The paper describes this choice, and gives no figure."
_POINTS = "points worse in the paper, presumably of its mean one-against-the-rest accuracy."
PAPER = Paper(
    title="VECNN, for the diagnosis of Alzheimer's disease from 3D MRI",
    citation="Zhao et al., Frontiers in Neurology, 2024",
    data="2,284 ADNI 1.5 T scans of 818 people",
    classes="CN,MCI,AD",
    protocol=Protocol(
        unit="person", folds=10, validation=1 / 9, note="It splits 8:1:1 by person, and scores every scan."
    ),
    experiments=(
        Experiment(
            "vecnn",
            "comparison",
            "vecnn",
            reported={"accuracy": 88.21, "sensitivity": 86.84, "specificity": 93.27, "precision": 89.95},
            note="Worked out from the paper's figures for each class. Its headline, 92.14, is the mean of "
            "three one-against-the-rest accuracies.",
        ),
        Experiment("resnet50-3d", "comparison", "resnet50-3d", note="The paper's starting point."),
        Experiment(
            "resnet-depths",
            "ablation",
            "vecnn",
            {"depths": RESNET_DEPTHS},
            note="Slightly worse in the paper.",
        ),
        Experiment("pooling-stem", "ablation", "vecnn", {"stem": "pooling"}, note=f"0.29 {_POINTS}"),
        Experiment("dilated", "ablation", "vecnn", {"dilation": 2}, note=f"1.16 {_POINTS}"),
        Experiment("large-kernel", "ablation", "vecnn", {"kernel": 7, "convolutions": 1}, note=_NO_FIGURE),
        Experiment(
            "dense",
            "ablation",
            "vecnn",
            {"depthwise": False, "convolutions": 1},
            note=f"{_NO_FIGURE} This row changes two things at once: one dense convolution replaces "
            "three depthwise ones.",
        ),
        Experiment("relu", "ablation", "vecnn", {"activation": "relu"}, note=_NO_FIGURE),
        Experiment("cn-ad", "tasks", "vecnn", classes="CN,AD"),
        Experiment("cn-mci", "tasks", "vecnn", classes="CN,MCI"),
        Experiment("mci-ad", "tasks", "vecnn", classes="MCI,AD"),
    ),
    notes=(
        "The paper's means of sensitivity, specificity and precision carry each other's labels. They are put "
        "right here.",
        "Its figures fit one test set of 229 scans exactly, so they are not a mean over ten folds.",
        "Its figures for the two-class tasks are in a table that is not transcribed here.",
    ),
)
