"""Images and fields of positions as tensors, on any device.

An image is (X, Y, Z) or (channels, X, Y, Z). Points are (3, ...), in voxels unless said otherwise.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from alveus.imaging.filters import along_axes, gaussian_matrix
from alveus.imaging.resample import Grid, linear_matrix


def lattice(affine: np.ndarray, shape: Sequence[int], device: torch.device | None = None) -> Tensor:
    """(3, X, Y, Z): each voxel's indices, sent through a (4, 4) transform."""
    matrix = torch.tensor(affine[:3], dtype=torch.float32, device=device)
    x, y, z = (matrix[:, axis, None] * torch.arange(size, device=device) for axis, size in enumerate(shape))
    return ((x + matrix[:, 3:])[:, :, None] + y[:, None])[..., None] + z[:, None, None]


def transform_points(affine: np.ndarray, points: Tensor) -> Tensor:
    matrix = points.new_tensor(affine[:3])
    return torch.addmm(matrix[:, 3:], matrix[:, :3], points.reshape(3, -1)).view(points.shape)


def sample(image: Tensor, points: Tensor, *, nearest: bool = False, outside: str = "border") -> Tensor:
    """The image's values at the points, trilinear. `outside` is "border" or "zeros"."""
    look_up = _sample_compiled if image.is_cpu else _sample_by_torch
    values = look_up(image.reshape(-1, *image.shape[-3:]), points.reshape(3, -1), nearest, outside)
    return values.view(*image.shape[:-3], *points.shape[1:])


def _sample_compiled(image: Tensor, points: Tensor, nearest: bool, outside: str) -> Tensor:
    from alveus.imaging.fields_cpu import interpolate

    values = image.new_empty(len(image), points.shape[1])
    interpolate(
        image.contiguous().numpy(), points.contiguous().numpy(), nearest, outside == "zeros", values.numpy()
    )
    return values


def _sample_by_torch(image: Tensor, points: Tensor, nearest: bool, outside: str) -> Tensor:
    unit = ((2 * points.T + 1) / points.new_tensor(image.shape[1:]) - 1).flip(1)  # z, y, x, each from -1 to 1
    mode = "nearest" if nearest else "bilinear"
    return grid_sample(image[None], unit[None, None, None], mode, outside, align_corners=False)[0, :, 0, 0]


def smooth(image: Tensor, sigma: float) -> Tensor:
    """Gaussian smoothing; `sigma` is in voxels."""
    return separable(image, [gaussian_matrix(size, sigma) for size in image.shape[-3:]])


def separable(image: Tensor, matrices: Sequence[np.ndarray]) -> Tensor:
    if image.is_cpu:  # NumPy's matrix products are twice as fast as torch's on AMD processors
        return torch.from_numpy(along_axes(image.numpy(), matrices))
    return along_axes(image, [torch.from_numpy(matrix).to(image) for matrix in matrices])


def gradient(image: Tensor) -> Tensor:
    """(3, *image.shape): central differences along the last three axes, zero at their ends."""
    slopes = image.new_zeros(3, *image.shape)
    for slope, axis in zip(slopes, (-3, -2, -1), strict=True):
        inner = image.shape[axis] - 2
        torch.sub(
            image.narrow(axis, 2, inner), image.narrow(axis, 0, inner), out=slope.narrow(axis, 1, inner)
        )
    return slopes.mul_(0.5)


def regrid(image: Tensor, affine: np.ndarray, grid: Grid) -> Tensor:
    """The image, whose voxels `affine` places, on another grid. Beyond its edges it stays as at them."""
    to_index = np.linalg.inv(affine) @ grid.affine
    if grid.shape == image.shape[-3:] and np.allclose(to_index, np.eye(4)):
        return image
    if not np.allclose(to_index[:3, :3], np.diag(to_index.diagonal()[:3])):
        return sample(image, lattice(to_index, grid.shape, image.device))
    lines = [
        to_index[axis, axis] * np.arange(size) + to_index[axis, 3] for axis, size in enumerate(grid.shape)
    ]
    return separable(image, list(map(linear_matrix, lines, image.shape[-3:])))
