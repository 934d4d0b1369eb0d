"""Quick routes, against the plain ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from formulavalid.numerics.linalg import gram_root
from formulavalid.numerics.sorting import sort_with_order


@pytest.mark.parametrize(
    "changed",
    [
        pytest.param(lambda x: x, id="normal"),
        pytest.param(np.round, id="ties and signed zeros"),
        pytest.param(lambda x: 1.7e9 + 1e-4 * x, id="alike but for the last bits"),
        pytest.param(lambda x: np.append(x, -1e300), id="an outlier"),
        pytest.param(lambda x: (9 * x).astype(np.int8), id="codes"),
        pytest.param(lambda x: x[::-3], id="strided"),
        pytest.param(lambda x: x[:0], id="empty"),
    ],
)
def test_sorting_agrees_with_numpy(rng, changed):
    values = changed(rng.normal(size=4_096))
    order, ordered = sort_with_order(values)
    assert_array_equal(np.sort(order), np.arange(len(values)))
    assert_array_equal(ordered, np.sort(values))
    assert_array_equal(values[order], ordered)


@pytest.mark.parametrize("rows", [1, 100, 400])
@pytest.mark.parametrize("width", [20, 250])
def test_the_root_of_cross_products_of_any_rank(rng, rows, width):
    columns = rng.normal(size=(rows, width))
    root = gram_root(columns.T @ columns)
    assert root.shape == (width, width)
    assert_allclose(root @ root.T, columns.T @ columns, atol=1e-9)
