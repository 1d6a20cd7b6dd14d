"""Explanations from gradients. Each gives, for every view, each voxel's share of the log-odds."""

from collections.abc import Sequence
from math import isqrt
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from alveus.explain.case import Case, batch_of
from alveus.runtime.errors import AlveusError

STEPS = 20  # along the path from the average control to the scan, shared among the folds
SLICE_STEPS = 100  # the same for a stack, summed over its slices
SLICES_AT_ONCE = 8  # which bounds the memory of a backward pass


class NoGradientError(AlveusError):
    pass


def pattern(case: Case) -> list[Tensor]:
    """Weight times difference from the average control: exact for a linear model, a sketch of any other."""
    return integrated_gradients(case, steps=1)


def integrated_gradients(case: Case, steps: int | None = None) -> list[Tensor]:
    """Sundararajan et al. (2017). The folds take turns along the path, so five cost no more than one."""
    folds = len(case.networks)
    steps = steps or min(STEPS, SLICE_STEPS // case.scan[0].shape[-1] if case.by_slice else STEPS)
    steps = folds * max(round(steps / folds), 1)
    totals = case.zeros()
    for step in range(steps):
        ends = zip(case.control, case.scan, strict=True)
        between = [torch.lerp(control, scan, (step + 0.5) / steps) for control, scan in ends]
        for piece, share in case.pieces(SLICES_AT_ONCE):
            inputs = [view.requires_grad_() for view in batch_of(between, piece)]
            with torch.enable_grad():
                slopes = _gradients(case.evidence(case.networks[step % folds], inputs), inputs)
            for total, slope in zip(totals, slopes, strict=True):
                total[..., piece] += slope[0] * share / steps
    return [total * (a - b) for total, a, b in zip(totals, case.scan, case.control, strict=True)]


def grad_cam(case: Case) -> list[Tensor]:
    """Selvaraju et al. (2017), with its sign kept, on how the features differ from the average control's."""
    totals = case.zeros()
    for network in case.networks:
        layers = cam_layers(network, len(case.views))
        modules = [module for module, _, _ in layers]
        for piece, share in case.pieces(SLICES_AT_ONCE):
            with torch.no_grad():
                _, usual = _watched(case, network, modules, batch_of(case.control, piece))
            with torch.enable_grad():
                evidence, own = _watched(case, network, modules, batch_of(case.scan, piece))
                flat = iter(_gradients(evidence, [output for calls in own for output in calls]))
            slopes = [[next(flat) for _ in calls] for calls in own]
            for (_, view, axes), *found in zip(layers, own, usual, slopes, strict=True):
                features, control, slope = (_channels_first(torch.cat(each).detach(), axes) for each in found)
                within = (1, 2) if case.by_slice else (1, 2, 3)
                cells = (slope.mean(within, keepdim=True) * (features - control)).sum(0)
                target = totals[view][..., piece]
                voxels = interpolate(cells[None, None], target.shape, mode="trilinear")[0, 0]
                target += voxels * (cells.numel() / voxels.numel() * share / len(case.networks))
    return totals


def cam_layers(classifier: nn.Module, views: int) -> list[tuple[nn.Module, int, str]]:
    """The layers that a network names, each with its view and axes; or else its last 3D convolution."""
    network: Any = getattr(classifier, "network", classifier)
    convolutions = [(module, 0, "cxyz") for module in network.modules() if isinstance(module, nn.Conv3d)]
    named = network.cam_layers() if hasattr(network, "cam_layers") else []
    if not (layers := named or (convolutions[-1:] if views == 1 else [])):
        raise AlveusError("This model has no feature map for Grad-CAM. Leave out --explainer.")
    return list(layers)


def cam_views(case: Case) -> list[int]:
    """The views on which Grad-CAM's layers lie. Of the others it says nothing."""
    return [view for _, view, _ in cam_layers(case.networks[0], len(case.views))]


def _gradients(evidence: Tensor, of: Sequence[Tensor]) -> Sequence[Tensor]:
    if not evidence.requires_grad:
        raise NoGradientError("No gradient passes through this model. Give --explainer occlusion or lime.")
    return torch.autograd.grad(evidence.sum(), of, materialize_grads=True)


def _watched(
    case: Case, network: nn.Module, modules: Sequence[nn.Module], inputs: Sequence[Tensor]
) -> tuple[Tensor, list[list[Tensor]]]:
    """The evidence, and what each of these modules gave on the way to it: a large stack comes in parts."""
    outputs: dict[nn.Module, list[Tensor]] = {module: [] for module in modules}

    def keep(module: nn.Module, _: object, output: Tensor) -> Tensor:
        outputs[module].append(output if output.requires_grad else output.detach().requires_grad_())
        return outputs[module][-1].clone()  # the next layer may work in place

    hooks = [module.register_forward_hook(keep) for module in outputs]
    try:
        return case.evidence(network, inputs), [outputs[module] for module in modules]
    finally:
        for hook in hooks:
            hook.remove()


def _channels_first(features: Tensor, axes: str) -> Tensor:
    """(channels, x, y, z), from a batch whose other axes are `axes`.

    c is channels; x, y and z are the view's axes; t is a square of tokens over x and y, after any class
    tokens. Without a z, the batch is the slices.
    """
    if "t" in axes:
        at = axes.index("t") + 1
        side = isqrt(features.shape[at])
        features = features.narrow(at, -(side**2), side**2).unflatten(at, (side, side))
        axes = axes.replace("t", "xy")
    features, axes = (features[0], axes) if "z" in axes else (features, "z" + axes)
    for missing in sorted(set("xy") - set(axes)):
        features, axes = features[..., None], axes + missing
    return features.permute([axes.index(axis) for axis in "cxyz"])
