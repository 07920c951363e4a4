import numpy as np
import pytest

from energymodels.engine._matrix_kernels import add_dense_product, add_product, transpose_tiles
from energymodels.numerics.jit import kernel


@kernel
def multiply(c, a, b, m, k, n, masks, dense):
    left, right, out = (a, 0, a.shape[1]), (b, 0, b.shape[1]), (c, 0, c.shape[1])
    if dense:
        add_dense_product(out, left, right, m, k, n)
    else:
        add_product(out, left, right, m, k, n, masks)


@pytest.mark.parametrize(
    ("m", "k", "n"),
    [(1, 1, 1), (9, 99, 21), (7, 64, 33), (13, 300, 150), (4, 9, 200), (5, 300, 500)],
)
@pytest.mark.parametrize("values", ["bits", "few reals", "reals"])
def test_products_match_numpy_and_each_other_to_the_bit(m, k, n, values):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(m, k + 64)).astype("f4"), rng.normal(size=(k, n + 32)).astype("f4")
    if values != "reals":
        a[:, :k] = (rng.random((m, k)) < 0.2) * (1 if values == "bits" else a[:, :k])
    results = np.ones((2, m, n + 32), "f4")
    for dense, c in enumerate(results):
        multiply(c, a, b, m, k, n, np.zeros(m * 8, np.int64), bool(dense))
    np.testing.assert_allclose(results[0, :, :n], 1 + a[:, :k] @ b[:, :n], atol=1e-4)
    np.testing.assert_array_equal(results[0, :, :n], results[1, :, :n])


@pytest.mark.parametrize(("m", "n"), [(1, 1), (32, 48), (37, 21), (3, 64)])
def test_transpose(m, n):
    source, target = np.arange(2 * m * n, dtype="f4").reshape(2, -1), np.zeros((2, m * n), "f4")
    transpose_tiles(target, source, m, n)
    np.testing.assert_array_equal(target.reshape(2, n, m), source.reshape(2, m, n).mT)
