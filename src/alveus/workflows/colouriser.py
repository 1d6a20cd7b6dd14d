"""`colouriser`: train the colouriser that `resizer-swin` can use, on a folder of colour photographs."""

import shutil
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from safetensors.torch import save

from alveus.runtime.cache import digest
from alveus.runtime.compute import Compute
from alveus.runtime.errors import AlveusError, ScanError
from alveus.runtime.files import whole
from alveus.runtime.jobs import run_jobs
from alveus.training.colouring import (
    Colouring,
    colour_counts,
    colour_prior,
    rarity,
    read_photograph,
    side_for,
    untrained_colouriser,
)
from alveus.training.loop import Sitting, train_network
from alveus.training.muting import best_muting, distances, muted
from alveus.training.recipe import Recipe
from alveus.workflows.options import split_options

SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp", ".bmp")
HELD_OUT, MOST_HELD_OUT = 0.1, 500  # for the score, and as many again to choose the muting
LEAST_COLOUR = 2  # the mean difference between a pixel's largest and smallest byte; less is a gray picture
PER_PHOTOGRAPH = 0.008  # rough seconds to read one
LIMITS = {"epochs": (1, 100_000), "width": (1, 128), "pixels": (16, 512), "seed": (0, 2**31)}


@dataclass(frozen=True)
class TrainedColouriser:
    file: Path
    width: int
    muting: float  # the share of the rebalancing that was taken back
    errors: pd.Series  # of the saved colouriser on held-out photographs, beside gray's
    history: pd.DataFrame  # a row for each epoch: its losses, and those errors before any muting
    skipped: pd.DataFrame  # path, reason

    def __str__(self) -> str:
        last = self.errors
        width = "" if self.width == 64 else f" --set colouriser_width={self.width}"
        lines = [f"Skipped {row.path}: {row.reason}" for row in self.skipped.itertuples()]
        if self.muting:
            lines.append(
                f"To bring its colours nearer the truth, {self.muting:.0%} of the rebalancing is undone."
            )
        lines.append(
            f"Distance from the true colours on held-out photographs, in Lab units: {last.error:.1f} "
            f"(gray: {last.gray_error:.1f}); weighed by rarity, {last.rebalanced_error:.1f} "
            f"(gray: {last.gray_rebalanced_error:.1f})."
        )
        plain, weighed = last.error >= last.gray_error, last.rebalanced_error >= last.gray_rebalanced_error
        if plain or weighed:
            which = "That" if plain and weighed else f"The {'first' if plain else 'second'}"
            lines.append(f"{which} is no better than gray. Train it on more photographs.")
        return "\n".join([*lines, f"Use it with: --method resizer-swin --set colouriser={self.file}{width}"])


def colouriser(
    photographs: str | Path,
    out: str | Path,
    *,
    epochs: int = 30,
    width: int = 64,
    pixels: int = 176,
    seed: int = 0,
    **options: Any,
) -> TrainedColouriser:
    """Train on square crops of `pixels`, and write the weights to `out`. The same call resumes.

    `width` is that of the first layer; 64 is the published network. The options are the fields of Compute.
    """
    (compute,) = split_options(options, Compute)
    folder, file = Path(photographs), Path(out)
    for name, value in {"epochs": epochs, "width": width, "pixels": pixels, "seed": seed}.items():
        least, most = LIMITS[name]
        if not least <= value <= most:
            raise AlveusError(f"--{name} is {value}. Give {least} to {most}.")
    if file.suffix != ".safetensors" or file.exists():
        raise AlveusError(f"--out is {file}. Give the name of a new file that ends in .safetensors.")
    counts, skipped = _survey(folder, side_for(pixels), compute)

    paths = list(counts)
    np.random.default_rng(seed).shuffle(paths)  # type: ignore[arg-type]
    held = int(np.clip(round(HELD_OUT * len(paths)), 1, MOST_HELD_OUT))
    prior = colour_prior(np.sum([counts[path] for path in paths[2 * held :]], axis=0))
    lesson = Colouring(paths[2 * held :], paths[:held], rarity(prior), pixels)
    # The last epoch is kept, so that the held-out errors are fair. Wider layers want smaller steps.
    recipe = Recipe(epochs=epochs, batch=16, learning_rate=0.016 / max(width, 4), keep="last")
    work = file.with_name(f".{file.name}.work")
    key = digest([recipe, width, pixels, seed, paths, lesson.weights.tolist()])
    sitting = Sitting("colouriser", (seed,), work / key, compute)
    sitting.reseed()
    network = untrained_colouriser(width, pixels, prior)
    history = train_network(network.groups, lesson, recipe, sitting)
    muting = best_muting(network, replace(lesson, validation=paths[held : 2 * held]), compute.torch_device())
    network = muted(network, lesson.weights, muting)
    errors = pd.Series(distances(network, lesson, compute.torch_device())).drop("validation_loss")
    with whole(file) as unfinished:
        unfinished.write_bytes(
            save({name: tensor.contiguous() for name, tensor in network.state_dict().items()})
        )
    shutil.rmtree(work)
    return TrainedColouriser(file, width, muting, errors, pd.DataFrame(history), skipped)


def _survey(folder: Path, side: int, compute: Compute) -> tuple[dict[Path, np.ndarray], pd.DataFrame]:
    """The colours of each usable photograph, and why the others are not."""
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in SUFFIXES and path.is_file())
    results = run_jobs(partial(_colours, side=side), paths, "Reading", compute, PER_PHOTOGRAPH * len(paths))
    found = dict(zip(paths, results, strict=True))
    counts = {path: result for path, result in found.items() if isinstance(result, np.ndarray)}
    if len(counts) < 3:
        raise AlveusError(
            f"{folder} holds {len(counts)} readable colour photographs. Give a folder of three or more, "
            "and thousands if you can."
        )
    skipped = [(str(path), str(result)) for path, result in found.items() if path not in counts]
    return counts, pd.DataFrame(skipped, columns=["path", "reason"])


def _colours(path: Path, side: int) -> np.ndarray:
    try:
        rgb = read_photograph(path, side)
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise ScanError("It cannot be read as a picture.") from error
    if np.ptp(rgb, axis=2).mean() < LEAST_COLOUR:
        raise ScanError("It has no colour.")
    return colour_counts(rgb).astype(np.float32)
