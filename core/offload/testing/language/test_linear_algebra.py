"""`np.linalg` and the products where a plain algorithm goes wrong, each beside NumPy itself."""

import numpy as np
import pytest
from numpy import linalg

import offload as ol


@ol.kernel
def _for_each(function, matrices, out):
    i = ol.global_id()
    out[i] = function(matrices[i])


def assert_numpys(function, matrices, *, rtol=1e-6, atol=0.0):
    wanted = np.array([function(matrix) for matrix in matrices])
    _for_each.over(len(matrices))(function, matrices, got := np.zeros_like(wanted))
    np.testing.assert_allclose(got, wanted, rtol, atol)


def test_a_determinant_stays_in_range_on_the_way():
    diagonals = [[1e200, 1e200, 1e-300], [1e-200, -1e-200, 1e300], [1e200, 1e200, 0]]
    assert_numpys(lambda a: linalg.det(a), np.array([np.diag(each) for each in diagonals]))


def test_a_two_by_two_inverse_at_any_scale():
    matrices = [np.array([[1.0, 2], [3, 5]]) * scale for scale in (1, 1e200, 1e-200, 1e-160)]
    assert_numpys(lambda a: linalg.inv(a), np.array(matrices), rtol=1e-14)


def test_a_float32_system_keeps_its_digits():
    hilbert = 1 / (np.arange(4)[:, None] + np.arange(4) + np.array([1, 2, 3])[:, None, None])
    assert_numpys(lambda a: linalg.solve(a, a[0] * a[1]), hilbert.astype(np.float32))


def test_float32_least_squares_find_the_rank():
    def fit(a):
        solution, _, rank, _ = linalg.lstsq(a, a[:, 1] + 1)
        return solution[0], solution[1], rank

    x = np.arange(4.0)
    columns = [(x * 0 + 1, x + 4000), (x, 3 * x), (x * 1e30, x * x * 1e30)]
    assert_numpys(fit, np.array([np.column_stack(each) for each in columns], np.float32), atol=1e-9)


def test_eigenvalues_of_complex_matrices_at_any_scale():
    hermitian = np.array([[2, 1 - 3j], [1 + 3j, -1]])
    scaled = np.array([hermitian * scale for scale in (1, 1e200, 1e-200)])
    assert_numpys(lambda a: linalg.eigvalsh(a), scaled, rtol=1e-13)


@pytest.mark.parametrize("dtype", [np.int8, np.bool_])
def test_products_of_stacks_keep_numpys_types(dtype):
    stacks = np.random.default_rng(0).integers(-2, 3, (3, 2, 2, 2)) * 50
    assert_numpys(lambda a: a @ a[0] + np.dot(a, 2), stacks.astype(dtype), rtol=0)


def test_the_size_of_a_complex64_overflows_as_numpys_does():
    with np.errstate(over="ignore"):
        assert_numpys(lambda a: np.abs(a) ** 3, np.complex64([[3 + 4j, 1e20j, 3e38 + 3e38j]]))


def test_a_cross_product_of_parallel_vectors_is_zero():
    assert_numpys(lambda a: np.cross(a, a), np.random.default_rng(0).normal(size=(5, 3)))
