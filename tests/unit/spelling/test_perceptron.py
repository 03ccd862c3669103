import itertools

import numpy as np
import pytest

from ngramd.spelling.perceptron import compute_outputs, pack_layers


@pytest.mark.parametrize("sizes", [(1, 1), (7, 9, 2), (64, 33, 16, 1)])
@pytest.mark.parametrize("row_count", [0, 1, 35])
def test_outputs_equal_matrix_products_with_rectifiers_between_them(sizes, row_count):
    rng = np.random.default_rng(0)
    layers = [(rng.normal(size=x), rng.normal(size=x[1])) for x in itertools.pairwise(sizes)]
    expected = inputs = rng.normal(size=(row_count, sizes[0])).astype(np.float32)
    for depth, (weights, biases) in enumerate(layers):
        expected = (np.maximum(expected, 0) if depth else expected) @ weights + biases

    np.testing.assert_allclose(compute_outputs(pack_layers(layers), inputs), expected, atol=1e-3)
