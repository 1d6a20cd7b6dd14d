"""Changes to a batch of volumes, (batch, X, Y, Z), on its own device. Each volume has its own parameters.

They are defined as TorchIO's are (Pérez-García et al., 2021). Lengths are in millimetres, and positions are
measured from the middle of the volume.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from alveus.imaging.filters import along_axes, gaussian_matrix
from alveus.imaging.resample import cubic_spline

Spacing = tuple[float, ...]


def move(volumes: Tensor, spacing: Spacing, affines: Tensor, controls: Tensor | None = None) -> Tensor:
    """One resampling: position p takes the value at `affine @ p`, plus a cubic B-spline's displacement.

    `affines` is (batch, 3, 4), and `controls` (batch, 3, n, n, n). Outside the volume lie zeros.
    """
    shape, affines, steps = volumes.shape[1:], affines.to(volumes), volumes.new_tensor(spacing)
    middle, linear = (volumes.new_tensor(shape) - 1) / 2, affines[:, :, :3] * steps / steps[:, None]
    to_index = torch.cat([linear, (affines[:, :, 3] / steps + middle - linear @ middle)[..., None]], dim=2)
    shifts = None
    if controls is not None:
        bases = [_spline_basis(size, controls.shape[-1]).to(volumes) for size in shape]
        shifts = along_axes(controls.to(volumes) / steps[:, None, None, None], bases)
    if volumes.is_cpu:
        from alveus.training.moving_cpu import resampled

        return resampled(volumes, to_index, shifts)
    return sampled(volumes, to_index, shifts)


def sampled(volumes: Tensor, to_index: Tensor, shifts: Tensor | None) -> Tensor:
    """What `moving_cpu.resampled` gives, on any device."""
    shape = volumes.shape[1:]
    x, y, z = (to_index[:, :, axis, None] * torch.arange(size).to(volumes) for axis, size in enumerate(shape))
    places = (x + to_index[:, :, 3:])[..., None, None] + y[:, :, None, :, None] + z[:, :, None, None, :]
    places += 0.5 if shifts is None else shifts + 0.5
    grid = torch.stack([places[:, axis] * (2 / shape[axis]) - 1 for axis in (2, 1, 0)], dim=-1)
    return grid_sample(volumes[:, None], grid, align_corners=False)[:, 0]


def rotations(degrees: Tensor) -> Tensor:
    """(..., 3, 3) from (..., 3) angles about each axis in turn."""
    generators = torch.linalg.cross(torch.eye(3)[:, None], torch.eye(3)[None]).mT
    angles = degrees.deg2rad()[..., None, None]
    turns = torch.eye(3) + angles.sin() * generators + (1 - angles.cos()) * (generators @ generators)
    x, y, z = turns.unbind(-3)  # by Rodrigues's formula
    return z @ y @ x


def blur(volumes: Tensor, spacing: Spacing, sigmas: Tensor) -> Tensor:
    """A Gaussian, whose `sigmas` are (batch, 3)."""

    def matrices(voxels: np.ndarray) -> list[Tensor]:
        pairs = zip(volumes.shape[1:], voxels, strict=True)
        return [torch.from_numpy(gaussian_matrix(size, sigma)).to(volumes) for size, sigma in pairs]

    widths = sigmas.numpy() / spacing
    return torch.stack([along_axes(one, matrices(each)) for one, each in zip(volumes, widths, strict=True)])


def add_motion(volumes: Tensor, spacing: Spacing, poses: Tensor, times: Tensor) -> Tensor:
    """The head takes other poses, (batch, n, 3, 4), at these shares of the scan, (batch, n), in rising order.

    Each pose supplies a band of k-space along the last axis, so the other two need no Fourier transform.
    The centre of k-space keeps the first pose.
    """
    size = volumes.shape[-1]
    band = (torch.arange(size) >= (times[..., None] * size).floor()).sum(dim=1)  # (batch, size)
    centre = (times <= 0.5).sum(dim=1, keepdim=True)
    pose = torch.where(band == centre, 0, torch.where(band == 0, centre, band))
    result = _filter_last_axis(volumes, pose == 0)
    for index, affines in enumerate(poses.unbind(1), 1):
        result += _filter_last_axis(move(volumes, spacing, affines), pose == index)
    return result


def add_ghosts(volumes: Tensor, axes: Tensor, counts: Tensor, strengths: Tensor) -> Tensor:
    """Weaken every `count`th plane of k-space along an axis, except the centre. All three are (batch,)."""
    result = torch.empty_like(volumes)
    for axis in axes.unique().tolist():
        chosen, planes = axes == axis, torch.arange(volumes.shape[1 + axis])
        weakened = (planes % counts[chosen, None] == 0) & (planes != len(planes) // 2)
        gains = 1 - strengths[chosen, None] * weakened
        result[chosen] = _filter_last_axis(volumes[chosen].movedim(1 + axis, -1), gains).movedim(-1, 1 + axis)
    return result


def _filter_last_axis(volumes: Tensor, gains: Tensor) -> Tensor:
    """The real part of the volumes after their centred spectra are multiplied by `gains`, (batch, size)."""
    impulses = torch.fft.fft(torch.eye(gains.shape[1]))
    matrices = torch.fft.ifft(impulses * torch.fft.ifftshift(gains, dim=1)[:, None]).real
    return (volumes.flatten(1, 2) @ matrices.to(volumes)).view(volumes.shape)


def _spline_basis(size: int, controls: int) -> Tensor:
    """(size, controls). The first and last control points lie one step outside the volume."""
    places = (torch.arange(size)[:, None] + 0.5) / size * (controls - 3) + 1
    return cubic_spline(places - torch.arange(controls))
