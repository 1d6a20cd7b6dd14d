"""ResNet's skeleton (He et al., 2016), in two or three dimensions, around any middle operation."""

from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from alveus.networks.convolution import Conv2d, Conv3d

EXPANSION = 4
MOMENTUM = 0.1
CONVOLUTION: dict[int, type[Conv2d | Conv3d]] = {2: Conv2d, 3: Conv3d}
MAX_POOL = {2: nn.MaxPool2d, 3: nn.MaxPool3d}


class BatchNorm(nn.modules.batchnorm._BatchNorm):
    """Its running statistics follow the first batches closely, and only then take torch's momentum.

    With that from the start, they are still far from true after the few dozen steps of a small cohort.
    """

    momentum: float

    def __init__(self, channels: int) -> None:
        super().__init__(channels, momentum=1.0)

    def forward(self, x: Tensor) -> Tensor:
        if self.training and self.momentum > MOMENTUM:
            self.momentum = max(MOMENTUM, 3 / (4 + int(self.num_batches_tracked)))  # type: ignore[arg-type]
        return super().forward(x)

    def _check_input_dim(self, x: Tensor) -> None:
        """It takes any number of axes."""


class ConvNorm(nn.Module):
    """A convolution without a bias, then batch norm."""

    def __init__(self, conv: nn.Conv2d | nn.Conv3d) -> None:
        super().__init__()
        self.conv = conv
        self.norm = BatchNorm(conv.out_channels)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.conv(x))

    def fused(self) -> nn.Conv2d | nn.Conv3d:
        return fuse_conv_bn_eval(self.conv, self.norm)


def conv_norm(dimensions: int, inputs: int, outputs: int, kernel: int = 1, **options: Any) -> ConvNorm:
    """Padded to keep the size, unless the options say otherwise."""
    options.setdefault("padding", kernel // 2 * options.get("dilation", 1))
    return ConvNorm(CONVOLUTION[dimensions](inputs, outputs, kernel, bias=False, **options))


class Bottleneck(nn.Module):
    """A 1x1 convolution down to `width`, the middle operation, a 1x1 convolution up again, and a shortcut."""

    def __init__(
        self, dimensions: int, inputs: int, width: int, stride: int, middle: nn.Module, activation: nn.Module
    ) -> None:
        super().__init__()
        outputs = EXPANSION * width
        self.reduce = conv_norm(dimensions, inputs, width)
        self.middle = middle  # with its own activations, and the stride
        self.expand = conv_norm(dimensions, width, outputs)
        same_shape = (inputs, stride) == (outputs, 1)
        self.shortcut = nn.Identity() if same_shape else conv_norm(dimensions, inputs, outputs, stride=stride)
        self.activation, self.stride = activation, stride

    def forward(self, x: Tensor) -> Tensor:
        return self.activation(self.expand(self.middle(self.reduce(x))).add_(self.shortcut(x)))


class ResidualNetwork(nn.Module):
    """A stem, four stages of bottlenecks, a global mean and a linear head."""

    def __init__(
        self,
        stem: nn.Module,
        block: Callable[[int, int, int, int], Bottleneck],  # of the stage (from 0), inputs, width and stride
        depths: Sequence[int],
        width: int,
        classes: int,
    ) -> None:
        super().__init__()
        self.stem, self.stages, inputs = stem, nn.Sequential(), width
        for stage, depth in enumerate(depths):
            self.stages.append(blocks := nn.Sequential())
            for position in range(depth):
                blocks.append(block(stage, inputs, width << stage, 2 if stage and not position else 1))
                inputs = EXPANSION * width << stage
        self.head = nn.Linear(inputs, classes)

    def features(self, x: Tensor) -> Tensor:
        return self.stages(self.stem(x))  # (batch, channels, *size)

    def forward(self, x: Tensor) -> Tensor:
        # With the channels last here too, the gradient comes back through the stages in their own layout.
        return self.head(self.features(x).movedim(1, -1).flatten(1, -2).mean(1))

    def blocks(self) -> Iterator[Bottleneck]:
        return (module for module in self.stages.modules() if isinstance(module, Bottleneck))

    def start_shallow(self) -> None:
        """Silence the residual branches, so that depth comes into play only as training needs it.

        Not those with a stride: their shortcuts skip most places, and alone could miss the whole brain.
        """
        for block in self.blocks():
            if block.stride == 1:
                nn.init.zeros_(block.expand.norm.weight)


def pooling_stem(conv: ConvNorm, activation: nn.Module) -> nn.Sequential:
    """ResNet's: a 7-wide convolution of stride 2, and then max pooling."""
    pool = MAX_POOL[len(conv.conv.kernel_size)](3, stride=2, padding=1)
    return nn.Sequential(OrderedDict(conv=conv, activation=activation, pool=pool))


def fuse(network: nn.Module) -> nn.Module:
    """Put each part that has a `fused()` form in that form. For a network in eval mode, which is changed."""
    if hasattr(network, "fused"):
        return network.fused()  # type: ignore[operator]
    for name, child in network.named_children():
        setattr(network, name, fuse(child))
    return network
