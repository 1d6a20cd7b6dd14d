"""An epoch of resizer-swin and irbwsa-vit against plain fp32 PyTorch with torchvision's ImageFolder.

    python benchmarks/picture_epochs.py $ALVEUS_TEST_DATA/kaggle-slices/images/train

Both sides train the same parameters of the same network at the same size, in batches of 16. Weights are
random, which changes no timing.
"""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import pandas as pd
import torch
from epoch import Seconds, arguments, our_epoch, plain_epoch, ready_scans, report
from plain_irbwsa import with_separate_paths
from torch import nn
from torch.utils.data import Subset
from torchvision import transforms
from torchvision.datasets import ImageFolder

from alveus.methods.extractors import with_head
from alveus.methods.method import Task
from alveus.methods.registry import find_method
from alveus.methods.settings import with_settings
from alveus.methods.slice_sample import EVERY_SLICE
from alveus.networks.colouriser import Colouriser
from alveus.networks.slicewise import Slicewise
from alveus.runtime.compute import Compute
from alveus.training.classification import Classification

BATCH = 16
TINY = {"size": 32, "width": 32, "depths": (1, 1), "depth": 1, "colouriser_width": 2}
CASES = ("irbwsa-default", "irbwsa-paper", "swin-default", "swin-paper", "swin-coloured")


class Race:
    """The same pictures of a folder, as each side loads them."""

    def __init__(self, folder: Path, count: int, epochs: int, scratch: Path) -> None:
        self.folder, self.epochs, self.compute = folder, epochs, Compute(jobs=1, cache=scratch)
        listed = ImageFolder(folder)
        self.chosen = [index * len(listed) // count for index in range(count)]
        self.task = Task(tuple(listed.classes), "image")
        table = pd.DataFrame([listed.samples[index] for index in self.chosen], columns=["path", "label"])
        table = table.assign(label=[listed.classes[label] for label in table["label"]], subject=table.index)
        table.to_csv(scratch / "cohort.csv", index=False)
        self.scans = ready_scans(scratch / "cohort.csv", (), count, self.compute)

    def ours(self, network: nn.Module, views: tuple, recipe: object, augment: object = None) -> Seconds:
        labelled = self.task.labelled(self.scans, views)
        lesson = Classification(labelled, labelled, EVERY_SLICE, augment)
        return our_epoch(network, lesson, recipe, self.epochs, self.compute)

    def plain(self, network: nn.Module, size: tuple, recipe: object, *augment: object) -> Seconds:
        steps = [transforms.Grayscale(), transforms.Resize(size), *augment, transforms.ToTensor()]
        pictures = Subset(ImageFolder(self.folder, transforms.Compose(steps)), self.chosen)
        return plain_epoch(network, pictures, recipe, self.epochs, self.compute)


def irbwsa_vit(race: Race, recipe: str, changes: dict) -> None:
    method = with_settings(find_method("irbwsa-vit", recipe), changes)
    views, size = method.views(race.task), (method.pixels, method.pixels)
    moves = transforms.RandomAffine(10, (0.05, 0.05), (0.9, 1.1), 6, transforms.InterpolationMode.BILINEAR)
    times = []
    for name, extractor in method.extractors.items():
        if name == "vit" and extractor.frozen:
            continue  # it has no epochs
        ours = race.ours(
            with_head(extractor.build(), race.task), views, extractor.recipe, method.augmentation
        )
        plain = with_separate_paths(with_head(extractor.build(), race.task).network)
        times.append(
            (ours, race.plain(plain, size, extractor.recipe, moves, transforms.RandomHorizontalFlip()))
        )
        report(f"irbwsa-vit, {recipe} recipe, {name}", *times[-1], race.compute)
    if len(times) > 1:
        report(f"irbwsa-vit, {recipe} recipe, both", *map(sum, zip(*times, strict=True)), race.compute)


def resizer_swin(race: Race, recipe: str, changes: dict, coloured: bool) -> None:
    method = replace(with_settings(find_method("resizer-swin", recipe), changes), pretrained="none")
    colouriser = Colouriser(method.colouriser_width).eval().requires_grad_(False) if coloured else None
    ours, plain = (method.freeze(method.start(race.task)) for _ in range(2))
    plain.colouriser = colouriser
    plain_seconds = race.plain(plain, method.pixels, method.recipe)
    views, start = method.training_views(race.task, colouriser), time.process_time()
    for row in range(len(race.scans) * coloured):
        race.scans.read(views, row)
    once = f" (colours cached once, in {time.process_time() - start:.1f} CPU s)" if coloured else ""
    name = f"resizer-swin, {recipe} recipe{once}"
    report(name, race.ours(Slicewise(ours), views, method.recipe), plain_seconds, race.compute)


def main() -> None:
    parser = arguments(__doc__, scans=64)
    parser.add_argument("folder", type=Path, help="a folder of pictures for each class")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    options = parser.parse_args()
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        race = Race(
            options.folder.absolute(), BATCH if options.tiny else options.scans, options.epochs, Path(scratch)
        )
        for network, recipe in (case.split("-") for case in options.cases):
            changes = {"batch": BATCH}
            if options.tiny:
                changes |= TINY | {"pixels": 32 if network == "irbwsa" else (32, 32)}
            if network == "irbwsa":
                irbwsa_vit(race, recipe, changes)
            else:
                resizer_swin(race, recipe.replace("coloured", "paper"), changes, recipe == "coloured")


if __name__ == "__main__":
    main()
