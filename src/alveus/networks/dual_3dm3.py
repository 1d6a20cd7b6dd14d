"""Dual-3DM3-AD (Khan et al., 2024): segment, encode each modality, aggregate four scales, attend, classify.

The stages pass lists of maps, each (slices of all scans, channels, rows, columns).
"""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d
from torch.utils.checkpoint import checkpoint

from alveus.networks.dense_aggregator import DenseAggregator
from alveus.networks.mixed_transformer import SelfAttention
from alveus.networks.slicewise import Slicewise

TISSUES = ("background", "csf", "gm", "wm")  # the segmenter's classes
HEADS = 4
FLOOR = 0.1  # of the channels' mean variance, added to each one's, lest a nearly dead channel be blown up
PIXELS_WITH_GRADIENTS = 120_000  # at once, in an explanation: the default stack, or 3 of the paper's slices
BLUR = 0.017  # sigma, as a share of a slice's side: about 8 mm at half maximum, which hides single sulci
MEAN, SPREAD = 0.9, 0.45  # ImageNet's, for pictures in which 2 is white


class TissueMasking(nn.Module):
    """A picture of three channels for each modality, dimmed wherever there is no gray or white matter."""

    priors: Tensor

    def __init__(self, segmenter: nn.Module | None, eyes: int, size: int, slices: int) -> None:
        """The segmenter reads the first modality. Without one, `priors` is to be filled in."""
        super().__init__()
        self.segmenter, self.eyes = segmenter, eyes
        if segmenter is None:
            self.register_buffer("priors", torch.ones(slices, 1, size, size))

    def forward(self, pictures: Sequence[Tensor], place: Tensor) -> list[Tensor]:
        scans = torch.cat(list(pictures), dim=1).split(self.eyes, dim=1)
        if self.segmenter is None:
            tissue = self.priors[place]
        else:
            tissue = self.segmenter(scans[0]).softmax(dim=1)[:, TISSUES.index("gm") :].sum(1, keepdim=True)
        return [_normalised(scan * tissue) for scan in scans]


class TissueVolumes(TissueMasking):
    """For slices after the warp. A T1 becomes its local volumes of CSF, gray and white matter, one a channel.

    The last picture is how much larger each place was before the warp.
    """

    segmenter: nn.Module

    def forward(self, pictures: Sequence[Tensor], place: Tensor) -> list[Tensor]:
        t1, *pets = torch.cat(list(pictures[:-1]), dim=1).split(self.eyes, dim=1)
        tissues = _blurred(self.segmenter(t1).softmax(dim=1)[:, 1:])
        volumes = torch.log2(
            1 + tissues * pictures[-1]
        )  # lest ventricles of many times the size outshine all
        return [_normalised(scan) for scan in (volumes, *(pet * tissues[:, 1:].sum(1, True) for pet in pets))]


def _normalised(pictures: Tensor) -> Tensor:
    return ((pictures - MEAN) / SPREAD).expand(-1, 3, -1, -1)


def _blurred(squares: Tensor) -> Tensor:
    places = torch.linspace(0, 1 / BLUR, squares.shape[-1], device=squares.device)
    weights = (-0.5 * (places[:, None] - places) ** 2).softmax(dim=1)
    return weights @ squares @ weights.T


class Centring(nn.Module):
    """One scale's features as deviations from the training people's, in the same place of the same slice."""

    mean: Tensor
    spread: Tensor

    def __init__(self, channels: int, size: int, slices: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(slices, size, size, channels))
        self.register_buffer("spread", torch.ones(channels))

    def forward(self, maps: Tensor, place: Tensor) -> Tensor:
        return ((maps.permute(0, 2, 3, 1) - self.mean[place]) / self.spread).permute(0, 3, 1, 2)

    def fit(self, stacks: Iterable[Tensor]) -> None:
        """To each training scan's (slices, channels, rows, columns), one at a time (Welford's method)."""
        mean, squares, count = torch.zeros_like(self.mean), torch.zeros_like(self.spread), 0
        for count, stack in enumerate(stacks, 1):
            deviation = stack.permute(0, 2, 3, 1) - mean
            mean += deviation / count
            squares += deviation.square().mean(dim=(0, 1, 2)) * (count - 1) / count
        variance = squares / count
        self.mean, self.spread = mean, (variance + FLOOR * variance.mean() + 1e-12).sqrt()


