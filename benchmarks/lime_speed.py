"""Our LIME against the `lime` package (pip install lime), on one 2D image and the fused IRBwSA + ViT model.

The package gets the plain model, with a module for each of IRBwSA's paths, and its own batch size. Both get
the same superpixels, hide them with the image's mean and explain the log-odds, so their effects should agree.
The weights are untrained, which does not change the time. An untimed pass comes first.

    python benchmarks/lime_speed.py
"""

import argparse
import time

import numpy as np
import torch
from lime.lime_image import LimeImageExplainer
from plain_irbwsa import with_separate_paths

from alveus.anatomy.template import template
from alveus.explain.case import Case, picture_grid
from alveus.explain.hiding import SAMPLES, lime_on_gray
from alveus.explain.parts import superpixels
from alveus.imaging.resample import resample
from alveus.methods.classifier import Classifier
from alveus.methods.method import Task
from alveus.methods.registry import RECIPES, find_method
from alveus.runtime.compute import Compute
from alveus.runtime.memory import reusing_memory


def compare(recipe: str, folds: int, samples: int) -> None:
    torch.manual_seed(0)
    method, task = find_method("irbwsa-vit", recipe), Task(("CN", "AD"), "image")
    (view,), networks = method.views(task), [method.build(task).eval() for _ in range(folds)]
    for network in networks:  # features from both networks, as a search keeps
        network.get_buffer("network.classifier.chosen").mul_(2)
    image = torch.tensor(resample(template().t1, view.grid()).data[..., :1]).clamp(0, 1)
    fast = [Classifier(network).for_prediction(method) for network in networks]
    plain = [with_separate_paths(network) for network in networks]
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
    print(f"{recipe} recipe, {folds} fold model(s), {samples} samples, {torch.get_num_threads()} threads")
    for clock, theirs, ours in zip(("wall", "CPU"), *seconds, strict=True):
        print(f"  {clock:4}  lime {theirs:7.2f} s   ours {ours:7.2f} s   {theirs / ours:.2f}x")
    if folds == 1:  # untrained folds have nothing in common to agree on
        print(f"  the superpixels' effects correlate at {np.corrcoef(effects)[0, 1]:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--recipe", nargs="+", default=RECIPES, choices=RECIPES)
    parser.add_argument("--folds", nargs="+", type=int, default=[1], help="a run's model has 5")
    parser.add_argument("--samples", type=int, default=SAMPLES)
    given = parser.parse_args()
    for recipe in given.recipe:
        for folds in given.folds:
            compare(recipe, folds, given.samples)
