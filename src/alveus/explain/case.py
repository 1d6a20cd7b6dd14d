"""What every explainer is asked: why does this scan score higher, or lower, than the average control?"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from alveus.imaging.resample import Grid
from alveus.methods.method import Method, Task
from alveus.views.measures import Measures
from alveus.views.scans import Scan, Scans, View

PICTURE_MM = 200.0  # a 2D image has no scale, so it is taken to be about as wide as a head
MOST_CONTROLS = 100  # scans in the average, which is steady by then


@dataclass(frozen=True, eq=False)
class Case:
    networks: Sequence[nn.Module]  # one for each fold
    views: Sequence[View]
    grids: Sequence[Grid]
    scan: Sequence[Tensor]  # each view, (X, Y, Z)
    control: Sequence[Tensor]  # the average control in each view
    contrast: Tensor  # (classes,): turns logits into log-odds against the control class
    by_slice: bool = False
    is_picture: bool = False
    allows_bf16: bool = False
    seed: int = 0  # of LIME's samples

    def evidence(self, network: nn.Module, inputs: Sequence[Tensor]) -> Tensor:
        """(batch,): log-odds against the control class."""
        return (network(*inputs) * self.contrast).sum(dim=-1)  # a matrix product would be rounded to bf16

    def pieces(self, slices: int) -> Iterator[tuple[slice, float]]:
        """Runs of slices that can be scored alone, with their shares of the score; or else the whole scan."""
        depth = self.scan[0].shape[-1]
        if not self.by_slice:
            yield slice(None), 1.0
            return
        for start in range(0, depth, slices):
            yield slice(start, start + slices), min(slices, depth - start) / depth

    def zeros(self) -> list[Tensor]:
        return [torch.zeros_like(view) for view in self.scan]

    def is_regional(self, view: int) -> bool:
        """Whether it holds a value for each region of the default atlas, in order. Unknown ones are NaN."""
        return isinstance(self.views[view], Measures)

    def by_modality(self) -> list[list[int]]:
        """The numbers of the views that can be explained: those of the scan, and those of its paired PET."""
        placed = [n for n, view in enumerate(self.views) if has_places(view)]
        known = [n for n in placed if not self.control[n].isnan().all()]
        groups = [[n for n in known if self.views[n].pet == pet] for pet in (False, True)]
        return [group for group in groups if group]


def has_places(view: View) -> bool:
    """Whether its values lie somewhere in the head, as age and sex do not."""
    return bool(view.alignment) or isinstance(view, Measures)


def case_of(
    scan: Scan,
    networks: Sequence[nn.Module],
    method: Method,
    task: Task,
    control: Sequence[np.ndarray],
    probabilities: np.ndarray,
) -> Case:
    """With several patient classes, each counts by its share of the scan's `probabilities`."""
    device, views = scan.compute.torch_device(), method.views(task)
    volumes = [scan.view(view) for view in views]
    own = [torch.tensor(volume.data, dtype=torch.float32, device=device) for volume in volumes]
    others = np.maximum(probabilities[1:], 1e-12)
    return Case(
        [network.to(device) for network in networks],
        views,
        [picture_grid(each.data.shape) if scan.is_picture else Grid.of(each) for each in volumes],
        own,
        [
            torch.tensor(mean, device=device) if has_places(view) else values
            for view, mean, values in zip(views, control, own, strict=True)
        ],
        torch.tensor([-1, *others / others.sum()], dtype=torch.float32, device=device),
        method.by_slice and not scan.is_picture,
        scan.is_picture,
        not method.quick and scan.compute.uses_bf16(),
    )


def average_control(controls: Scans, views: Sequence[View]) -> list[np.ndarray]:
    """Each view's mean over these visits, or a fixed draw of them. All weigh alike, whatever their rows."""
    visits = controls.rows["visit"].reset_index(drop=True).sample(frac=1, random_state=0)
    turns = visits.groupby(visits).cumcount()  # every visit gives one row before any gives a second
    chosen = visits[turns.sort_values(kind="stable").index[:MOST_CONTROLS]]
    shares = 1 / (chosen.nunique() * chosen.map(chosen.value_counts()))
    means = [np.zeros(array.shape, np.float32) for array in controls.read(views, 0)]
    for position, share in zip(chosen.index, shares, strict=True):
        for mean, array in zip(means, controls.read(views, position), strict=True):
            mean += array * np.float32(share)
    return means


def picture_grid(shape: Sequence[int]) -> Grid:
    """(rows, columns, 1) pixels that cover the same field whatever their number."""
    steps = np.array([PICTURE_MM, PICTURE_MM, 1.0]) / shape
    affine = np.diag([*steps, 1.0])
    affine[:3, 3] = steps / 2
    return Grid(tuple(shape), affine)


def batch_of(views: Sequence[Tensor], piece: slice) -> list[Tensor]:
    """A batch of one, from these slices of each view."""
    return [view[None, ..., piece] for view in views]
