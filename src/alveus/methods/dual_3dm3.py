"""`dual-3dm3`: Dual-3DM3-AD (Khan et al., 2024), from T1 and PET together or from either alone."""

import re
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import torch
from pydantic import Field, PositiveFloat, PositiveInt

from alveus.anatomy.template import template
from alveus.imaging.resample import resample
from alveus.methods.dual_3dm3_paper import PAPER as PAPER
from alveus.methods.method import Fit, Method, Task, Variant
from alveus.methods.pretrained import NONE, require_weights, timm_network
from alveus.networks.dual_3dm3 import (
    HEADS,
    TISSUES,
    Dual3DM3,
    FrozenEncoders,
    Head,
    SliceClassifier,
    SummedEncoders,
    TissueMasking,
    TissueVolumes,
)
from alveus.networks.mixed_transformer import MixedTransformerUNet
from alveus.networks.slicewise import pictures
from alveus.runtime.errors import AlveusError
from alveus.runtime.memory import reusing_memory
from alveus.training.classification import Classification, Labelled
from alveus.training.loop import Sitting, channels_last, train_network
from alveus.training.recipe import Recipe
from alveus.training.segmentation import Segmentation
from alveus.training.stored_maps import FromStored, StoredMaps
from alveus.views.scans import Scans
from alveus.views.slices import Slices
from alveus.views.triplet import EYES, Eye, Growth, TripletSlices, WarpedTissue

S = TypeVar("S", bound=Slices)
SEGMENTER_RECIPE = Recipe(epochs=4, batch=2, optimiser="adam", learning_rate=0.02, weight_decay=0)
RECIPE = Recipe(epochs=6, batch=16, learning_rate=2e-3, weight_decay=0.05)


@dataclass(frozen=True, kw_only=True)
class Segmenter:
    width: PositiveInt = 8
    epoch_slices: PositiveInt = 300
    training: Recipe = SEGMENTER_RECIPE


