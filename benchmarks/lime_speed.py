"""Our LIME against the `lime` package (pip install lime), on one 2D image and the fused IRBwSA + ViT model.

The package gets the plain model, with a module for each of IRBwSA's paths, and its own batch size. Both get
the same superpixels, hide them with the image's mean and explain the log-odds, so their effects should agree.
An untimed pass comes first. The model must be a trained one, as that decides whether ours can use bf16.

    python benchmarks/lime_speed.py RUN/irbwsa-vit/model IMAGE
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from lime.lime_image import LimeImageExplainer
from PIL import Image
from plain_irbwsa import with_separate_paths

from alveus.explain.case import Case, picture_grid
from alveus.explain.hiding import SAMPLES, lime_on_gray
from alveus.explain.parts import superpixels
from alveus.runtime.compute import Compute
from alveus.runtime.memory import reusing_memory
from alveus.workflows.saved_model import Model, load_model


def compare(model: Model, file: Path, folds: int, samples: int) -> None:
    (view,), fast = model.views, model.classifiers[:folds]
    picture = Image.open(file).convert("L").resize(view.size, Image.Resampling.BILINEAR)
    image = torch.tensor(np.array(picture)[..., None] / np.float32(255))
    plain = [with_separate_paths(network) for network in fast]
    grids, contrast = [picture_grid(image.shape)], torch.tensor([-1.0, 1])
    case = Case(
        fast, [view], grids, [image], [image], contrast, is_picture=True, allows_bf16=Compute().uses_bf16()
    )

    @torch.no_grad()
    def log_odds(images: np.ndarray) -> np.ndarray:
        batch = torch.tensor(images[..., :1], dtype=torch.float32)
        return torch.stack([case.evidence(network, [batch]) for network in plain]).mean(0)[:, None].numpy()

    def segments(_: object = None) -> np.ndarray:
        return superpixels(case).labels[0][..., 0].numpy() - 1

    def by_package(count: int) -> np.ndarray:
        found = LimeImageExplainer(random_state=0).explain_instance(
            image[..., 0].numpy(),
            log_odds,
            hide_color=float(image.mean()),
            num_samples=count,
            segmentation_fn=segments,
        )
        return np.array([effect for _, effect in sorted(found.local_exp[0])])

    def by_us(count: int) -> np.ndarray:
        with reusing_memory():
            shares = lime_on_gray(case, count)[0].numpy()
        return np.bincount(segments().ravel(), shares.ravel())

    effects, seconds = [], []
    for explain in (by_package, by_us):
        explain(16)
        start = np.array([time.perf_counter(), time.process_time()])
        effects.append(explain(samples))
        seconds.append([time.perf_counter(), time.process_time()] - start)
    print(f"{folds} fold model(s), {samples} samples, {torch.get_num_threads()} threads")
    for clock, theirs, ours in zip(("wall", "CPU"), *seconds, strict=True):
        print(f"  {clock:4}  lime {theirs:7.2f} s   ours {ours:7.2f} s   {theirs / ours:.2f}x")
    print(f"  the superpixels' effects correlate at {np.corrcoef(effects)[0, 1]:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path, help="an irbwsa-vit model of two classes of 2D images")
    parser.add_argument("image", type=Path)
    parser.add_argument("--folds", nargs="+", type=int, default=[1, 5], help="how many of its networks")
    parser.add_argument("--samples", type=int, default=SAMPLES)
    given = parser.parse_args()
    for folds in given.folds:
        compare(load_model(given.model), given.image, folds, given.samples)
