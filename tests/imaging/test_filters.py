import numpy as np
import pytest

from alveus.imaging.filters import along_axes


@pytest.mark.parametrize("shape", [(9, 8, 7), (2, 50, 61, 40)])
def test_each_axis_is_multiplied_by_its_matrix_wherever_its_zeros_lie(shape):
    random = np.random.default_rng(0)
    data = random.random(shape)
    matrices = [np.triu(np.tril(random.random((size + 20, size)), 2), -3) for size in shape[-3:]]
    expected = np.einsum("ax,by,cz,...xyz->...abc", *matrices, data, optimize=True)
    np.testing.assert_allclose(along_axes(data, matrices), expected, rtol=1e-10)
