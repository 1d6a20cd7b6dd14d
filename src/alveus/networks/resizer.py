"""A learned image resizer (Talebi and Milanfar, 2021)."""

from torch import Tensor, nn
from torch.nn.functional import interpolate

FILTERS = 16
SLOPE = 0.2


def bilinear(images: Tensor, size: int) -> Tensor:
    return images if images.shape[2:] == (size, size) else interpolate(images, (size, size), mode="bilinear")


class Resizer(nn.Module):
    """Bilinear resizing of colour images plus a learned correction, which starts at zero."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size
        self.before = nn.Sequential(
            nn.Conv2d(3, FILTERS, 7, padding=3),
            nn.LeakyReLU(SLOPE, inplace=True),
            nn.Conv2d(FILTERS, FILTERS, 1),
            nn.LeakyReLU(SLOPE, inplace=True),
            nn.BatchNorm2d(FILTERS),
        )
        self.block = nn.Sequential(_conv_norm(), nn.LeakyReLU(SLOPE, inplace=True), _conv_norm())
        self.after = _conv_norm()
        self.correction = nn.Conv2d(FILTERS, 3, 7, padding=3)
        for parameter in self.correction.parameters():
            nn.init.zeros_(parameter)

    def forward(self, images: Tensor) -> Tensor:
        features = bilinear(self.before(images), self.size)
        refined = features + self.after(features + self.block(features))
        return bilinear(images, self.size) + self.correction(refined)


def _conv_norm() -> nn.Module:
    return nn.Sequential(nn.Conv2d(FILTERS, FILTERS, 3, padding=1, bias=False), nn.BatchNorm2d(FILTERS))
