"""deepbet's 3D LinkNet (Fisch et al., 2024), which tells brain from head. Names follow its weights."""

import torch
from torch import Tensor, nn
from torch.nn.functional import conv3d, pad


class Norm(nn.Module):
    """Instance normalisation of one image. Batch norm's kernel is the fast one for channels-last."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.batch_norm(x, None, None, None, None, True, 0.0, 1e-5, True)


class Convolution(nn.Conv3d):
    def __init__(self, inputs: int, outputs: int, stride: int = 1, bias: bool = False) -> None:
        super().__init__(inputs, outputs, 3, stride, 1, bias=bias)

    def forward(self, x: Tensor) -> Tensor:
        if x.is_cpu and torch.backends.mkldnn.is_available():  # torch picks a slow kernel for a batch of one
            return torch.mkldnn_convolution(x, self.weight, self.bias, (1, 1, 1), self.stride, (1, 1, 1), 1)
        return super().forward(x)


def unit(layer: nn.Module) -> nn.Sequential:
    return nn.Sequential(layer, Norm(), nn.ReLU(inplace=True))


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.double_conv = nn.Sequential(
            *unit(Convolution(inputs, outputs, stride)),
            Convolution(outputs, outputs),
            Norm(),
        )
        shortcut = [nn.Conv3d(inputs, outputs, 1, stride, bias=False), Norm()] if stride > 1 else []
        self.downsample = nn.Sequential(*shortcut)

    def forward(self, x: Tensor) -> Tensor:
        return self.double_conv(x).add_(self.downsample(x)).relu_()


class Down(nn.Sequential):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.block1 = Residual(inputs, outputs, stride)
        self.block2 = Residual(outputs, outputs)


class Up(nn.Sequential):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        narrow = inputs // 4
        self.conv1 = unit(nn.Conv3d(inputs, narrow, 1, bias=False))
        self.tp_conv = unit(nn.ConvTranspose3d(narrow, narrow, 3, stride, 1, stride - 1, bias=False))
        self.conv2 = unit(nn.Conv3d(narrow, outputs, 1, bias=False))


class Stem(nn.Conv3d):
    """A 7x7x7 convolution of stride 2, run faster as 4x4x4 on blocks of 2x2x2 voxels."""

    def __init__(self) -> None:
        super().__init__(1, 16, 7, 2, 3, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return conv3d(self._blocks(pad(x, (4, 2) * 3)), self._blocks(pad(self.weight, (1, 0) * 3)))

    @staticmethod
    def _blocks(x: Tensor) -> Tensor:  # (N, 1, 2X, 2Y, 2Z) -> (N, 8, X, Y, Z), channels-last
        count, _, *sizes = x.shape
        split = x.reshape(count, sizes[0] // 2, 2, sizes[1] // 2, 2, sizes[2] // 2, 2)
        return split.permute(0, 1, 3, 5, 2, 4, 6).flatten(4).permute(0, 4, 1, 2, 3)


class BrainMaskNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.init = nn.Sequential(Stem(), Norm(), nn.MaxPool3d(3, 2, 1), nn.ReLU(inplace=True))
        self.down0, self.down1 = Down(16, 16, 1), Down(16, 32, 2)
        self.down2, self.down3 = Down(32, 64, 2), Down(64, 128, 2)
        self.up0, self.up1, self.up2, self.up3 = Up(128, 64, 2), Up(64, 32, 2), Up(32, 16, 2), Up(16, 16, 1)
        self.tp_conv1 = unit(nn.ConvTranspose3d(16, 8, 3, 2, 1, 1))
        self.conv = unit(Convolution(8, 8, bias=True))
        self.tp_conv2 = nn.ConvTranspose3d(8, 2, 2, 2)

    def forward(self, head: Tensor) -> Tensor:
        """(X, Y, Z), each a multiple of 32 -> the log odds of brain at each voxel."""
        skips = [self.init(head[None, None])]
        for down in (self.down0, self.down1, self.down2, self.down3):
            skips.append(down(skips[-1]))
        x = skips.pop()
        for up in (self.up0, self.up1, self.up2, self.up3):
            x = up(x).add_(skips.pop())
        scores = self.tp_conv2(self.conv(self.tp_conv1(x)))[0]
        return scores[1] - scores[0]
