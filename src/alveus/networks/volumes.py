"""What stands between a batch of volumes, (batch, X, Y, Z), and a network that takes channels."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from alveus.networks.residual import ResidualNetwork

SMALLEST_CAM = 6  # cells across a map that can still show where something is


class OnVolumes(nn.Module):
    """A 3D network gets each volume as one channel. A 2D network gets its coronal slices as channels."""

    def __init__(self, network: nn.Module, scaling: nn.Module, size: int, coronal: bool) -> None:
        super().__init__()
        self.scaling, self.network, self.size, self.coronal = scaling, network, size, coronal

    def forward(self, volumes: Tensor) -> Tensor:
        volumes = self.scaling(volumes)
        return self.network(volumes.transpose(1, 2) if self.coronal else volumes[:, None])

    def cam_layers(self) -> list[tuple[nn.Module, int, str]]:
        """For Grad-CAM: the last stage whose map is fine enough, the view that it sees, and its axes."""
        if not isinstance(self.network, ResidualNetwork):
            return _last(self.network, nn.Conv3d, "cxyz")
        stage = sum(self.size / stride >= SMALLEST_CAM for stride in (8, 16, 32))
        return [(self.network.stages[stage], 0, "cxz" if self.coronal else "cxyz")]


class OnPictures(nn.Module):
    """A 2D network gets each picture, which is a stack of one slice, as one channel."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, pictures: Tensor) -> Tensor:
        return self.network(pictures[:, None, :, :, 0])

    def cam_layers(self) -> list[tuple[nn.Module, int, str]]:
        return _last(self.network, nn.Conv2d, "cxy")


class Standardise(nn.Module):
    """How a scan departs from the training scans' mean. With `relative`, each is first divided by its own."""

    mean: Tensor
    spread: Tensor

    def __init__(self, shape: Sequence[int], relative: bool = True) -> None:
        super().__init__()
        self.relative = relative
        self.register_buffer("mean", torch.zeros(*shape))
        self.register_buffer("spread", torch.ones(()))

    def forward(self, volumes: Tensor) -> Tensor:
        return (self._scaled(volumes.to(self.mean.dtype)) - self.mean).div_(self.spread)

    def fit(self, volumes: Iterable[Tensor], mirrored: bool) -> None:
        """With `mirrored`, each volume counts along with its mirror image."""
        total, squares, count = torch.zeros_like(self.mean, dtype=torch.float64), 0.0, 0
        for volume in volumes:
            relative = self._scaled(volume.double())
            total, squares, count = total + relative, squares + float(relative.square().sum()), count + 1
        mean = (total + total.flip(0) if mirrored else 2 * total) / (2 * count)
        variance = (squares / count - mean.square().sum()) / mean.count_nonzero().clamp(min=1)
        self.mean.copy_(mean)
        self.spread.copy_(variance.clamp(min=1e-12).sqrt())

    def _scaled(self, volumes: Tensor) -> Tensor:
        return (
            volumes / volumes.mean((-3, -2, -1), keepdim=True).clamp(min=1e-6) if self.relative else volumes
        )


def _last(network: nn.Module, kind: type, axes: str) -> list[tuple[nn.Module, int, str]]:
    return [(module, 0, axes) for module in network.modules() if isinstance(module, kind)][-1:]