class FrozenEncoders(nn.Module):
    """Pretrained encoders have the same weights, so a sum could not tell the modalities apart.

    Side by side, each modality has its own share of the aggregator's projections, which add them up.
    """

    def __init__(self, each: Sequence[nn.Module], channels: Sequence[int], size: int, slices: int) -> None:
        super().__init__()
        self.each = nn.ModuleList(each).requires_grad_(False)
        self.channels = [len(each) * count for count in channels]
        self.centring = nn.ModuleList(
            Centring(count, size // 4 // 2**scale, slices) for scale, count in enumerate(self.channels)
        )

    def forward(self, scans: Sequence[Tensor], place: Tensor) -> list[Tensor]:
        scales = zip(*(encode(scan) for encode, scan in zip(self.each, scans, strict=True)), strict=True)
        return [
            centre(torch.cat(maps, dim=1), place) for centre, maps in zip(self.centring, scales, strict=True)
        ]


class SummedEncoders(nn.Module):
    """An encoder for each modality, whose maps are added at each scale."""

    def __init__(self, each: Sequence[nn.Module], channels: Sequence[int]) -> None:
        super().__init__()
        self.each, self.channels = nn.ModuleList(each), list(channels)

    def forward(self, scans: Sequence[Tensor]) -> list[Tensor]:
        scales = zip(*(encode(scan) for encode, scan in zip(self.each, scans, strict=True)), strict=True)
        return [sum(others, first) for first, *others in scales]


class Head(nn.Module):
    """From four scales to logits. `stride` pools the aggregator's map ahead of the attention."""

    def __init__(self, channels: Sequence[int], classes: int, width: int = 96, stride: int = 1) -> None:
        super().__init__()
        self.stride = stride
        self.aggregator = DenseAggregator(channels, width)
        self.attention = SelfAttention(width, HEADS)
        self.linear = nn.Linear(width, classes)

    def forward(self, scales: Sequence[Tensor]) -> Tensor:
        maps = avg_pool2d(self.aggregator(scales), self.stride, ceil_mode=True)
        return self.linear(self.attention(maps.flatten(2).mT).mean(dim=1))


class SliceClassifier(nn.Module):
    """Logits for single slices, in two parts, so that training need run the fixed one only once."""

    def __init__(self, masking: TissueMasking, encoders: FrozenEncoders | SummedEncoders, head: Head) -> None:
        super().__init__()
        self.masking, self.encoders, self.head = masking, encoders, head

    def forward(self, *inputs: Tensor) -> Tensor:
        """A batch of pictures for each view, and last each picture's place in its stack."""
        maps = self.fixed(inputs[:-1], inputs[-1].flatten())
        return self.head(maps if isinstance(self.encoders, FrozenEncoders) else self.encoders(maps))

    def fixed(self, pictures: Sequence[Tensor], place: Tensor) -> list[Tensor]:
        scans = self.masking(pictures, place)
        return list(self.encoders(scans, place) if isinstance(self.encoders, FrozenEncoders) else scans)

    def learned(self) -> nn.Module:
        """What follows `fixed`."""
        return (
            self.head
            if isinstance(self.encoders, FrozenEncoders)
            else nn.Sequential(self.encoders, self.head)
        )


class Dual3DM3(Slicewise):
    """From stacks, (batch, rows, columns, slices), to the mean of their slices' logits."""

    network: SliceClassifier

    def each_slice(self, *stacks: Tensor) -> Tensor:
        """An explanation cannot cut the stack, as places matter. So it is cut here, to bound the memory."""
        batch, rows, columns, slices = stacks[0].shape
        inputs = (*stacks, torch.arange(slices, device=stacks[0].device).expand(batch, 1, 1, -1))
        score, size = super().each_slice, max(PIXELS_WITH_GRADIENTS // (rows * columns), 1)
        if self.training or not torch.is_grad_enabled() or torch.compiler.is_compiling() or slices <= size:
            return score(*inputs)
        parts = zip(*(each.split(size, dim=-1) for each in inputs), strict=True)
        if any(stack.requires_grad for stack in stacks):
            return torch.cat([checkpoint(score, *part, use_reentrant=False) for part in parts], dim=1)
        return torch.cat([score(*part) for part in parts], dim=1)

    def cam_layers(self) -> list[tuple[nn.Module, int, str]]:
        """The aggregator's map has seen every modality; it is laid on the middle view of the first."""
        return [(self.network.head.aggregator, self.network.masking.eyes // 2, "cxy")]
