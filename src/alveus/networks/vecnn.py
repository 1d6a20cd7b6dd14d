"""VECNN (Zhao et al., 2024): a 3D ResNet-50 with the changes by which ConvNeXt follows a vision transformer.

With `stem="pooling"`, depths 3, 4, 6, 3 and `block="resnet"`, it is the 3D ResNet-50 that it began as.
"""

from collections.abc import Sequence
from typing import Literal

from torch import Tensor, nn

from alveus.networks.residual import Bottleneck, ResidualNetwork, conv_norm, pooling_stem

Stem = Literal["patch", "pooling"]
Block = Literal["vecnn", "resnet"]
Activation = Literal["gelu", "relu"]
PATCH = 4


class VECNN(ResidualNetwork):
    """From (batch, 1, X, Y, Z) to logits."""

    def __init__(
        self,
        classes: int,
        *,
        stem: Stem = "patch",
        depths: Sequence[int] = (3, 3, 9, 3),
        block: Block = "vecnn",
        convolutions: int = 3,  # in a row, in the middle of a block
        kernel: int = 3,
        dilation: int = 1,
        depthwise: bool = True,
        activation: Activation = "gelu",
        width: int = 64,
    ) -> None:
        act = GELU() if activation == "gelu" else nn.ReLU()

        def bottleneck(stage: int, inputs: int, inner: int, stride: int) -> Bottleneck:
            options = {"dilation": dilation, "groups": inner if depthwise else 1}
            strides = [1] * (convolutions - 1) + [stride]
            run = [conv_norm(3, inner, inner, kernel, stride=step, **options) for step in strides]
            middle = [*run, ChannelNorm(inner), act] if block == "vecnn" else [act, *run, act]
            return Bottleneck(3, inputs, inner, stride, nn.Sequential(*middle), act)

        first: nn.Module = (
            conv_norm(3, 1, width, PATCH, stride=PATCH, padding=0)
            if stem == "patch"
            else pooling_stem(conv_norm(3, 1, width, 7, stride=2), act)
        )
        super().__init__(first, bottleneck, depths, width, classes)


class ChannelNorm(nn.LayerNorm):
    """Layer norm over the channels of each voxel."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.movedim(1, -1)).movedim(-1, 1)


class GELU(nn.GELU):
    """With the channels as the last axis, where they are in memory, torch uses a kernel twice as fast."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.movedim(1, -1)).movedim(-1, 1)
