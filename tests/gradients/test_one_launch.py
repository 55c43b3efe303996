"""The adjoint and the tangent of one launch, against differences of that launch."""

import cmath
import math
import os
from typing import NamedTuple

import numpy as np
import pytest

import offload as ol
from launch_gradients import atomics_in, check
from offload.launch.launcher import described

N = 24
ON_VECTORS, IN_GROUPS, IN_ORDER = (N, None), (N, 8), (1, None)
CASES = {}
"""Each kernel with its shape and its group."""


def case(grid):
    def register(function):
        CASES[function.__name__] = (ol.kernel(function), *grid)
        return function

    return register


def vectors():
    rng = np.random.default_rng(1)
    return rng.uniform(0.5, 1.5, N), rng.uniform(0.5, 1.5, N), rng.integers(0, N, N), 0.7


@case(ON_VECTORS)
def formula(x, y, k, s):
    i = ol.global_id()
    y[i] = s * x[i] ** 2 / (1 + math.exp(-x[i])) - math.sqrt(x[i]) + abs(min(x[i], 1.0) - s)


@case(ON_VECTORS)
def branches_and_exits(x, y, k, s):
    i = ol.global_id()
    v = x[i]
    if v > 1.3:
        return
    if v > 1:
        v = math.log(v - 1) * y[i]
        if k[i] % 2:
            y[i] = v
            return
    elif v < 0.7:
        v = math.sqrt(0.7 - v)
    y[i] = v * s


@case(ON_VECTORS)
def in_place(x, y, k, s):
    i = ol.global_id()
    x[i] = x[i] * x[i]
    y[i] += x[i] * s
    x[i] = math.sin(y[i]) * x[i]


@case(ON_VECTORS)
def sum_then_squared(x, y, k, s):
    i, total = ol.global_id(), 0.0
    for j in range(len(x)):
        if j != i:
            total += x[j] * x[i] * s
    y[i] = total**2


@case(ON_VECTORS)
def product_in_a_while_loop(x, y, k, s):
    i, p = ol.global_id(), 1.0
    while p < 20:
        p *= 1 + x[i] * s
    y[i] = p


@case(ON_VECTORS)
def long_recurrence(x, y, k, s):
    i = ol.global_id()
    q, p = x[i], y[i]
    for _ in range(700 * k[i]):
        p -= 1e-4 * s * math.sin(q)
        q += 1e-4 * p
    y[i] = q * p


@case(ON_VECTORS)
def nested_loops_with_breaks(x, y, k, s):
    i, v = ol.global_id(), 1.0
    for a in range(k[i], 0, -2):
        for b in range(a):
            if x[b] > 1.4:
                break
            if x[b] < 0.6:
                continue
            v = math.cos(v) * x[b] + s
            if v > 1.75:
                y[i] = v * v
                return
        else:
            v *= x[a]
    y[i] = v


@case(ON_VECTORS)
def loop_over_memory(x, y, k, s):
    i = ol.global_id()
    for _ in range(k[i]):
        y[i] = math.sin(y[i] * x[i]) + s
        x[i] *= 0.99


@case(ON_VECTORS)
def while_over_memory(x, y, k, s):
    i = ol.global_id()
    while y[i] < 3:
        y[i] *= 1 + 0.02 * x[i]


