"""VECNN's seven augmentations, at TorchIO's default strengths, drawn for a batch at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import pad

from alveus.training.volume_transforms import Spacing, add_ghosts, add_motion, blur, move, rotations

Kind = Literal["flip", "affine", "elastic", "blur", "motion", "ghosting", "noise", "none"]
SPATIAL: tuple[Kind, ...] = ("flip", "affine", "elastic")
INTENSITY: tuple[Kind, ...] = ("blur", "motion", "ghosting", "noise")

DEGREES = 10.0  # of affine and motion
SCALE = 0.1
FREE_CONTROLS, LOCKED_CONTROLS, ELASTIC_MM = 3, 2, 7.5  # along each axis, and locked at each of its ends
BLUR_MM = 2.0
MOVEMENTS, MOTION_MM = 2, 10.0
GHOSTS, GHOST_STRENGTH = (4, 10), (0.5, 1.0)
NOISE = 0.25


@dataclass(frozen=True)
class VolumeAugmentation:
    """Each volume gets one of the spatial kinds that are listed, and then one of the intensity kinds."""

    kinds: tuple[Kind, ...]
    spacing: Spacing
    independent: bool = False  # draw each kind by itself with the same chance, so that they can combine

    def __call__(self, inputs: list[Tensor]) -> list[Tensor]:
        (volumes,) = inputs
        flipped, turned, bent = self.draw(SPATIAL, len(volumes))
        if (flipped | turned | bent).any():
            controls = _controls(bent) if bent.any() else None
            volumes = self._move(volumes, _affines(flipped, turned), controls, resampled=turned | bent)
        changes = (self._blur, self._motion, self._ghosting, self._noise)
        for change, chosen in zip(changes, self.draw(INTENSITY, len(volumes)), strict=True):
            if chosen.any():
                volumes = volumes.index_put((chosen,), change(volumes[chosen]))
        return [volumes]

    def draw(self, group: tuple[Kind, ...], batch: int) -> Tensor:
        """Which volumes get each kind of the group, (kinds, batch)."""
        listed = torch.tensor([kind in self.kinds for kind in group])[:, None]
        lots = torch.rand(len(group), batch)
        if self.independent:
            return listed & (lots * listed.sum() < 1)
        return listed & (torch.arange(len(group))[:, None] == (lots + listed).argmax(dim=0))

    def _move(self, volumes: Tensor, affines: Tensor, controls: Tensor | None, resampled: Tensor) -> Tensor:
        """A volume that is at most mirrored need not be interpolated."""
        moved: Iterator[Tensor] = iter(())
        if resampled.any():
            controls = None if controls is None else controls[resampled]
            chosen = volumes.index_select(0, resampled.nonzero()[:, 0].to(volumes.device))
            moved = iter(move(chosen, self.spacing, affines[resampled], controls))
        each = zip(volumes, resampled.tolist(), (affines[:, 0, 0] < 0).tolist(), strict=True)
        return torch.stack(
            [next(moved) if turn else one.flip(0) if flip else one for one, turn, flip in each]
        )

    def _blur(self, volumes: Tensor) -> Tensor:
        return blur(volumes, self.spacing, BLUR_MM * torch.rand(len(volumes), 3))

    def _motion(self, volumes: Tensor) -> Tensor:
        shape = (len(volumes), MOVEMENTS)
        poses = torch.cat([rotations(_within(DEGREES, *shape, 3)), _within(MOTION_MM, *shape, 3, 1)], dim=3)
        times = (torch.arange(1, MOVEMENTS + 1) + _within(0.3, *shape)) / (MOVEMENTS + 1)
        return add_motion(volumes, self.spacing, poses, times)

    def _ghosting(self, volumes: Tensor) -> Tensor:
        batch = (len(volumes),)
        axes, counts = torch.randint(3, batch), torch.randint(GHOSTS[0], GHOSTS[1] + 1, batch)
        return add_ghosts(volumes, axes, counts, torch.empty(batch).uniform_(*GHOST_STRENGTH))

    def _noise(self, volumes: Tensor) -> Tensor:
        return volumes + NOISE * torch.rand(len(volumes), 1, 1, 1).to(volumes) * torch.randn_like(volumes)


def _affines(flipped: Tensor, turned: Tensor) -> Tensor:
    batch = len(flipped)
    scales = 1 + _within(SCALE, batch, 3) * turned[:, None]
    scales[flipped & (torch.rand(batch) < 0.5), 0] *= -1  # left to right, half of the time
    return pad(rotations(_within(DEGREES, batch, 3) * turned[:, None]) / scales[:, None], (0, 1))


def _controls(bent: Tensor) -> Tensor:
    free = _within(ELASTIC_MM, len(bent), 3, *[FREE_CONTROLS] * 3) * bent[:, None, None, None, None]
    return pad(free, [LOCKED_CONTROLS] * 6)


def _within(limit: float, *shape: int) -> Tensor:
    return torch.empty(shape).uniform_(-limit, limit)
