"""Colour from lightness, as a choice among bins of the Lab plane (Zhang, Isola and Efros, 2016)."""

import re
from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

BINS = 313
ANNEALING = 0.38  # between the mean colour, at 1, and the likeliest bin, at 0
PUBLISHED_SCALE = 110  # the published network's last layer gives a and b in these units
# Each group's convolutions, its width as a multiple of the first's, its last stride, and its dilation.
GROUPS = ((2, 1, 2, 1), (2, 2, 2, 1), (3, 4, 2, 1), (3, 8, 1, 1), (3, 8, 1, 2), (3, 8, 1, 2), (3, 8, 1, 1))
WHITE = (0.95047, 1.0, 1.08883)  # D65, in XYZ
RGB_FROM_XYZ = (
    (3.240481, -1.537152, -0.498536),
    (-0.969255, 1.87599, 0.041556),
    (0.055647, -0.204041, 1.057311),
)


class Colouriser(nn.Module):
    """From gray pictures, whose values are taken as L / 100, to a and b at a quarter of their size."""

    centres: Tensor  # (bins, 2): each bin's a and b
    temperature: Tensor
    pixels: Tensor  # the side to which it stretches any picture: that of its training crops; or 0 for none

    def __init__(self, width: int = 64, pixels: int = 0) -> None:
        super().__init__()
        self.width, self.groups = width, nn.Sequential()
        channels = 1
        for count, multiple, last_stride, dilation in GROUPS:
            layers: list[nn.Module] = []
            for stride in [1] * (count - 1) + [last_stride]:
                layers += [
                    nn.Conv2d(channels, multiple * width, 3, stride, dilation, dilation),
                    nn.ReLU(True),
                ]
                channels = multiple * width
            self.groups.append(nn.Sequential(*layers, nn.BatchNorm2d(channels)))
        half = channels // 2
        layers = [nn.ConvTranspose2d(channels, half, 4, stride=2, padding=1), nn.ReLU(True)]
        for _ in range(2):
            layers += [nn.Conv2d(half, half, 3, padding=1), nn.ReLU(True)]
        self.groups.append(nn.Sequential(*layers, nn.Conv2d(half, BINS, 1)))
        self.register_buffer("centres", torch.zeros(BINS, 2))
        self.register_buffer("temperature", torch.tensor(ANNEALING))
        self.register_buffer("pixels", torch.tensor(pixels))
        self.side = pixels  # as a plain number, which export can follow
        self.register_load_state_dict_post_hook(_read_side)

    def forward(self, gray: Tensor) -> Tensor:
        if not self.side:
            return annealed_mean(self.groups(gray - 0.5), self.centres, self.temperature)
        # A network that has met the edges at one distance gives wild colours at another.
        rows, columns = gray.shape[2:]
        logits = self.groups(_stretched(gray, self.side, self.side) - 0.5)
        chroma = annealed_mean(logits, self.centres, self.temperature)
        return _stretched(chroma, 2 * -(-rows // 8), 2 * -(-columns // 8))

    @classmethod
    def from_state(cls, state: Mapping[str, Tensor]) -> "Colouriser":
        """From the state of this class, or of the authors' PyTorch release, which has a plain softmax."""
        state = {
            re.sub(r"^model(\d)", lambda found: f"groups.{int(found[1]) - 1}", name): tensor
            for name, tensor in state.items()
        }
        if "model_out.weight" in state:
            state["centres"] = PUBLISHED_SCALE * state.pop("model_out.weight").flatten(1).T
            state["temperature"] = torch.tensor(1.0)
            state["pixels"] = torch.tensor(0)
        colouriser = cls(width=len(state["groups.0.0.weight"]))
        colouriser.load_state_dict(state)
        return colouriser


def _read_side(colouriser: Colouriser, _: object) -> None:
    colouriser.side = int(colouriser.pixels)


def _stretched(pictures: Tensor, rows: int, columns: int) -> Tensor:
    """Bilinear with antialiasing, as products, which ONNX can hold."""

    def weights(old: int, new: int) -> Tensor:
        places = (torch.arange(new)[:, None] + 0.5) * (old / new) - 0.5
        near = (1 - (places - torch.arange(old)).abs() / max(old / new, 1)).relu()
        return (near / near.sum(1, keepdim=True)).to(pictures)

    return weights(pictures.shape[2], rows) @ pictures @ weights(pictures.shape[3], columns).T


def annealed_mean(logits: Tensor, centres: Tensor, temperature: Tensor | float = ANNEALING) -> Tensor:
    """From (n, bins, rows, columns) to a and b, (n, 2, rows, columns)."""
    return ((logits.movedim(1, -1).float() / temperature).softmax(dim=-1) @ centres).movedim(-1, 1)


def coloured(gray: Tensor, chroma: Tensor) -> Tensor:
    """sRGB in [0, 1] from L / 100, (n, 1, rows, columns), and from a and b at any size, (n, 2, ...)."""
    a, b = interpolate(chroma.float(), gray.shape[2:], mode="bilinear").unbind(dim=1)
    y = (100 * gray[:, 0] + 16) / 116
    roots = torch.stack([y + a / 500, y, y - b / 200], dim=-1)
    xyz = torch.where(roots > 6 / 29, roots**3, (roots - 4 / 29) * 108 / 841) * roots.new_tensor(WHITE)
    light = (xyz @ xyz.new_tensor(RGB_FROM_XYZ).T).float().clamp(0, 1)
    dark = 0.0031308  # under which sRGB is linear; the power's slope is endless at 0
    rgb = torch.where(light > dark, 1.055 * light.clamp(min=dark) ** (1 / 2.4) - 0.055, 12.92 * light)
    return rgb.movedim(-1, 1)