@case(ON_VECTORS)
def gather_and_scatter(x, y, k, s):
    i = ol.global_id()
    y[k[i]] += x[k[k[i]]] * x[i - 3] * s
    ol.atomic_add(y, i // 2, x[i] ** 3)


@case(ON_VECTORS)
def one_index_with_either_sign(x, y, k, s):
    j = k[ol.global_id()] - N // 2
    if j < 0:
        y[ol.global_id()] = math.sin(x[j])
    else:
        y[ol.global_id()] += 2 * x[j]


@case(ON_VECTORS)
def one_value_stored_by_many(x, y, k, s):
    y[ol.global_id() // 4] = x[0] * s


@case(ON_VECTORS)
def stores_at_indices_from_data(x, y, k, s):
    y[k[ol.global_id()]] = x[k[ol.global_id()]] * s


@case(ON_VECTORS)
def shared_extremes(x, y, k, s):
    i = ol.global_id()
    y[0] = max(y[0], 2 * x[i] * s)
    ol.atomic_min(y, 1 + k[i] % 3, x[i] * x[i])


@case(ON_VECTORS)
def shared_product(x, y, k, s):
    y[k[ol.global_id()]] *= x[ol.global_id()] * s


@case(ON_VECTORS)
def private_arrays(x, y, k, s):
    i, own = ol.global_id(), ol.private(N, np.float64)
    for j in range(N):
        own[j] = x[j] * s
    for j in range(1, k[i]):
        own[j] *= own[k[j]] / (1 + own[j - 1])
    y[i] = own[k[i] // 2]


@case(ON_VECTORS)
def arrays_of_any_size(x, y, k, s):
    i = ol.global_id()
    v = x[: k[i] + 1] * s
    for _ in range(k[i] % 5):
        v = v + 0.1 * np.sin(v[::-1] * v.sum())
    y[i] = v @ v


@case(ON_VECTORS)
def temporaries_in_a_loop(x, y, k, s):
    i, total = ol.global_id(), 0.0
    for j in range(k[i]):
        total += np.cumsum(np.sort(x[: j + 2] * s))[j] ** 2
    y[i] = total


@case(ON_VECTORS)
def list_of_arrays(x, y, k, s):
    rows = [np.full(2 + j, x[j] * s) for j in range(k[ol.global_id()])]
    y[ol.global_id()] = sum(row[1] * row[0] for row in rows)


@case(ON_VECTORS)
def lists_and_dicts(x, y, k, s):
    i, items, table = ol.global_id(), [s], {}
    for j in range(2 * N + k[i]):
        items.append(math.sin(items[j // 2]) * x[j % N])
        table[k[j % N]] = table.get(k[j % N], 0.5) * items.pop() + s
        items.append(table[k[j % N]])
    rows = [np.full(2 + j, items[j]) for j in range(k[i])]
    y[i] = sum(table.values()) + sum(row[1] * row[0] for row in rows)


def _descend(x, n, v):
    if n < 2:
        return v * x[n]
    return _descend(x, n - 1, math.cos(v)) * (0.9 + 0.1 * v * x[n % N])


@case(ON_VECTORS)
def recursion(x, y, k, s):
    i = ol.global_id()
    y[i] = _descend(x, 3 * k[i], s)


@case(ON_VECTORS)
def exceptions(x, y, k, s):
    i, v = ol.global_id(), s
    try:
        v *= x[i]
        v *= x[2 * k[i]] * math.log(x[i] - 0.8)
    except IndexError:
        v += x[0] * v
    except ValueError:
        v *= v
    y[i] = v


@case(ON_VECTORS)
def complex_numbers(x, y, k, s):
    i = ol.global_id()
    z = cmath.exp(complex(x[i], s)) / cmath.sqrt(complex(y[i], x[k[i]]))
    y[i] = abs(z) * (z**2).imag


@case(ON_VECTORS)
def random_draws(x, y, k, s):
    i, v = ol.global_id(), y[ol.global_id()]
    for step in range(k[i]):
        v *= 1 + 0.1 * x[i] * ol.random_normal(7, i * N + step)
    y[i] = v


_slope = ol.derivative(lambda t, a: math.exp(t * a) * t)


@case(ON_VECTORS)
def derivative_inside(x, y, k, s):
    y[ol.global_id()] = _slope(x[ol.global_id()], s)


@case(ON_VECTORS)
def linear_algebra(x, y, k, s):
    i = ol.global_id()
    off = x[k[i]] - x[k[i]] * (i % 2)
    a = np.array([[x[i] + 2, off], [off, s + 3]])
    y[i] = np.linalg.eigvalsh(a)[0] * np.linalg.det(a) + np.linalg.solve(a, x[:2])[1]


@case(IN_GROUPS)
def tree_of_products(x, y, k, s):
    own, tile, half = ol.local_id(), ol.shared(8, np.float64), 4
    tile[own] = x[ol.global_id()] * s
    ol.barrier()
    while half:
        if own < half:
            tile[own] *= tile[own + half]
        ol.barrier()
        half //= 2
    y[ol.global_id()] *= tile[0]


@case(IN_GROUPS)
def tiles(x, y, k, s):
    i, tile, total = ol.global_id(), ol.shared(8, np.float64), 0.0
    for start in range(0, len(x), 8):
        tile[ol.local_id()] = x[start + ol.local_id()] * s
        ol.barrier()
        for j in range(min(8, len(x) - start)):
            total += math.sin(tile[j] * x[i])
        ol.barrier()
    y[i] = total


@case(IN_GROUPS)
def shared_sums_and_one_value(x, y, k, s):
    i, bins, v = ol.global_id(), ol.shared(3, np.float64), 1.0
    for turn in range(k[0] % 3 + 2):
        bins[2] = x[turn]
        if ol.local_id() < 2:
            bins[ol.local_id()] = s
        ol.barrier()
        bins[k[i] % 2] += 0.1 * x[i] * v
        ol.barrier()
        v = math.sin(v * bins[i % 2] * bins[2])
        ol.barrier()
    y[i] = v


@case(IN_GROUPS)
def collectives(x, y, k, s):
    i = ol.global_id()
    v = x[i] / ol.group_sum(x[i] * s) + ol.group_scan(x[i] * y[i]) ** 2
    for _ in range(k[0] % 3 + 2):
        v = math.sin(v) * ol.group_max(v) / 30 + ol.group_min(x[i] * v)
    y[i] = v


@case(IN_GROUPS)
def early_return_before_a_barrier(x, y, k, s):
    i, tile = ol.global_id(), ol.shared(8, np.float64)
    if i >= len(x) - 3:
        return
    tile[ol.local_id()] = x[i] ** 2
    ol.barrier()
    y[i] = tile[ol.local_id() // 2] * ol.group_sum(x[i] * s)


@case(IN_GROUPS)
def extreme_of_groups(x, y, k, s):
    most = ol.group_max(x[ol.global_id()] ** 2 * s)
    ol.atomic_max(y, 0, most + 1)


@case(IN_GROUPS)
def shuffles(x, y, k, s):
    i = ol.global_id()
    y[i] = ol.shuffle(x[i] * s, ol.lane_id() ^ 1) * ol.shuffle(x[i], ol.lane_id() & ~1)


@ol.kernel
def extreme_in_shared_memory(x, y, k, s):
    i, most = ol.global_id(), ol.shared(1, np.float64)
    if ol.local_id() == 0:
        most[0] = s
    ol.barrier()
    ol.atomic_max(most, 0, x[i] * s)
    ol.barrier()
    y[i] = math.exp(x[i] - most[0])


def test_an_extreme_in_shared_memory_has_an_adjoint_alone():
    check(extreme_in_shared_memory.over(N, group=8), *vectors(), has_tangent=False)


@case(IN_ORDER)
def time_steps_with_swapped_arrays(x, y, k, s):
    for _ in range(k[0] + 5):
        for i in range(1, len(x) - 1):
            y[i] = x[i] + 0.1 * s * (x[i - 1] - x[i]) * x[i + 1]
        x, y = y, x


@case(IN_ORDER)
def sweep_with_tickets(x, y, k, s):
    for i in range(1, len(x)):
        x[k[i]] = x[i - 1] * x[k[i]] / 2 + ol.atomic_add(y, k[i], x[i]) * s
        k[i - 1] = (k[i] * 7 + 1) % N


IS_WHOLE = bool(os.environ.get("EVERY_TARGET"))
SLOW_TO_COMPILE = ("lists_and_dicts", "linear_algebra", "temporaries_in_a_loop", "collectives")


@pytest.mark.parametrize("name", [n for n in CASES if IS_WHOLE or n not in SLOW_TO_COMPILE])
def test_first_derivatives(name):
    kernel, shape, group = CASES[name]
    check(kernel.over(shape, group=group, on="host"), *vectors())


SECOND = ("while_over_memory", "shared_extremes")


@pytest.mark.parametrize("name", CASES if IS_WHOLE else SECOND)
def test_second_derivatives(name):
    (kernel, shape, group), (x, y, k, s) = CASES[name], vectors()
    along = np.cos(np.arange(N))

    def loss(x):
        own, out = x.copy(), y.copy()
        kernel.over(shape, group=group, on="host")(own, out, k.copy(), s)
        return np.sum(np.sin(out) + own * own)

    gradient = ol.grad(loss)
    expected = (gradient(x + 1e-7 * along) - gradient(x - 1e-7 * along)) / 2e-7
    tolerance = 1e-5 * np.abs(expected).max()
    np.testing.assert_allclose(ol.jvp(gradient, (x,), (along,))[1], expected, atol=tolerance)
    twice_reversed = ol.grad(lambda x: np.sum(gradient(x) * along))
    np.testing.assert_allclose(twice_reversed(x), expected, atol=tolerance)


@ol.kernel
def twice(a, b, c):
    i = ol.global_id()
    a[i] = b[i] * c[i]
    c[i] = a[i] * b[i] + math.sin(b[i])


@pytest.mark.parametrize("pattern", [(0, 1, 1), (0, 0, 0), (0, 1, 0)])
def test_aliased_arguments(pattern):
    x, y, *_ = vectors()
    check(twice.over(N), x, y, views=lambda *roots: [roots[n] for n in pattern])


class Model(NamedTuple):
    weights: np.ndarray
    gain: complex


@ol.kernel
def on_records(model, particles, z):
    i = ol.global_id()
    particle = particles[i]
    particle["v"] += model.weights[particle["kind"]] * particle["x"]
    particle["x"] += particle["v"] * model.gain.imag
    z[i] *= z[i] * model.gain * particle["x"]


def test_tuples_records_and_complex_arrays():
    x, y, k, _ = vectors()
    particles = np.zeros(N, [("x", "f8"), ("kind", "i8"), ("v", "f8")])
    particles["x"], particles["kind"], particles["v"] = x, k, y

    def views(weights, real, imaginary, *rest):
        return Model(weights, complex(real, imaginary)), *rest

    check(on_records.over(N), x, 0.3, 0.4, particles, x + 1j * y, views=views)


@ol.kernel
def copying_records(particles, out):
    i = ol.global_id()
    own = particles[: i + 1].copy()
    own[0] = particles[i]
    kept = [own[j] for j in range(i + 1)]
    out[i] = kept[i // 2]


def test_whole_records_carry_their_derivatives():
    particles = np.ones(4, [("x", "f8"), ("kind", "i4"), ("tag", "i4"), ("v", "f8", 2)])
    check(copying_records.over(4), particles, particles.copy())


@ol.kernel
def wave(old, u, new, c):
    i, j = ol.global_id(0) + 1, ol.global_id(1) + 1
    around = u[i + 1, j] + u[i - 1, j] + u[i, j + 1] + u[i, j - 1] - 4 * u[i, j]
    new[i, j] = 2 * u[i, j] - old[i, j] + c[i, j] ** 2 * around


@ol.kernel
def guarded(old, u, new, c):
    i, j = ol.global_id(0), ol.global_id(1)
    if 0 < i < u.shape[0] - 1 and j > 0:
        new[i, j] = u[i - 1, j] * u[i + 1, j - 1] - new[i, j] * (c[i, j - 1] + c[i, j])
    else:
        new[i, j] = u[i, j]


@ol.kernel
def wrapping(old, u, new, c):
    i, j = ol.global_id(0), ol.global_id(1)
    new[i, j] += u[i - 1, j] * u[i, j - 2] * c[(i + 1) % u.shape[0], j] * c[i, j]


@ol.kernel
def clamped(old, u, new, c):
    (i, j), (n, m) = (ol.global_id(0), ol.global_id(1)), u.shape
    around = u[min(i + 1, n - 1), max(j - 2, 0)] * u[abs(i - 1), j + 1 if j + 1 < m else 0]
    new[i, j] = around + u[0, j] * c[i, j]


@ol.kernel
def upwind(old, u, new, c):
    i, j = ol.global_id(0) + 1, ol.global_id(1) + 1
    new[i, j] = c[i, j] * (u[i, j] - u[i, j - 1 if c[i, j] > 0 else j + 1])


@pytest.mark.parametrize(
    ("kernel", "margin", "atomics"),
    [
        (wave, 2, [False, False]),
        (guarded, 0, [False, False]),
        (wrapping, 0, [False, False]),
        (upwind, 2, [False, False]),
        (wrapping, 1, [False, False]),
        (clamped, 0, [False, True]),
    ],
)
def test_stencils_are_gathered(kernel, margin, atomics):
    fields = np.random.default_rng(2).normal(size=(4, 9, 37))
    launcher = kernel.over((9 - margin, 37 - margin))
    derivative = check(launcher, fields, views=lambda u: [*u])
    assert atomics_in(derivative, [*fields]) == atomics


@ol.kernel
def on_one_array(u, n):
    i = ol.global_id() + 1
    u[n + 2, i] = u[n + 1, i - 1] * u[n + 1, i + 1] - u[n, i]


def test_a_step_within_one_array():
    u = np.random.default_rng(2).normal(size=(5, N))
    found = check(on_one_array.over(N - 2), u, views=lambda u: (u, 1))
    assert found.effects.windows == {0: (0, 1, range(2), range(2, 3))}


@ol.kernel
def of_views(left, middle, right, out):
    i = ol.global_id()
    out[i] = left[i] * right[i] - middle[i] ** 2


def test_inputs_that_overlap():
    x, y, *_ = vectors()

    def views(x, y):
        return x[:-2], x[1:-1], x[2:], y

    assert atomics_in(check(of_views.over(N - 2), x, y, views=views), views(x, y)) == [False] * 2


@pytest.mark.parametrize("are_one", [True, False])
def test_overlapping_arguments_of_a_function_keep_their_own_gradients(are_one, device):
    def loss(u, v):
        u, v = (u, u) if are_one else (u, v)
        of_views.over(298, on=device)(u[:-2], u[1:-1], v[2:], out := device.zeros(298, float))
        return out.sum()

    x, by_u, by_v = np.linspace(1, 2, 300), np.zeros(300), np.zeros(300)
    by_u[:-2] += x[2:]
    by_u[1:-1] -= 2 * x[1:-1]
    (by_u if are_one else by_v)[2:] += x[:-2]
    found = ol.grad(loss, (0, 1))(*[device.array(x)] * 2)
    np.testing.assert_allclose([each.numpy() for each in found], [by_u, by_v], atol=1e-14)


@ol.kernel
def of_planes(up, left, out):
    i, j = ol.global_id(0), ol.global_id(1)
    out[i, j] = up[i, j] * left[i, j]


@pytest.mark.parametrize(("lacking", "halo"), [(0, 1), (1, 0)])
def test_views_are_gathered_only_if_the_corners_of_their_hull_exist(lacking, halo):
    def views(flat, out):
        up, left = (np.ndarray((3, 9), float, flat, 8 * (n - lacking), (80, 8)) for n in (1, 10))
        return up, left, out

    roots, grids = (np.linspace(1, 2, 40 - lacking), np.zeros((3, 9))), []
    derivative, args = check(of_planes.over((3, 9)), *roots, views=views), views(*roots)
    derivative.backward(args, args, lambda *launch: grids.append(described(*launch, {}).grid.shape))
    assert grids == [(3 + halo, 9 + halo), (3, 9)]


@ol.kernel
def of_a_reshaped_array(u, y):
    y[ol.global_id()] = u.reshape(u.shape[1], u.shape[0])[ol.global_id(), 0] ** 2


def test_a_column_of_another_shape_is_no_window():
    found = check(of_a_reshaped_array.over(6), np.arange(24.0).reshape(4, 6), np.zeros(6))
    assert 0 not in found.effects.windows
