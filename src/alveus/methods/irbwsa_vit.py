"""`irbwsa-vit`: two networks' features, halved by a search, into a shallow network (Ibrar et al., 2025)."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from alveus.methods.experiments import Experiment, Paper, Protocol
from alveus.methods.extractors import Extractor, IRBwSAExtractor, Trained, ViTExtractor
from alveus.methods.method import EVERYTHING, Fit, Method, Task, Variant
from alveus.methods.pretrained import require_weights
from alveus.methods.slice_sample import EVERY_SLICE, SliceSample
from alveus.networks.irbwsa_vit import Fused, Shallow
from alveus.networks.slicewise import Slicewise
from alveus.training.augment_pictures import PictureAugmentation
from alveus.training.classification import Balanced
from alveus.training.eagle_search import EagleSearch, Examples, ridge_error, top_half
from alveus.training.loop import Sitting
from alveus.training.recipe import Recipe
from alveus.training.shallow import HIDDEN, ShallowClassifier
from alveus.views.scans import Scans, View
from alveus.views.slices import Plane, Side, Slices


@dataclass(frozen=True, kw_only=True)
class IRBwSAViT(Method):
    takes: ClassVar = EVERYTHING
    by_slice: ClassVar = True
    explainer: ClassVar = "lime"  # its gradients find a lesion even with shuffled weights

    plane: Plane = "axial"
    count: PositiveInt = 10  # central slices of a volume ...
    step: PositiveFloat = 3.0  # ... this many mm apart
    pixels: Side = 112  # along each side of a slice
    networks: Literal["both", "irbwsa", "vit"] = "both"
    irbwsa: IRBwSAExtractor = field(default_factory=IRBwSAExtractor)
    vit: ViTExtractor = field(default_factory=ViTExtractor)
    augmentation: PictureAugmentation = field(default_factory=PictureAugmentation)
    slices: NonNegativeInt = 4  # of each visit in an epoch, before the classes are balanced; 0 takes all
    fusion_slices: NonNegativeInt = 8  # of each visit, for the search and the classifier; 0 takes all
    selection: Literal["search", "all", "random"] = "search"  # which features the classifier gets
    search: EagleSearch = field(default_factory=EagleSearch)
    classifier: ShallowClassifier = field(default_factory=ShallowClassifier)

    @property
    def extractors(self) -> dict[str, Extractor]:
        both: dict[str, Extractor] = {"irbwsa": self.irbwsa, "vit": self.vit}
        return {name: each for name, each in both.items() if self.networks in ("both", name)}

    def views(self, task: Task) -> tuple[View, ...]:
        return (Slices(size=(self.pixels, self.pixels), plane=self.plane, count=self.count, step=self.step),)

    def check(self, task: Task) -> list[str]:
        return require_weights(self.vit.pretrained) if "vit" in self.extractors else []

    def build(self, task: Task) -> Slicewise:
        networks: dict[str, Any] = {name: each.build() for name, each in self.extractors.items()}
        count = sum(network.features for network in networks.values())
        kept = count if self.selection == "all" else count // 2
        return Slicewise(Fused(networks, self.classifier.build(kept, len(task.classes))))

    def lesson(self, task: Task, train: Scans, validation: Scans) -> Balanced:
        views = self.views(task)
        return Balanced(
            task.labelled(train, views),
            task.labelled(validation, views),
            self.slices or EVERY_SLICE,
            self.augmentation,
        )

    def fit(self, task: Task, train: Scans, validation: Scans, sitting: Sitting) -> Fit:
        (view,), lesson = self.views(task), self.lesson(task, train, validation)
        trained = {
            name: each.train(task, lesson, view, sitting.part(name)) for name, each in self.extractors.items()
        }
        samples = [
            SliceSample(task, scans, view, self.fusion_slices or EVERY_SLICE) for scans in (train, validation)
        ]
        seen, unseen = (_examples(trained, sample) for sample in samples)

        random, count = sitting.reseed(), int(seen.features.shape[1])
        seed = int(random.integers(2**31))
        blind = np.arange(count) if self.selection == "all" else top_half(random.random(count))
        chosen = blind
        if self.selection == "search":  # a decision is a visit's, so that is what the search scores
            visits = samples[1].by_row(unseen.features)[samples[1].examples["row"]]
            chosen = self.search.best_half(ridge_error(seen, replace(unseen, features=visits)), count, random)
        # The searched half flatters the validation people, so calibration gets a half that never saw them.
        held_out = samples[1].by_row(_logits(self.classifier.fit(seen, blind, seed), unseen))
        classifier = self.classifier.fit(seen.joined(unseen), chosen, seed)

        network = Slicewise(Fused({name: each.network for name, each in trained.items()}, classifier))
        history = next((each.history for each in trained.values() if each.history), [])
        return Fit(network, history, held_out, partial(_row_logits, trained, classifier, task, view))


def _examples(trained: dict[str, Trained], sample: SliceSample) -> Examples:
    features = np.hstack([each.features(sample) for each in trained.values()])
    return Examples(features, sample.labels, sample.examples["weight"] * 1.0)


@torch.no_grad()
def _logits(classifier: Shallow, examples: Examples) -> np.ndarray:
    return np.asarray(classifier(torch.tensor(examples.features)).numpy())


def _row_logits(
    trained: dict[str, Trained], classifier: Shallow, task: Task, view: View, scans: Scans
) -> np.ndarray:
    sample = SliceSample(task, scans, view)
    return sample.by_row(_logits(classifier, _examples(trained, sample)))


DEFAULT = IRBwSAViT()
PAPER_RECIPE = Recipe(
    epochs=50,
    batch=64,
    optimiser="adam",
    learning_rate=1.1e-4,
    weight_decay=0,
    schedule="step",
    keep="accuracy",
)
PUBLISHED = IRBwSAViT(
    count=32,
    step=1.0,
    pixels=227,
    irbwsa=IRBwSAExtractor(size=227, recipe=PAPER_RECIPE),
    vit=ViTExtractor(size=224, frozen=False, recipe=PAPER_RECIPE),
    augmentation=PictureAugmentation(rotation=10, zoom=0.1, shift=0.05, shear=0.1),
    slices=0,
    fusion_slices=0,
    classifier=ShallowClassifier(penalty=0, iterations=1000),
)


def _variant(summary: str, shape: Any = "wide", **changes: Any) -> Variant:
    default, paper = (
        replace(base, classifier=replace(base.classifier, shape=shape), **changes)
        for base in (DEFAULT, PUBLISHED)
    )
    return Variant(summary, default, paper)


METHODS = {
    "irbwsa-vit": _variant(
        "IRBwSA and ViT-tiny features, halved by eagle search, into a wide shallow network"
    ),
    **{
        f"irbwsa-vit-{shape}": _variant(f"irbwsa-vit with the {shape} classifier", shape)
        for shape in HIDDEN
        if shape != "wide"
    },
    "irbwsa-vit-concatenated": _variant("irbwsa-vit with all features, and no search", selection="all"),
    "irbwsa-vit-random-half": _variant("irbwsa-vit with a random half, as a control", selection="random"),
    "irbwsa": _variant("IRBwSA's features alone", networks="irbwsa", selection="all"),
    "vit-tiny": _variant("ViT-tiny's features alone", networks="vit", selection="all"),
}

FEATURES = {
    "searched": "irbwsa-vit",
    "random-half": "irbwsa-vit-random-half",
    "concatenated": "irbwsa-vit-concatenated",
    "irbwsa": "irbwsa",
    "vit": "vit-tiny",
}
MAIN = Experiment(
    "searched-wide",
    "main",
    "irbwsa-vit",
    reported={"accuracy": 96.1, "precision": 96.05},
    note="From the abstract.",
)
PAPER = Paper(
    title="A novel interpreted deep network for Alzheimer's disease prediction based on inverted "
    "self attention and vision transformer",
    citation="Ibrar et al., Scientific Reports, 2025",
    data="Kaggle's 6,400 axial slices in four classes, which are 32 slices of each of 200 people of OASIS-1.",
    classes="NonDemented,VeryMildDemented,MildDemented,ModerateDemented",
    protocol=Protocol(
        unit="scan",
        test=0.5,
        validation=0.2,
        note="50:50 by image. A fifth of the training half chooses the epoch and scores the search.",
    ),
    experiments=(
        MAIN,
        *(
            Experiment(
                f"{features}-{shape}",
                "features" if shape == "wide" else "classifiers",
                method,
                {"classifier.shape": shape},
                shares_parts_with=MAIN.name,
            )
            for shape in HIDDEN
            for features, method in FEATURES.items()
            if f"{features}-{shape}" != MAIN.name
        ),
    ),
    notes=(
        "Split by image, neighbouring slices of every tested person are trained on.",
        "Only two people are in the moderate class. To split by person, merge it into mild with --classes.",
    ),
)
