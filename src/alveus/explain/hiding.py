"""Explanations from hiding parts of the scan behind the average control. They need no gradients."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import torch
from torch import Tensor, nn

from alveus.explain.case import Case
from alveus.explain.parts import Parts, regions, superpixels
from alveus.methods.classifier import BATCH_ROWS, BATCH_VALUES
from alveus.training.small_maps import mixed_precision

SAMPLES = 1000
KERNEL_WIDTH = 0.25  # of the cosine distance; this and the penalty are those of LIME's authors
PENALTY = 1.0
TRIED_IN_BF16 = 16  # samples
ROUNDING = 0.1  # the most that bf16 may move their scores, as a share of the scores' spread


def occlusion(case: Case) -> list[Tensor]:
    """How far the log-odds fall when each region alone is hidden (Zeiler and Fergus, 2014)."""
    parts = regions(case)
    effects = np.zeros(parts.count)
    for network, (piece, share) in product(case.networks, case.pieces(1)):
        present = np.flatnonzero(_present(parts, piece))
        shown = np.arange(parts.count) != np.r_[-1, present][:, None]  # all of them, then all but each
        scores = _scores(case, network, parts, piece, shown)
        effects[present] += (scores[0] - scores[1:]) * share / len(case.networks)
    return parts.painted(case, effects)


def lime(
    case: Case, cut: Callable[[Case], Parts] = superpixels, samples: int = SAMPLES, least_errors: float = 0
) -> list[Tensor]:
    """Ribeiro et al. (2016): a weighted ridge regression of the log-odds on which parts are shown.

    The score is a mean over folds, and perhaps over slices. So each sample is scored by one fold on one
    slice, and the regression gives each of these pairs its own intercept. An effect of under `least_errors`
    standard errors counts as none.
    """
    parts, random = cut(case), np.random.default_rng(case.seed)
    pairs = list(product(case.networks, case.pieces(1)))
    each = max(round(samples / len(pairs)), 2)
    gram, moments, presence = PENALTY * np.eye(parts.count), np.zeros(parts.count), np.zeros(parts.count)
    squares, in_bf16 = 0.0, case.allows_bf16 and _agrees_in_bf16(case, parts)
    for network, (piece, share) in pairs:
        present = _present(parts, piece)
        shown = (random.random((each, parts.count)) < 0.5) | ~present
        scores = _scores(case, network, parts, piece, shown, in_bf16)
        distance = 1 - np.sqrt(shown[:, present].sum(axis=1) / max(present.sum(), 1))
        weights = np.exp(-0.5 * (distance / KERNEL_WIDTH) ** 2)
        centred = shown - np.average(shown, axis=0, weights=weights)
        gram += centred.T * weights @ centred
        moments += centred.T * weights @ scores
        squares += weights @ (scores - np.average(scores, weights=weights)) ** 2
        presence += present * share / len(case.networks)
    effects = np.linalg.solve(gram, moments)
    unexplained = max(float(squares - effects @ moments), 0.0) / max((each - 1) * len(pairs) - parts.count, 1)
    errors = np.sqrt(unexplained * np.diag(np.linalg.inv(gram)))
    return parts.painted(case, effects * presence * (np.abs(effects) >= least_errors * errors))


def lime_sketch(case: Case) -> list[Tensor]:
    """From just enough samples to tell the parts apart, for a mean over people."""
    parts = superpixels(case)
    return lime(case, lambda _: parts, 2 * parts.count)


def lime_by_region(case: Case) -> list[Tensor]:
    """Regions differ greatly in size, and the noise of a tiny one would be the densest thing on the map."""
    return lime(case, regions, least_errors=4)


def lime_on_gray(case: Case, samples: int = SAMPLES) -> list[Tensor]:
    """As in Ibrar et al. (2025): a hidden part takes the image's mean brightness."""
    gray = [
        scan.mean().expand_as(scan) if view.alignment else control  # regional measures have no brightness
        for view, scan, control in zip(case.views, case.scan, case.control, strict=True)
    ]
    return lime(replace(case, control=gray), lambda _: superpixels(case), samples)


def _agrees_in_bf16(case: Case, parts: Parts) -> bool:
    """On this scan's middle piece, by the first fold's network. A shift of all the scores does no harm."""
    pieces = [piece for piece, _ in case.pieces(1)]
    shown = np.random.default_rng(1).random((TRIED_IN_BF16, parts.count)) < 0.5
    exact, rounded = (
        _scores(case, case.networks[0], parts, pieces[len(pieces) // 2], shown, in_bf16)
        for in_bf16 in (False, True)
    )
    return bool(np.std(rounded - exact) < ROUNDING * np.std(exact))


def _present(parts: Parts, piece: slice) -> np.ndarray:
    """(parts,): which can be hidden in these slices."""
    sizes = [torch.bincount(labels[..., piece].flatten(), minlength=parts.count) for labels in parts.labels]
    return (torch.stack(sizes).any(dim=0).cpu().numpy()) & (np.arange(parts.count) > 0)


@torch.inference_mode()
def _scores(
    case: Case, network: nn.Module, parts: Parts, piece: slice, shown: np.ndarray, in_bf16: bool = False
) -> np.ndarray:
    """The evidence with each row's parts shown, (rows, parts), and the others hidden."""

    def cut(views: Sequence[Tensor]) -> list[Tensor]:
        return [view[..., piece].contiguous() for view in views]

    views = list(zip(cut(parts.labels), cut(case.scan), cut(case.control), strict=True))
    size = int(np.clip(BATCH_VALUES // sum(scan.numel() for _, scan, _ in views), 1, BATCH_ROWS))
    with mixed_precision(network, case.contrast.device, in_bf16):
        scores = [
            case.evidence(network, [torch.where(rows[:, at], scan, control) for at, scan, control in views])
            for rows in torch.tensor(shown, device=case.contrast.device).split(size)
        ]
    return torch.cat(scores).double().cpu().numpy()
