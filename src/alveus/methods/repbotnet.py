"""RepBoTNet-CESA (Zhang, Hu, Xiao and Huang, 2024), its baselines, and the paper's experiments."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field, PositiveInt

from alveus.methods.experiments import Experiment, Paper, Protocol, Timing
from alveus.methods.method import Variant
from alveus.methods.volume_network import VolumeMethod
from alveus.networks.repbotnet import Attention, RepBoTNet
from alveus.training.recipe import Recipe
from alveus.views.brains import PaddedMap


@dataclass(frozen=True, kw_only=True)
class RepBoTNetMethod(VolumeMethod):
    coronal: ClassVar = True

    spacing: Annotated[float, Field(ge=1, le=16)] = 1.5  # mm
    layers: Annotated[Literal[50, 101, 152], BeforeValidator(int)] = 50
    rep: bool = True  # Rep3x3 in place of each 3x3 convolution
    attention: Attention = "cesa"  # in the last stage
    last_stride: Annotated[int, Field(ge=1, le=2)] = 1
    width: PositiveInt = 64  # of the stem and the first stage

    def plain_view(self) -> PaddedMap:
        return PaddedMap(spacing=self.spacing, centred="flip" in self.augment)

    def network(self, classes: int) -> RepBoTNet:
        size, slices, _ = self.view().grid().shape
        options = {
            name: getattr(self, name) for name in ("layers", "rep", "attention", "last_stride", "width")
        }
        return RepBoTNet(classes, slices, size, **options)


PUBLISHED = RepBoTNetMethod(
    minimum_quality=70,
    standardise=False,
    smoothing=0,
    start_shallow=False,
    weights="scans",
    augment=("none",),
    recipe=Recipe(
        epochs=40,
        batch=4,
        optimiser="sgd",
        learning_rate=1e-4,
        momentum=0.9,
        weight_decay=1e-4,
        schedule="step",
        decay=0.1,
        decay_every=10,
        keep="accuracy",
    ),
)
DEFAULT = RepBoTNetMethod(spacing=4, recipe=Recipe(epochs=8, batch=8, learning_rate=3e-4))


def _variant(summary: str, **changes: Any) -> Variant:
    return Variant(summary, replace(DEFAULT, **changes), replace(PUBLISHED, **changes))


_RESNET = {"rep": False, "last_stride": 2}
METHODS = {
    "repbotnet-cesa": _variant("RepBoTNet-CESA: Rep3x3 stages, then cubic embedding self-attention"),
    "repbotnet101-cesa": _variant("RepBoTNet-CESA with 101 layers", layers=101),
    "repbotnet152-cesa": _variant("RepBoTNet-CESA with 152 layers", layers=152),
    "repbotnet": _variant("RepBoTNet: BoTNet-S1 with Rep3x3", attention="mhsa"),
    "botnet-s1": _variant("BoTNet-50 without a stride in its last stage", attention="mhsa", rep=False),
    "botnet50": _variant("ResNet-50 with self-attention in its last stage", attention="mhsa", **_RESNET),
    "resnet50": _variant("2D ResNet-50, with a volume's slices as channels", attention="none", **_RESNET),
    "resnet50-se": _variant(
        "ResNet-50 with squeeze-and-excitation in its last stage", attention="se", **_RESNET
    ),
    "resnet50-cbam": _variant("ResNet-50 with CBAM in its last stage", attention="cbam", **_RESNET),
}


def _row(method: str, group: str, *figures: float, note: str = "") -> Experiment:
    """What its table compares is the row's own, so that --set cannot make two rows alike."""
    reported = dict(zip(("accuracy", "precision", "sensitivity"), figures, strict=False))
    compared = ["rep", "attention", "last_stride"] + ["layers"] * (group == "depth")
    own = {name: getattr(METHODS[method].default, name) for name in compared}
    return Experiment(method, group, method, own, reported, note=note)


_WORSE = "The paper finds it no better than 50 layers."
PAPER = Paper(
    title="RepBoTNet-CESA: an Alzheimer's disease computer aided diagnosis method using structural "
    "reparameterization BoTNet and cubic embedding self attention",
    citation="Zhang, Hu, Xiao and Huang, Computers, Materials & Continua 79(2), 2024",
    data="CAT12 gray-matter maps of 410 ADNI scans of 105 people",
    classes="CN,AD",
    protocol=Protocol(
        unit="scan",
        folds=5,
        validation=0.25,
        note="It has about four scans of each person, and does not mention keeping them together.",
    ),
    experiments=(
        _row("resnet50", "attention", 83.41, 83.26, 87.97),
        _row("resnet50-se", "attention", 88.29, 89.72, 88.78),
        _row("resnet50-cbam", "attention", 90.73, 90.24, 92.55),
        _row("botnet50", "attention", 91.70, 91.71, 92.55),
        _row("botnet-s1", "ablation", 93.66, 92.76, 95.32),
        _row("repbotnet", "ablation", 95.61, 95.33, 95.98),
        _row("repbotnet-cesa", "ablation", 96.58, 97.26, 96.23),
        _row("repbotnet101-cesa", "depth", note=_WORSE),
        _row("repbotnet152-cesa", "depth", note=_WORSE),
        Experiment("emci", "tasks", "repbotnet-cesa", reported={"accuracy": 92.75}, classes="CN,EMCI"),
        Experiment("four-classes", "tasks", "repbotnet-cesa", {}, {"accuracy": 80.97}, "CN,EMCI,LMCI,AD"),
    ),
    timings=(Timing("repbotnet", 33.9, 29.2), Timing("repbotnet-cesa", 34.2, 29.3)),
    notes=(
        "The figures for RepBoTNet-CESA on its main task are the abstract's. The others are worked out from "
        "the differences that the text quotes.",
        "The accuracies on the main task are multiples of 1/205, so CESA's gain over RepBoTNet is two scans.",
        "Its figures are means over the folds. Ours pool the folds' predictions.",
    ),
)