@dataclass(frozen=True, kw_only=True)
class Dual(Method):
    inputs: Literal["all", "mri", "pet"] = "all"
    size: Annotated[int, Field(gt=0, multiple_of=32)] = 96  # pixels along each side of a slice
    slices: PositiveInt = 12  # axial
    step: PositiveFloat = 6.0  # mm between them
    offset: float = -8.0  # mm from the centre of MNI's box up to the middle of the stack
    warp: bool = (
        True  # cut a T1 and its PET after the nonlinear warp, and classify the tissues' local volumes
    )
    denoise: bool = False
    strip: Literal["mask", "morphology"] = "mask"
    stereo: bool = False
    segmenter: Segmenter = Segmenter()
    encoder: Literal["resnet18", "resnet34", "resnet50", "test_resnet"] = "resnet18"
    pretrained: str = "resnet18.a1_in1k"
    frozen: bool = True  # the encoders, if they are pretrained
    aggregator_width: Annotated[int, Field(gt=0, multiple_of=HEADS)] = 16  # of its finest scale
    attention_stride: PositiveInt = 2
    visit_slices: PositiveInt = 6  # of each visit in an epoch
    recipe: Recipe = RECIPE

    def check(self, task: Task) -> list[str]:
        if not task.paired and self.inputs == ("mri" if task.modality == "FDG" else "pet"):
            raise AlveusError(
                f"This arm of dual-3dm3 reads {self.inputs.upper()}, but the cohort has only "
                f"{task.modality} scans. Use dual-3dm3 itself, or name each T1's PET in a pet column."
            )
        if re.fullmatch(r"resnet\d+\.\w+_in1k", self.pretrained) and self.encoder not in self.pretrained:
            raise AlveusError(
                f"The weights {self.pretrained} are not those of {self.encoder}. "
                f"Add --set pretrained={self.encoder}.a1_in1k."
            )
        if self._warps(task) and self.strip == "morphology":
            raise AlveusError("A warped T1 has no skull left to strip by morphology. Add --set warp=false.")
        priors = "There is no T1 to segment, so the template's tissue priors stand in for the segmenter."
        return require_weights(self.pretrained) + ([] if self.segments(task) else [priors])

    def views(self, task: Task) -> tuple[Slices, ...]:
        """For the scan, its PET or both: the slices, or their left view, themselves and their right view."""
        by_morphology = self.strip == "morphology"
        content = "warped" if self._warps(task) else "head" if by_morphology else "brain"
        middle = replace(self._slices(TripletSlices, content), denoise=self.denoise, strip=by_morphology)
        scans = tuple(replace(middle, pet=pet, eye=eye) for pet in self._pets(task) for eye in self._eyes)
        return (*scans, self._slices(Growth, content)) if self._modulates(task) else scans

    def tissue_views(self, task: Task) -> tuple[Slices, ...]:
        """What the segmenter learns to give."""
        kind = WarpedTissue if self._warps(task) else Slices
        return tuple(self._slices(kind, tissue) for tissue in TISSUES[1:])

    def segments(self, task: Task) -> bool:
        return task.modality == "T1" and self.inputs != "pet"

    def build(self, task: Task, pretrained: str = NONE) -> Dual3DM3:
        eyes = len(self._eyes)
        segmenter = None
        if self.segments(task):
            segmenter = MixedTransformerUNet(self.size, eyes, len(TISSUES), self.segmenter.width)
        each = [
            timm_network(self.encoder, pretrained, features_only=True, out_indices=(1, 2, 3, 4))
            for _ in self._pets(task)
        ]
        channels = each[0].feature_info.channels()  # type: ignore[union-attr, operator]
        encoders = (
            FrozenEncoders(each, channels, self.size, self.slices)
            if self.frozen and self.pretrained != NONE
            else SummedEncoders(each, channels)
        )
        head = Head(encoders.channels, len(task.classes), self.aggregator_width, self.attention_stride)
        masking = (TissueVolumes if self._modulates(task) else TissueMasking)(
            segmenter, eyes, self.size, self.slices
        )
        return Dual3DM3(SliceClassifier(masking, encoders, head))

    def fit(self, task: Task, train: Scans, validation: Scans, sitting: Sitting) -> Fit:
        network = self.build(task, self.pretrained)
        self.fit_masking(network.network.masking, task, train, validation, sitting)
        lesson = self.lesson(network.network, task, train, validation, sitting.folder / "maps")
        learned = FromStored(network.network.learned())
        history = train_network(learned, lesson, self.recipe, sitting)
        held_out = learned.row_logits(lesson.validation, sitting.compute.torch_device())
        shutil.rmtree(sitting.folder / "maps")
        return Fit(network.cpu().eval(), history, held_out)

    def fit_masking(
        self, masking: TissueMasking, task: Task, train: Scans, validation: Scans, sitting: Sitting
    ) -> None:
        if masking.segmenter is None:
            brain = template()
            tissue = resample(brain.gm.holding(brain.gm.data + brain.wm.data), self.views(task)[0].grid())
            masking.priors = pictures(torch.from_numpy(tissue.data)[None]).contiguous()
            return
        views = (*self.views(task)[: masking.eyes], *self.tissue_views(task))
        parts = task.labelled(train, views), task.labelled(validation, views)
        lesson = Segmentation(*parts, masking.eyes, self.segmenter.epoch_slices)
        train_network(masking.segmenter, lesson, self.segmenter.training, sitting.part("segmenter"))

    @torch.no_grad()
    @reusing_memory()
    def lesson(
        self, classifier: SliceClassifier, task: Task, train: Scans, validation: Scans, folder: Path
    ) -> Classification:
        """Run the fixed part, once for each scan, and teach from what it gave."""
        device, views = train.compute.torch_device(), self.views(task)
        channels_last(classifier).to(device).eval()
        place = torch.arange(self.slices, device=device)
        parts = [(scans, StoredMaps(folder / str(index))) for index, scans in enumerate((train, validation))]
        for scans, stored in parts:
            for row in range(len(scans)):
                stacks = [torch.tensor(array, device=device) for array in scans.read(views, row)]
                stored.write(row, classifier.fixed([pictures(stack[None]) for stack in stacks], place))
        classifier.cpu()
        if isinstance(classifier.encoders, FrozenEncoders):
            _centre(classifier.encoders, parts)
        taught, held = (Labelled(scans.rows, task.labels(scans), stored.read) for scans, stored in parts)
        return Classification(taught, held, slices=self.visit_slices)

    def _slices(self, kind: type[S], content: str) -> S:
        size = (self.size, self.size)
        return kind(size=size, count=self.slices, step=self.step, offset=self.offset, content=content)

    def _pets(self, task: Task) -> tuple[bool, ...]:
        return {"all": (False, True), "mri": (False,), "pet": (True,)}[self.inputs if task.paired else "mri"]

    def _warps(self, task: Task) -> bool:
        return self.warp and task.modality == "T1"

    def _modulates(self, task: Task) -> bool:
        return self.warp and self.segments(task)

    @property
    def _eyes(self) -> tuple[Eye, ...]:
        return EYES if self.stereo else ("middle",)


def _centre(encoders: FrozenEncoders, parts: list[tuple[Scans, StoredMaps]]) -> None:
    """Fit the centring to the first part's maps, the training people's, and apply it to every part."""
    train, taught = parts[0]
    for scale, centring in enumerate(encoders.centring):
        centring.fit(taught.tensors(row)[scale] for row in range(len(train)))  # type: ignore[operator]
    for scans, stored in parts:
        for row in range(len(scans)):
            scales = zip(encoders.centring, stored.tensors(row), strict=True)
            stored.write(row, [centre(maps, torch.arange(len(maps))) for centre, maps in scales])


DEFAULT = Dual()
PUBLISHED = Dual(
    size=192,
    slices=32,
    step=2.4,
    denoise=True,
    strip="morphology",
    stereo=True,
    warp=False,
    segmenter=Segmenter(
        width=64,
        epoch_slices=2000,
        training=Recipe(epochs=20, batch=8, optimiser="adam", learning_rate=3e-4, weight_decay=0),
    ),
    encoder="resnet50",
    pretrained="resnet50.a1_in1k",
    frozen=False,
    aggregator_width=96,
    attention_stride=1,
    visit_slices=32,
    recipe=Recipe(
        epochs=100, batch=32, optimiser="adam", learning_rate=8e-5, weight_decay=1e-4, schedule="step"
    ),
)
METHODS = {
    "dual-3dm3": Variant(
        "Dual-3DM3-AD: segmented T1 and PET slices, fused; or either alone", DEFAULT, PUBLISHED
    ),
    **{
        f"dual-3dm3-{inputs}": Variant(
            f"Dual-3DM3-AD from only the {inputs.upper()} of each pair",
            replace(DEFAULT, inputs=inputs),
            replace(PUBLISHED, inputs=inputs),
        )
        for inputs in ("mri", "pet")
    },
}
