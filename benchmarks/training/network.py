"""The networks that alveus and its peers all train, and the settings that they share. It needs only torch."""

from itertools import pairwise

import torch
from torch import Tensor, nn

SIZE = 48  # voxels along each axis of the brain's box
DEGREES, SCALE = 10, 0.1  # each scan is either turned and scaled, or mirrored half of the time
BATCH, LEARNING_RATE = 8, 1e-3  # of Adam, as ClinicaDL has no AdamW
CHANNELS = (1, 8, 16, 32, 64)
DEPTHS, WIDTH = (3, 3, 9, 3), 64


def conv4_fc3(classes: int) -> nn.Module:
    """ClinicaDL's kind of CNN (Wen et al., 2020), with one block fewer for a smaller input."""
    blocks = [
        nn.Sequential(
            nn.Conv3d(before, after, 3, padding=1), nn.BatchNorm3d(after), nn.ReLU(), nn.MaxPool3d(2)
        )
        for before, after in pairwise(CHANNELS)
    ]
    features = CHANNELS[-1] * (SIZE // 2 ** len(blocks)) ** 3
    head = [nn.Linear(features, 128), nn.ReLU(), nn.Linear(128, 32), nn.ReLU(), nn.Linear(32, classes)]
    return nn.Sequential(*blocks, nn.Flatten(), nn.Dropout(0.5), *head)


def vecnn(classes: int) -> nn.Module:
    """VECNN (Zhao et al., 2024) in torch's own layers, as a user of any of the tools would write it."""
    layers, channels = [_conv_norm(1, WIDTH, 4, 4)], WIDTH
    for stage, depth in enumerate(DEPTHS):
        for position in range(depth):
            layers.append(_Block(channels, WIDTH << stage, 2 if stage and not position else 1))
            channels = 4 * WIDTH << stage
    return nn.Sequential(*layers, nn.AdaptiveAvgPool3d(1), nn.Flatten(), nn.Linear(channels, classes))


class _Block(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        run = [_conv_norm(width, width, 3, step, padding=1, groups=width) for step in (1, 1, stride)]
        self.filter, self.norm = nn.Sequential(_conv_norm(inputs, width), *run), nn.LayerNorm(width)
        self.expand = _conv_norm(width, 4 * width)
        self.shortcut = nn.Identity() if inputs == 4 * width else _conv_norm(inputs, 4 * width, 1, stride)
        if stride == 1:
            nn.init.zeros_(self.expand[1].weight)

    def forward(self, x: Tensor) -> Tensor:
        filtered = nn.functional.gelu(self.norm(self.filter(x).movedim(1, -1))).movedim(-1, 1)
        return nn.functional.gelu(self.expand(filtered) + self.shortcut(x))


def _conv_norm(inputs: int, outputs: int, kernel: int = 1, stride: int = 1, **options: int) -> nn.Sequential:
    convolution = nn.Conv3d(inputs, outputs, kernel, stride, bias=False, **options)
    return nn.Sequential(convolution, nn.BatchNorm3d(outputs))


def peers_use_bf16(name: str) -> bool:
    """Where the hardware has it, but not for VECNN: torch's kernels for its smallest maps then give NaN."""
    return name != "vecnn" and torch.cpu._is_avx512_bf16_supported()


NETWORKS = {make.__name__: make for make in (conv4_fc3, vecnn)}
