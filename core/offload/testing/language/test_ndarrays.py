"""NumPy's arrays as values in a kernel, each use beside NumPy itself."""

import cmath
import dataclasses

import numpy as np
import pytest

import offload as ol

COUNT = 11


def compare(work, *arrays, tolerance=1e-12):
    """`work(i, *arrays)` for each i, as a kernel and in Python."""

    @ol.kernel
    def run(*arrays):
        work(ol.global_id(), *arrays)

    expected = [array.copy() for array in arrays]
    run.over(COUNT)(*arrays)
    for i in range(COUNT):
        work(i, *expected)
    for actual, wanted in zip(arrays, expected, strict=True):
        for part in wanted.dtype.names or [...]:
            np.testing.assert_allclose(actual[part], wanted[part], rtol=tolerance, atol=tolerance)


def drawn(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def test_a_kalman_step():
    def work(i, states, covariances, F, H, hits):
        x, C = F @ states[i], F @ covariances[i] @ F.T + 0.1 * np.eye(3)
        gain = C @ H.T @ np.linalg.inv(H @ C @ H.T + np.identity(2))
        states[i] = x + gain @ (hits[i] - H @ x)
        covariances[i] = C - gain @ H @ C

    covariances = drawn(COUNT, 3, 3) @ drawn(COUNT, 3, 3).transpose(0, 2, 1)
    compare(work, drawn(COUNT, 3), covariances, drawn(3, 3), drawn(2, 3), drawn(COUNT, 2))


def test_linear_algebra():
    def work(i, m, v, out):
        a, b = m[i], v[i]
        out[i, 0] = np.linalg.solve(a, b)
        out[i, 1] = np.cross(b, a[0]) + np.outer(b, [1, 2])[:, 1]
        out[i, 2] = np.linalg.det(a), np.trace(a), np.linalg.norm(b) + b.dot(b)
        out[i, 3] = np.linalg.cholesky(a @ a.T + np.eye(3))[1]

    compare(work, drawn(COUNT, 3, 3), drawn(COUNT, 3, seed=1), np.zeros((COUNT, 4, 3)))


def test_norms_of_any_order():
    def work(i, m, orders, out):
        a, norm = m[i], np.linalg.norm
        out[i, :2] = norm(a, orders[i], axis=1)
        out[i, 2:4] = norm(a[0, i % 3 :], orders[i]), norm(a[1][a[1] != a[1, 0]], 3)
        out[i, 4:] = norm(a, "fro"), norm(a, 1), norm(a, -np.inf)

    orders = np.array([0, 1, 2, 3, 0.5, -1, -2, np.inf, -np.inf, 1.5, 7])
    compare(work, drawn(COUNT, 2, 3), orders, np.zeros((COUNT, 7)))


def stretched(vector):
    vector *= 2
    return vector, vector + 1


def test_new_arrays_alias_as_in_python():
    def work(i, out):
        a = np.array([i, 1.5, -2])
        same, other = stretched(a)
        kept = a.copy()
        for k in range(i % 3):
            a = a[::-1] + np.arange(3) * k
        same[0] = 100
        grid = np.zeros((2, 3), np.int32) + np.full_like(a, 2)[None, :] * np.ones((2, 1))
        out[i] = a + other + kept + grid.sum(axis=0) + np.sort(-a) + np.cumsum(grid.ravel())[3:]

    compare(work, np.zeros((COUNT, 3)))


@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_reductions_of_jagged_slices(dtype):
    def work(i, values, ends, out):
        row = values[ends[i] : ends[i + 1]]
        high = row[row > 0]
        out[i] = (
            np.sum(row * row) + row.min() + 2 * np.max(abs(row)) + np.ptp(row),
            row.argmin() + 10 * np.argmax(row) + 100 * len(high) + np.count_nonzero(row > 1),
            row.mean() + np.std(row, ddof=1) + (high + 1).sum() + np.prod(row[:2]),
            np.any(row > 9) + 2 * np.all(row < 9) + np.where(row > 0, row, -1).sum(),
            np.dot(row, row[::-1]) + values[ends[:3]].sum(),
        )

    ends = np.cumsum(np.arange(2, COUNT + 3)) - 2
    values = (5 * drawn(ends[-1])).astype(dtype)
    compare(work, values, ends, np.zeros((COUNT, 5)), tolerance=1e-5)


@pytest.mark.parametrize("length", [5, 40])
def test_assignments_that_overlap(length):
    def work(i, a):
        row = a[i]
        row[1:] = row[:-1] * 2
        row[:-2] += row[2:]
        a[i, : i % 4] = -1
        row[row > 1] = 1
        row[2:].sort()

    compare(work, drawn(COUNT, length))


def test_a_slice_of_one_is_broadcast_wherever_it_starts():
    def work(i, m, out):
        k = i % 3 + 1
        out[i] = (m[k : k + 1] + 1) * m + m[:, k - 1 : k]
        out[i, 1:] = m[k + 1 : k + 2]

    compare(work, drawn(5, 40), np.zeros((COUNT, 5, 40)))


def test_searching_and_interpolating():
    def work(i, x, xp, fp, out):
        out[i, 0] = np.searchsorted(xp, x[i]) + 100 * np.searchsorted(xp, xp[i], side="right")
        out[i, 1] = np.interp(x[i], xp, fp)

    compare(work, 3 * drawn(COUNT), np.sort(drawn(30)), drawn(30, seed=1), np.zeros((COUNT, 2)))


def test_each_shape_gets_its_own_code():
    @ol.kernel
    def total(rows, n, out):
        scratch = np.ones(n)
        out[0] = (rows[0] + 1).sum() + scratch.sum()

    for width, n in [(2, 1), (3, 1), (3, 4), (40, 4), (50, 4), (2, 1)]:
        for _ in range(5):
            total.over(1)(np.ones((1, width)), n, out := np.zeros(1))
            assert out[0] == 2 * width + n


def test_faults_of_arrays():
    @ol.kernel
    def run(which, a, n):
        if which == 0:
            a[:n] = a[: n + 1] + 1
        elif which == 1:
            a[0] = a[n:n].max()
        elif which == 2:
            a[0] = np.linalg.inv(np.zeros((2, 2)) + n)[0, 0]
        else:
            a[:n] = a[:n][::-1]

    for which, problem in enumerate(["match|broadcast", "max", "ingular"]):
        with pytest.raises(ValueError, match=problem):
            run.over(1)(which, np.arange(40.0), 30)
    a = np.arange(40.0)
    try:
        run.over(1)(3, a, 30)
    except ValueError as error:
        assert "overlaps" in str(error)  # noqa: PT017
    else:
        assert a[:30].tolist() == list(range(29, -1, -1))


def complex_numbers(dtype):
    z = drawn(COUNT) * 2 + 1j * drawn(COUNT, seed=1)
    z[:2] = -4, complex(-4, -0.0)
    return z.astype(dtype)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_arithmetic(dtype):
    def work(i, z, out):
        total = 0
        for k in range(i % 3 + 1):
            total += z[i - k] * (1 - 2j) / z[k]
        out[i, 0] = total**2 - z[i] ** -3 + z[i] ** (0.5 + 1j)
        out[i, 1] = complex(abs(z[i]), np.angle(z[i])) + z[i].conjugate() * (z[i] == z[3])
        out[i, 2] = np.vdot(z[:i], z[:i] * 1j) + z.imag[i] + cmath.rect(*cmath.polar(z[i]))

    out = np.zeros((COUNT, 3), dtype)
    compare(work, complex_numbers(dtype), out, tolerance=50 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_functions(dtype):
    def work(i, z, out):
        w = z[i]
        out[i, :7] = (
            np.sqrt(w),
            np.exp(w),
            np.log(w),
            np.sin(w),
            cmath.cos(w),
            np.tan(w),
            np.cosh(w),
        )
        out[i, 7:] = np.arcsin(w), np.arccos(w), np.arctan(w), cmath.asinh(w), np.arccosh(w)

    out = np.zeros((COUNT, 12), dtype)
    compare(work, complex_numbers(dtype), out, tolerance=10 * np.finfo(dtype).eps)


def test_complex_arguments_and_atomics():
    @ol.kernel
    def add(total, z, factor: ol.c64):
        ol.atomic_add(total, 0, z * factor * ol.global_id())

    for z, factor in [(1 + 2j, 2j), (3j, 1 - 1j), (np.complex64(1j), 2)] * 4:
        add.over(5)(total := np.zeros(1, np.complex64), z, factor)
        assert total[0] == 10 * z * factor


def test_a_variable_holds_a_row_or_a_new_array_and_stays_an_alias():
    table = np.arange(3.0)

    def work(i, states, F, out):
        x = states[i]
        for _ in range(i % 3):
            x = F @ x
        x[0] += 1  # the argument's, where the loop did not run
        x *= 2
        np.flip(x.reshape(3, 1).T)[0, 1] += 1
        np.ascontiguousarray(states[i])[1] += 3
        np.ascontiguousarray(states[i, ::2])[1] += 5
        states[i, 2] = 7
        y = table if i % 2 else x
        out[i] = x + y[::-1] + x[1:].sum()

    compare(work, drawn(COUNT, 3), drawn(3, 3), drawn(COUNT, 3))


def test_a_row_of_either_argument_keeps_its_length():
    def longer(first, second):
        return first if first[0] > second[0] else second

    def work(i, a, b):
        row = a[i] if i % 2 else b[i]
        row[:] = row[::-1]
        for _ in range(i % 3):
            row = longer(a[i], b[i])
        a[i] = np.sort(row)

    compare(work, drawn(COUNT, 4), drawn(COUNT, 4, seed=1))


def test_arrays_that_a_loop_replaces_keep_their_aliases():
    def work(i, m, out):
        x, y = m[i, 0].copy(), m[i, 1].copy()
        first = y
        for k in range(i % 4):
            x = m[i] @ x
            x[k] += 1
            y[0] += 1
            if k == 1:
                y = y * 2
        out[i] = x + y + first

    compare(work, drawn(COUNT, 3, 3), drawn(COUNT, 3))


def test_a_list_whose_items_are_assigned_takes_a_value_that_might_have_been_none():
    def work(i, a, out):
        found = a[i, 0] if a[i, 1] > 0.5 else None
        if found is not None:
            items = [found, a[i, 2], a[i, 1]]
            items[i % 3] = found
            out[i, 0], out[i, 1], out[i, 2] = items[0], items[1], items[2]

    compare(work, drawn(COUNT, 3), drawn(COUNT, 3))


def test_a_field_that_starts_as_a_number_or_none_may_become_either():
    @dataclasses.dataclass
    class Best:
        value: float | None

    def work(i, a, out):
        best = Best(a[i, 0] if a[i, 1] > 0.5 else None)
        for k in range(3):
            if best.value is None:
                best.value = a[i, k]
            elif a[i, k] > 0.3:
                best.value += 1
            else:
                best.value = None
            out[i, k] = -1 if best.value is None else best.value

    compare(work, drawn(COUNT, 3), drawn(COUNT, 3))


def test_a_value_may_be_none():
    def first_above(row, least):
        for k, value in enumerate(row):
            if value > least:
                return k, value

    def work(i, a, out):
        best = None
        for value in a[i]:
            if value < 0 and (best is None or value > best):
                best = value
        out[i, 0] = 9 if best is None else abs(best) + 1
        out[i, 1] = (best == a[i, 0]) + (2 if best else 4)
        if (found := first_above(a[i], 0.5)) is not None:
            at, value = found
            out[i, 2] = at + found[1] * value

    compare(work, drawn(COUNT, 3), drawn(COUNT, 3))

    @ol.kernel
    def careless(a):
        a[0, 0] = first_above(a[ol.global_id()], 0.5)[0]

    with pytest.raises(TypeError, match="None"):
        careless.over(1)(np.zeros((1, 3)))


def test_eight_axes():
    @ol.kernel
    def turn(a, k):
        small = ol.private((1, 1, 1, 1, 1, 1, 1, 2), a.dtype)
        small[0] = a[ol.global_id(), 1, 0, 2, 0, 0, 1]
        a[ol.global_id(), 0, 0, k, 0, 1, 0, -1] = small.sum()

    expected = (a := drawn(3, 2, 1, 3, 1, 2, 2, 2)).copy()
    expected[:, 0, 0, 1, 0, 1, 0, -1] = a[:, 1, 0, 2, 0, 0, 1].sum(axis=1)
    for _ in range(4):
        turn.over(3)(a, 1)
    np.testing.assert_array_equal(a, expected)
    with pytest.raises(IndexError, match=r"0, 3, 0, 1, 0, -1\) .* \(3, 2, 1, 3, 1, 2, 2, 2\)"):
        turn.over(3)(a, 3)


def test_joining_and_spacing():
    def work(i, m, v, out):
        a, b = m[i], v[i]
        out[i, 0] = np.concatenate((b, [1, 2], a[0, :1]))
        out[i, 1] = np.append(np.hstack((b, 2.0)), np.diff(a)[1])
        out[i, 2] = np.vstack((b, a[1:]))[:2].ravel() + np.stack((b, b * 2), axis=-1).ravel()
        out[i, 3] = np.column_stack((b, np.diag(a))).ravel() * np.linspace(b[0], 2, 6)
        out[i, 4, :3], out[i, 4, 3:] = np.roll(b, i), np.cumprod(np.flip(b))
        np.fill_diagonal(a, np.polyval(b, 0.5))
        out[i, 5, :3], out[i, 5, 3:] = np.diag(b) @ a[..., 1], np.argsort(np.round(b, 1))
        out[i, 5, 0] += np.size(a) + np.shape(a)[0] + round(b[0], 2) + np.linalg.norm(b, 1)

    compare(work, drawn(COUNT, 3, 3), drawn(COUNT, 3), np.zeros((COUNT, 6, 6)))


def test_statistics_and_comparisons_of_any_length():
    def work(i, values, out):
        part, clean = values[i : 2 * i + 3], values[20 :: i + 1]
        out[i, :4] = np.nansum(part), np.nanmean(part), np.nanmin(part), np.nanmax(part)
        out[i, 4:7] = np.median(part), np.median(clean), np.average(clean, weights=clean * clean)
        out[i, 7:] = np.allclose(part, part * 1.000001), np.array_equal(part, values[2:7])

    values = np.round(drawn(60), 1) + 0.01
    values[[9, 15]] = np.nan
    compare(work, values, np.zeros((COUNT, 9)))


def test_sorting_and_adding_up_views_of_any_length():
    def work(i, values, ordered, sums, out):
        part = values[i, : i + 1]
        ordered[i, : i + 1] = np.sort(part)
        sums[i, : i + 1] = np.cumsum(part * 2)
        out[i] = np.sort(part)[i // 2], np.searchsorted(np.cumsum(abs(part)), 2.0)
        part[:] = np.sort(part)

    compare(work, drawn(COUNT, COUNT), *np.zeros((2, COUNT, COUNT)), np.zeros((COUNT, 2)))


def test_assigning_through_indices():
    def work(i, a, b, places):
        a[i, places[i]] += 1
        a[i][places[i, : i % 3]] = 5
        b[i, places[i], 1] = b[i, places[i, ::-1], 0] * 2

    places = np.random.default_rng(0).integers(-4, 4, (COUNT, 3))
    compare(work, drawn(COUNT, 4), drawn(COUNT, 4, 2), places)


def test_a_long_expression_gets_memory_where_it_needs_some():
    def work(i, x, out):
        shares, doubled, alias = x[i] / x[i].sum(), x[i, i:] * 2, np.outer(x[i, :20], x[i, :20])
        x[i] = 0
        for k in range(1, len(shares)):
            shares[k] += shares[k - 1]
        alias[i][3] = 5
        for _ in range(i % 3):
            doubled = doubled[1:] + doubled[:-1]
        np.sqrt(doubled, doubled)
        out[i] = shares[i], doubled[::2].sum(), len(doubled), alias.sum()

    compare(work, abs(drawn(COUNT, 300)), np.zeros((COUNT, 4)))


def test_arrays_whose_size_depends_on_the_data():
    def work(i, x, sizes, out):
        n = sizes[i]
        line, square = np.ones(n, np.float32), np.eye(n) * 3 + np.outer(x[i, :n], x[i, :n])
        for k in range(n):
            line[k] += k
        joined = np.concatenate((line, x[i, n:]))
        out[i, :3] = np.linalg.solve(square, line).sum(), joined[n], np.argsort(x[i, n:])[0]

    def count(i, x, sizes, out):  # apart, or together they would pass a GPU's private memory
        n = sizes[i]
        out[i, 0] = np.zeros((n, 2, n)).size + np.bincount(sizes[: i + 1], x[0, : i + 1])[n]

    for each in (work, count):
        compare(each, drawn(COUNT, COUNT), np.arange(COUNT) % 6, np.zeros((COUNT, 3)))


def test_selections_as_arrays():
    def work(i, x, m, out):
        row = x[i]
        high, rows = row[row > 0], m[i][m[i, :, 0] > 0]
        row[row < 0] *= 2
        m[i][m[i] > 1] = -m[i][m[i] > 1]
        for k, value in enumerate(high):
            out[i, 0] += k * value
        above, beside = np.where(m[i] > 0)
        out[i, 1:4] = rows.sum() + len(rows), (high * row[row > 0]).sum(), above @ beside
        out[i, 4:6] = np.argwhere(row > 0).sum(), np.unique(np.round(row)).cumsum().sum()
        out[i, 6] = np.isin(np.round(row), (0, 2)).sum() + np.argwhere(m[i] < 0)[:, 1].sum()

    compare(work, drawn(COUNT, 20), drawn(COUNT, 4, 3), np.zeros((COUNT, 7)))


def test_a_function_of_its_own_result_at_any_length():
    def work(i, x, out):
        row = x[i, : i + 1]
        out[i] = np.cumsum(np.cumsum(row))[-1] + np.sort(-np.sort(row))[i // 2]

    compare(work, drawn(COUNT, COUNT), np.zeros(COUNT))


def test_histograms_and_arrays_as_sets():
    def work(i, x, k, out):
        counts, edges = np.histogram(x[i], 4)
        out[i, :4] = counts + edges[1:] + np.histogram(k[i], 4, (1, 5))[0] * 10
        out[i, 4:6] = np.histogram(k[i], [0, 2, 5])[0]
        a, b = k[i, :4], k[i, 4:]
        out[i, 6] = np.union1d(a, b).cumsum().sum() + np.isscalar(a) + 2 * np.isscalar(a[0])
        out[i, 7] = np.intersect1d(a, b).cumsum().sum() - 100 * np.setdiff1d(a, b).sum()
        out[i, 8] = np.zeros(1, np.promote_types(a.dtype, np.float32)).itemsize
        out[i, 9] = np.result_type(np.float32(1), 2.0, np.dtype("int8")).itemsize

    whole = np.random.default_rng(1).integers(7, size=(COUNT, 9))
    compare(work, drawn(COUNT, 20), whole, np.zeros((COUNT, 10)))


def test_the_rarer_arguments():
    def work(i, m, k, out):
        a, row = m[i], m[i, 0]
        out[i, 0] = np.clip(a, None, 0.5) + a.clip(0) + np.clip(a, a_min=-1, a_max=row)
        out[i, 1] = np.sort(a) + np.roll(a, i) + a.cumsum().reshape(3, 3) + np.diag(row[:2], -1)
        out[i, 2] = np.take(a, k[i], axis=1) + np.take(a, 1, 0) + np.append(a[:1], a[1:], axis=0)
        np.dot(a, a, out[i, 3])
        np.round(row, 1, out[i, 4, 0])
        out[i, 4, 1] = np.diff(a, 2)[:, 0] + np.arange(1, 7, step=2) + np.trace(a, offset=1)
        out[i, 4, 2] = np.full_like(row, fill_value=a.nbytes) + a.diagonal() + np.reciprocal(row)
        rows, columns = np.triu_indices(3, 1)
        out[i, 5, 0] = rows * 3 + columns + 10 * np.tril_indices(2)[0] + np.tri(3)[1]
        out[i, 5, 1] = np.lcm(k[i], -4) + np.divmod(k[i], 2)[1] + np.float_power(k[i] + 1, -2)
        out[i, 5, 2] = np.extract(a > 0, a).sum()

    picks = np.random.default_rng(0).integers(3, size=(COUNT, 3))
    compare(work, drawn(COUNT, 3, 3), picks, np.zeros((COUNT, 6, 3, 3)))


def test_correlations():
    def work(i, m, gaps, out):
        a, b = m[i]
        out[i, :4] = (np.cov(a, b) + np.corrcoef(m[i].T, rowvar=False)).ravel()
        out[i, 4:9] = np.correlate(a, b[:2], "same") + 2 * np.correlate(b[:2], a, "same")
        out[i, 9:14] = np.nancumsum(gaps[i]) + np.nancumprod(gaps[i]) + np.logspace(a[0], 1, 5)
        out[i, 14:] = np.cov(a, ddof=2), np.nanpercentile(gaps[i], 30), np.correlate(a, b)[0]

    gaps = np.where(drawn(COUNT, 5, seed=1) > 0.5, np.nan, drawn(COUNT, 5, seed=2))
    compare(work, drawn(COUNT, 2, 5), gaps, np.zeros((COUNT, 17)))


@pytest.mark.parametrize("shape", [(5, 3), (2, 3)])
def test_least_squares(shape):
    def work(i, a, b, inverses, out):
        solution, residuals, rank, values = np.linalg.lstsq(a[i], b[i], 1e-12)
        inverses[i] = np.linalg.pinv(a[i], 1e-12)
        out[i, :3], out[i, 3:] = solution, (residuals.sum(), rank, values[0], len(values))
        out[i, 4] += 10 * np.linalg.matrix_rank(a[i])

    a = drawn(COUNT, *shape)
    a[1, :, 2], a[2], a[3, 1] = 2 * a[1, :, 0], 0, a[3, 0]
    arrays = drawn(COUNT, shape[0]), np.zeros((COUNT, *shape[::-1])), np.zeros((COUNT, 7))
    compare(work, a, *arrays, tolerance=1e-10)


def test_repeating_and_triangles():
    def work(i, m, v, out):
        a, b = m[i], v[i]
        out[i, 0] = np.repeat(b, 2) + np.tile(b, 2) + np.repeat(b, (1, 0, 5)) + np.kron(b, [1, 2])
        out[i, 1] = (np.triu(a, 1) - np.tril(a)).ravel()[:6] + np.kron(a, np.atleast_2d(b[:2]))[1]
        out[i, 2, :3] = np.inner(b, a) + np.take(a, [0, 4, -2]) + np.convolve(b[:2], b, "same")
        out[i, 2, 3:] = np.convolve(a.ravel(), b, "valid")[:3] + np.convolve(b, a[0])[2:]
        out[i, 2, 0] += np.nan_to_num(b * (np.nan, 1, 1), nan=2).sum()

    compare(work, drawn(COUNT, 3, 3), drawn(COUNT, 3), np.zeros((COUNT, 3, 6)))


def test_quantiles_and_statistics_without_nan():
    def work(i, values, out):
        part, edges = values[i : 2 * i + 3], np.array([-1, 0, 0.5])
        out[i, :4] = np.nanstd(part), np.nanvar(part, ddof=1), np.nanprod(part), np.nanmedian(part)
        out[i, 4:7] = np.nanargmin(part), np.nanargmax(part), np.percentile(part, 9 * i)
        out[i, 7:9] = np.quantile(values[20:], [0.1, 1]) + np.trapezoid(values[20:], values[:19:-1])
        out[i, 9:] = np.digitize(part[:2], edges) + np.digitize(values[20 + i], -edges, right=True)

    values = drawn(40)
    values[[9, 15]] = np.nan
    compare(work, values, np.zeros((COUNT, 11)))


def test_the_bounds_of_a_range():
    def work(i, out):
        chosen = range(i) if i % 2 else range(9, -i, -2)
        out[i] = chosen.start, chosen.stop, chosen.step

    compare(work, np.zeros((COUNT, 3), int))


def test_a_range_is_a_value():
    def work(i, m, out):
        steps = range(i, 9, 2) if i % 2 else range(i, -1, -3)
        for k in steps:
            out[i, 0] += k * k
        out[i, 1:4] = len(steps), steps[-1] if len(steps) else 0, sum(steps) + list(range(3))[i % 3]
        out[i, 4] = sum(2**k for k in range(12) if k in steps)
        for (row, column), value in np.ndenumerate(m[i]):
            out[i, 5] += value * (row - 2 * column)

    compare(work, drawn(COUNT, 2, 3), np.zeros((COUNT, 6)))


def test_one_record_as_an_argument():
    @ol.kernel
    def shift(x, by):
        x[ol.global_id()] += by.step * by["count"]

    table, x = np.array([(0.5, 2), (2, 3)], [("step", "f4"), ("count", "i8")]), np.zeros(3)
    for k in range(6):
        shift.over(3)(x, table[k % 2])
    assert x.tolist() == [21] * 3


def test_flat_counts_in_the_order_of_c():
    def work(i, blocks, out):
        turned = blocks[i].T
        out[i, 0] = turned.flat[i] + turned.flat[-2]
        turned.flat[i + 1] += 1.5
        for k, value in enumerate((turned * 2).flat):
            out[i, 1] += k * value

    compare(work, drawn(COUNT, 2, 3, 4), np.zeros((COUNT, 2)))


def test_slices_as_values():
    def work(i, rows, out):
        part = slice(i % 3, None, 2) if i % 2 else slice(1, None, 1 + i % 4)
        rows[i, slice(2)] = 1
        rows[i][part] += 1
        out[i] = rows[(i, part)].sum() + (1, 2, 3)[slice(1, 3)][0]

    compare(work, drawn(COUNT, 7), np.zeros(COUNT))


def test_a_number_as_an_array_with_no_axes():
    def turn(angle):
        angle = np.asarray(angle)
        made = np.zeros((*angle.shape, 2))
        made[..., 0], made[..., 1] = np.cos(angle), angle * 2 + angle.ndim
        return made

    def work(i, angles, out):
        out[i] = turn(angles[i]) + turn(i)

    compare(work, drawn(COUNT), np.zeros((COUNT, 2)))


def test_windows():
    def work(i, out):
        out[i, :i] = np.hanning(i) + 2 * np.hamming(i) + 4 * np.blackman(i) + 8 * np.bartlett(i)

    compare(work, np.zeros((COUNT, COUNT)))


def test_sets_of_integers():
    def work(i, rows, out):
        seen = set(rows[i, 0])
        both, rest = seen.intersection(set(rows[i, 1])), seen.difference(rows[i, 1])
        rows[i, 0] = 9
        out[i] = len(seen), len(both), len(rest), 2 in both, 3 not in rest, 9 in seen

    compare(work, np.random.default_rng(0).integers(6, size=(COUNT, 2, 5)), np.zeros((COUNT, 6)))


def test_a_flag_is_true():
    def work(i, out):
        flag = i % 3 == 0
        out[i] = (flag is True) + 2 * (flag is not False) + 4 * (flag is False)

    compare(work, np.zeros(COUNT))


def test_a_chosen_row_that_a_loop_may_replace():
    def work(i, x, y, rounds):
        row = x[i] if x[i, 0] > 0 else y[i]
        held = row
        for _ in range(rounds[i]):
            held = held[::-1] + row
        held[i % 4 - 2] += 1
        x[i, 0] = held[3]

    compare(work, drawn(COUNT, 4), drawn(COUNT, 4, seed=1), np.arange(COUNT) % 3)


def test_turning_and_splitting():
    def work(i, m, out):
        a, columns = m[i], np.array([2, i % 3])
        out[i, 0] = np.transpose(a, (2, 0, 1))[1].flatten() + a.transpose(1, 0, 2)[:2, :, 0].T.sum()
        out[i, 1] = (
            np.moveaxis(a, 0, -1)[1, :3].flatten() + np.fliplr(np.flipud(a[..., 0])).sum(0)[0]
        )
        out[i, 2] = a[:, columns, 1:][..., 0].sum() + a[0][:, [3, 0]].flatten()
        first, second, third = np.array_split(a[1, 2], 3)
        out[i, 3] = first[1], second[0], third[0], *np.split(a[0], [1], axis=1)[1][:, 0]
        out[i, 4, :3], out[i, 4, 3] = np.delete(a[0, 0], i % 4), np.partition(a[0, 1], 2)[2]
        out[i, 4, 4], out[i, 4, 5] = np.argpartition(a[0, 1], 1)[1], a[:, a[0, :, 0] > 0].sum()

    compare(work, drawn(COUNT, 2, 3, 4), np.zeros((COUNT, 5, 6)))


@pytest.mark.parametrize("how", ["constant", "edge", "reflect", "symmetric", "wrap"])
def test_padding(how):
    def work(i, m, lines, planes):
        line = np.pad(m[i, 0, : 1 + i % 3], (i, 2), how)  # wider than what it repeats
        lines[i, : len(line)] = line
        planes[i] = np.pad(m[i], 1, mode=how) + np.pad(m[i], ((2, 0), (1, 1)), how)
        planes[i] += np.pad(m[i], [(0, 2)], constant_values=ord("a"))

    compare(work, drawn(COUNT, 2, 3), np.zeros((COUNT, COUNT + 5)), np.zeros((COUNT, 4, 5)))


def test_lengths_that_the_data_decides():
    def work(i, x, out):
        steps = np.arange(x[i], 3.0, 0.3 + i / 10)
        kept = np.array([x[k] * j for k in range(i) for j in range(k) if x[k] > 0])
        out[i] = len(steps), steps[-1], len(kept), kept.sum(), np.max([v * 2 for v in x[i:]])

    compare(work, drawn(COUNT), np.zeros((COUNT, 5)))


def test_kinds_of_number():
    def work(i, z, x, out):
        out[i, :4] = np.iscomplex(z[i]), np.isreal(x[i]), np.iscomplexobj(z), np.isrealobj(x[i])
        out[i, 4:] = np.isreal(z).sum(), np.isposinf(x[i]), np.isneginf(x).sum()

    x = np.array([np.inf, -np.inf, np.nan, *range(COUNT - 3)])
    compare(work, drawn(COUNT) + 1j * (np.arange(COUNT) % 2), x, np.zeros((COUNT, 7)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_eigenvalues(dtype):
    def work(i, m, values, projectors):
        values[i] = np.linalg.eigvalsh(m[i])
        _, vectors = np.linalg.eigh(m[i] + np.diag(np.arange(3).astype(dtype) * 9))
        projectors[i] = np.outer(vectors[:, 1], vectors[:, 1])  # whatever its sign

    matrices = drawn(COUNT, 3, 3).astype(dtype)
    matrices[:3] = np.zeros((3, 3)), np.eye(3), np.ones((3, 3))
    outputs = np.zeros((COUNT, 3), dtype), np.zeros((COUNT, 3, 3), dtype)
    compare(work, matrices, *outputs, tolerance=50 * np.finfo(dtype).eps)


def test_several_arrays_as_indices():
    def work(i, m, k, out):
        a, (rows, columns) = m[i], k[i]
        out[i, 0] = a[rows, columns, 0] + a[1, rows, columns - 3] + a[rows, [0], 1:][:, 1]
        out[i, 1] = a[0][np.triu_indices(3, 1)] + a[0][np.ix_(rows, columns)][2]
        out[i, 2] = sum(a[1, p, q] * (p - q) for p, q in zip(*np.where(a[0] > 0), strict=True))
        a[2][rows, columns] += rows
        a[np.array([True, False, True]), columns[:2], :2] = a[0, 0, 1:]
        a[a[0] > 0, 1] = a[a[0] > 0, 2]  # a mask takes as many axes as it has
        row = a[0].take(1, axis=0)
        a[0][:, [1, 2]] = 7
        a[1, 0] = row

    picks = np.random.default_rng(0).integers(3, size=(COUNT, 2, 3))
    compare(work, drawn(COUNT, 3, 3, 3), picks, np.zeros((COUNT, 3, 3)))


def test_raveling_what_is_not_contiguous():
    def work(i, m, out):
        a = m[i].copy()
        turned, grid = a.T.ravel(), m[i, :, 1].reshape(2, 2)
        turned[0], grid[1, 0] = 9, 7  # the first is a copy, and the second a view
        out[i, :4] = m[i, :, 0].ravel() + turned[:4] + a[0, 0] + np.insert(a[0], i % 4 - 1, 5)
        out[i, 4] = m[:, 0, 0].ravel().sum() + np.partition(a.T, 3)[1, 3]
        out[i, 5] = m[i, 1:, i % 2 : 2].ravel()[2]
        window, whole = a[1:, i % 2 :].ravel(), m[i, 1:, i % 2 :].ravel()
        window[1], whole[1] = 3, 4  # copies if i is odd
        out[i, 5] += window.sum() + whole.sum() + a.sum()

    compare(work, drawn(COUNT, 4, 3), np.zeros((COUNT, 6)))


@pytest.mark.parametrize("scale", [1, 1 + 2j])
def test_reflections_powers_and_log_determinants(scale):
    def work(i, m, out):
        a = m[i, :3]
        tall, wide = np.linalg.qr(m[i]), np.linalg.qr(m[i, :2])
        out[i, :4], out[i, 4:7], out[i, 7:9] = tall.Q, tall.R, wide.R
        out[i, 9:12] = np.linalg.matrix_power(a, i - 2)
        out[i, 12] = *np.linalg.slogdet(a), np.linalg.slogdet(a * 0).sign

    m = drawn(COUNT, 4, 3) * scale ** np.arange(12).reshape(4, 3) / abs(scale) ** 6
    compare(work, m, np.zeros((COUNT, 13, 3), m.dtype), tolerance=1e-9)


@pytest.mark.parametrize("align", [False, True])
def test_new_arrays_of_records(align):
    hit = np.dtype([("flag", "i1"), ("time", "f8"), ("wave", "f4", 30), ("layer", "i2")], align)

    def work(i, hits, counts):
        found, count = np.zeros(i + 1, hits.dtype), 0
        for given in hits[i][hits[i]["time"] > 0][: i + 1]:
            found[count] = given
            found[count]["layer"] += count
            count += 1
        best = np.zeros(2, hit)
        for k in range(count):
            new = best.copy()
            new["time"] = best["time"][::-1] + found[k]["time"]
            best = new
        hits[i, :count] = found[np.argsort(found["time"][:count])]
        hits[i, 1:] = hits[i, :-1]
        hits[i, 0]["time"], counts[i] = best[1]["time"], count

    hits = np.zeros((COUNT, 70), hit)
    for seed, name in enumerate(hit.names):
        hits[name] = 9 * drawn(*hits[name].shape, seed=seed)
    compare(work, hits, np.zeros(COUNT, int))


@pytest.mark.parametrize(("height", "width"), [(4, 3), (2, 3)])
def test_singular_values(height, width):
    def work(i, m, out):
        u, s, vh = np.linalg.svd(m[i])
        thin = np.linalg.svd(m[i], full_matrices=False)
        out[i, :2] = np.abs(u.T @ u - np.eye(height)).max(), np.abs(vh @ vh.T - np.eye(width)).max()
        out[i, 2] = np.abs((thin.U * s) @ thin.Vh - m[i]).max()
        out[i, 3:] = np.linalg.svd(m[i], compute_uv=False)[:2]

    m = drawn(COUNT, height, width)
    m[1, 1], m[2], m[3] = m[1, 0], 0, 1
    compare(work, m, np.zeros((COUNT, 5)))


def test_a_long_scatter_reads_before_it_writes():
    def work(i, m, k):
        m[i, 0, k[i, : 25 + i]] += m[i, 0, : 25 + i]
        m[i, 0, k[i]] = m[i, 1, k[i, ::-1]] * m[i, 0, :1].item()

    compare(work, drawn(COUNT, 2, 40), np.random.default_rng(0).integers(40, size=(COUNT, 2000)))


def test_a_captured_array_chosen_at_run_time():
    tables = [drawn(2, 3, seed=seed) for seed in range(3)]

    def work(i, out):
        out[i] = tables[i % 3][1] + (tables[0], out[i : i + 1])[i % 2][0]

    compare(work, np.ones((COUNT, 3)))


def test_none_that_a_later_line_of_the_loop_replaces():
    def work(i, x):
        last, has_one = None, False
        for k, value in enumerate(x[i]):
            if has_one:
                x[i, k] = value - last
            if value > 0:
                last, has_one = value, True

    compare(work, drawn(COUNT, 6))


def test_what_numpy_does_not_copy_is_shared():
    def work(i, x, m):
        row = x[i]
        row.conj()[0] += 1
        np.float64(row)[1] += 2
        np.linalg.matrix_power(m[i], 1)[0, 1] = 3
        first, last = row[0, ...], row[..., 3]
        row[0] = 4
        last[()] += first
        row[..., 2] += last
        if (other := row[..., 1]) > 2:
            row[1] = -other

    compare(work, drawn(COUNT, 4), drawn(COUNT, 2, 2))


def test_a_view_of_one_element_is_not_updated_as_a_number():
    @ol.kernel
    def run(x):
        element = x[0, ...]
        element += 1

    with pytest.raises(ol.CompileError, match=r"element\[\(\)\] \+="):
        run.over(1)(np.zeros(2))


def test_an_arrays_powers_are_numpys_roots_and_squares():
    def work(i, x, out):
        out[i, 0], out[i, 1] = x[i] ** 0.5, np.power(x[i], 0.5)
        out[i, 2] = ((x[i] > 0) ** 2) * 100 * 2
        x[i] **= 0.5
        out[i, 3] = np.signbit(x[i]) & (x[i] == 0)

    with np.errstate(invalid="ignore"):
        compare(work, np.tile([-np.inf, -0.0, 4], (COUNT, 1)), np.zeros((COUNT, 4, 3)))
