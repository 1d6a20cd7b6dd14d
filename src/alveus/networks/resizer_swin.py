"""The Resizer Swin Transformer: colouriser, learned resizer, Swin (Huang et al., 2023)."""

from torch import Tensor, nn

from alveus.networks.colouriser import Colouriser, coloured
from alveus.networks.resizer import Resizer, bilinear

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_SPREAD = (0.229, 0.224, 0.225)


class ResizerSwin(nn.Module):
    """From gray pictures in [0, 1] to logits. `swin` takes `size` pixels square and gives pooled features."""

    def __init__(
        self,
        swin: nn.Module,
        head: nn.Module,
        size: int,
        resizer: bool = True,
        colouriser: Colouriser | None = None,
    ) -> None:
        super().__init__()
        self.size = size
        self.colouriser = colouriser
        self.resizer = Resizer(size) if resizer else None
        self.swin, self.head = swin, head

    def forward(self, gray: Tensor, chroma: Tensor | None = None) -> Tensor:
        """`chroma` is the colouriser's output where that is known: (n, 1, a's rows and then b's, columns)."""
        if chroma is not None:
            rgb = coloured(gray, chroma[:, 0].unflatten(1, (2, -1)))
        elif self.colouriser is not None:
            rgb = coloured(gray, self.colouriser(gray))
        else:
            rgb = gray.expand(-1, 3, -1, -1)
        rgb = bilinear(rgb, self.size) if self.resizer is None else self.resizer(rgb)
        mean, spread = gray.new_tensor([IMAGENET_MEAN, IMAGENET_SPREAD])[..., None, None]
        return self.head(self.swin((rgb - mean) / spread))

    def cam_layers(self) -> list[tuple[nn.Module, int, str]]:
        """For Grad-CAM: the last stage that still has seven tokens along a side, or else the first."""
        stages = list(self.swin.get_submodule("layers").children())
        last = max((stage for stage in range(len(stages)) if self.size // (4 * 2**stage) >= 7), default=0)
        return [(stages[last], 0, "xyc")]

    def extra_repr(self) -> str:
        return f"size={self.size}"
