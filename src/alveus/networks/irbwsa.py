"""IRBwSA: parallel inverted residual bottlenecks, then self-attention (Ibrar et al., 2025)."""

import torch
from torch import Tensor, nn

from alveus.networks.resizer import bilinear

# Each step is a block of so many paths, and then 3x3 convolutions, each given as (channels, stride).
STEPS = (
    (6, [(8, 2)]),  # the block sees 8 x 227 x 227
    (5, [(16, 2)]),
    (4, [(16, 2)]),  # 16 x 57 x 57
    (3, [(32, 2)]),
    (2, [(64, 2)]),  # 32 x 15 x 15
    (1, [(64, 2)]),
    (2, [(128, 2), (128, 1), (256, 1)]),  # 64 x 4 x 4
    (2, [(512, 1)]),  # 256 x 2 x 2
)
# A ReLU before a norm can silence a channel in training. Should it wake later, this bounds its gain.
EPSILON = 1e-2
WORTH_FUSING = 40  # columns; shorter rows do not fill the CPU's vector registers for long enough


class IRBwSA(nn.Module):
    """From gray pictures in [0, 1], resized to `size`, to features. The paper's head is one linear layer."""

    features = 512

    def __init__(self, size: int = 227, dense: bool = False, attend_to_map: bool = False) -> None:
        """`dense` puts a linear layer before the attention; `attend_to_map` pools after it, not before."""
        super().__init__()
        self.size, self.attend_to_map = size, attend_to_map
        channels, layers = 8, [_conv_relu(3, 8, 1)]
        for paths, transitions in STEPS:
            layers.append(ParallelBottlenecks(channels, paths))
            for width, stride in transitions:
                layers.append(_conv_relu(channels, width, stride))
                channels = width
        self.body = nn.Sequential(*layers)
        self.dense = nn.Linear(channels, channels) if dense else nn.Identity()
        self.attention = nn.MultiheadAttention(channels, num_heads=4, batch_first=True)

    def forward(self, gray: Tensor) -> Tensor:
        tokens = self.body(centred_colour(bilinear(gray, self.size))).flatten(2).mT
        tokens = self.dense(tokens if self.attend_to_map else tokens.mean(dim=1, keepdim=True))
        return self.attention(tokens, tokens, tokens, need_weights=False)[0].mean(dim=1)

    @torch.no_grad()
    def standardise(self, gray: Tensor) -> None:
        """Start each plain convolution with outputs of mean 1 and variance 1 on these pictures.

        No norm follows them, so otherwise what tells one brain from another fades from layer to layer. Most
        outputs then pass the ReLU: the network starts nearly linear, and learns within a hundred steps.
        """
        x = centred_colour(bilinear(gray, self.size))
        for step in self.body:
            if isinstance(step, nn.Sequential):
                weight, bias = step.parameters()
                variance, mean = torch.var_mean(step[0](x), dim=(0, 2, 3))
                spread = (variance.mean() + 1e-8).sqrt()
                weight.div_(spread)
                bias.sub_(mean).div_(spread).add_(1)
            x = step(x)

    def cam_layers(self) -> list[tuple[nn.Module, int, str]]:
        """For Grad-CAM: the last block whose map is at least seven places wide, or else the first."""
        last = max((step for step in range(7) if self.size / 2**step > 6), default=0)
        return [(self.body[1 + 2 * last], 0, "cxy")]


class ParallelBottlenecks(nn.Module):
    """x plus several paths: 1x1 to twice the width, ReLU, norm, depthwise 3x3, ReLU, norm, 1x1 back.

    The paths lie side by side in one wide path. That is the same function of the same parameters.
    """

    def __init__(self, channels: int, paths: int) -> None:
        super().__init__()
        width = 2 * channels * paths
        self.expand = nn.Conv2d(channels, width, 1)
        self.first_norm = nn.BatchNorm2d(width, EPSILON)
        self.depthwise = nn.Conv2d(width, width, 3, padding=1, groups=width)
        self.second_norm = nn.BatchNorm2d(width, EPSILON)
        self.project = nn.Conv2d(width, channels, 1, bias=False)
        self.biases = nn.Parameter(torch.zeros(paths, channels))  # of each path's last convolution
        bound = 0.1 * (2 * channels) ** -0.5  # by one path's fan-in; small, so the block starts near x
        nn.init.uniform_(self.project.weight, -bound, bound)

    def forward(self, x: Tensor) -> Tensor:
        needs_plain = torch.compiler.is_compiling() or (torch.is_grad_enabled() and not self.training)
        if x.is_cpu and x.shape[3] >= WORTH_FUSING and not needs_plain:
            from alveus.networks.bottleneck_cpu import fused_path

            paths = fused_path(
                x, self.expand, self.first_norm, self.depthwise, self.second_norm, self.project
            )
        else:
            wide = self.first_norm(self.expand(x).relu_())
            paths = self.project(self.second_norm(self.depthwise(wide).relu_()))
        return x + paths + self.biases.sum(dim=0)[:, None, None]


def centred_colour(gray: Tensor) -> Tensor:
    """From one channel in [0, 1] to three in [-1, 1]."""
    return (2 * gray - 1).expand(-1, 3, -1, -1)


def _conv_relu(channels: int, width: int, stride: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(channels, width, 3, stride, padding=1), nn.ReLU(inplace=True))
