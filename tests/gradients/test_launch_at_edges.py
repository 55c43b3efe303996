"""One launch's derivatives at zeros and infinities, in narrow types, and where there are none."""

import math
import re
from pathlib import Path

import numpy as np
import pytest

import offload as ol
from launch_gradients import check, derivative_of
from offload_compiler.gradients.derivations import ZEROS
from offload_compiler.gradients.kernels import LaunchDerivative


def pulled(kernel, x, cotangent, *others, **options):
    """The cotangent of `x`, for a kernel that takes it, an output and any others."""
    args = (x.copy(), np.zeros_like(cotangent), *others)
    launcher = kernel.over(options.pop("shape", len(cotangent)), **options)
    derivative = LaunchDerivative(launcher, args, {}, [0])
    assert not derivative.effects.tainted
    earlier = ZEROS.set("lenient")  # the zeros in `cotangent` are masks
    try:
        derivative.backward(args, [shadow := np.zeros_like(x), cotangent.copy()])
    finally:
        ZEROS.reset(earlier)
    return shadow


@ol.kernel
def singular(x, y):
    i, total = ol.global_id(), 0.0
    for j in range(x.shape[1]):
        v = x[i, j]
        total += (math.sqrt(v) * math.log(v) * v / (v * v) if v > 0 else 2 * v) + math.sqrt(v**4)
    y[i] = total / x[i, 0]


def test_a_zero_cotangent_outweighs_an_infinite_slope():
    x = np.array([[1.0, 0, -1], [0, 1, 1]])
    found = pulled(singular, x, np.array([1.0, 0]))
    np.testing.assert_allclose(found, [[3 - 0, 2, 0], [0, 0, 0]], atol=1e-15)


@ol.kernel
def of_neighbours(x, y):
    i = ol.global_id()
    y[i] = x[i] * x[i + 1] * x[i + 2] * x[i + 3]


def test_it_does_so_in_a_stencil_too():
    x, cotangent = np.full(43, 2.0), np.ones(40)
    x[20], cotangent[17:21] = np.inf, 0
    expected = 8 * np.convolve(cotangent, np.ones(4))
    np.testing.assert_array_equal(pulled(of_neighbours, x, cotangent), expected)


@ol.kernel
def cubed(x, y):
    v = x[ol.global_id()]
    y[ol.global_id()] = v * v * math.sin(v) / (v + 1)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-6), (np.float16, 4e-3)])
def test_narrow_floats(dtype, tolerance, device):
    x = np.linspace(0.25, 1.5, 40).astype(dtype)
    v = x.astype(float)
    expected = (v * (v + 2) * np.sin(v) / (v + 1) + v * v * np.cos(v)) / (v + 1)
    found = pulled(cubed, x, np.ones_like(x), on=device)
    np.testing.assert_allclose(found, expected, rtol=tolerance)


@ol.kernel
def scaled(s, y, x):
    y[ol.global_id()] = s * x[ol.global_id()]


@ol.kernel
def scaled_by_an_element(s, y, x):
    y[ol.global_id()] = s[-1] * x[ol.global_id()]


def test_a_float32_parameter_of_many_work_items_is_summed_as_numpy_would(device):
    x = np.full(1 << 20, 0.1, np.float32)
    ones, expected = np.ones_like(x), x.sum(dtype=float)
    args = (np.float32(2), ones.copy(), x)
    LaunchDerivative(scaled.over(len(x), on=device), args, {}, [0]).backward(
        args, [cells := np.zeros(8), ones.copy()]
    )
    assert cells.sum() == pytest.approx(expected, rel=1e-9)
    assert pulled(scaled_by_an_element, ones[:2], ones, x, on=device)[1] == pytest.approx(
        expected, rel=1e-6
    )


@ol.kernel
def many_functions(x, y):
    v = x[ol.global_id()]
    trigonometric = math.tan(v) + math.asin(v) * math.acos(v) + math.atan2(v, 2 * v + 1)
    hyperbolic = math.sinh(v) * math.cosh(v) + math.asinh(v) * math.acosh(v + 1) + math.atanh(v)
    powers = (
        v**v + math.cbrt(v) * math.expm1(v) + math.log1p(v) * math.log(v, 3 + v) + math.hypot(v, 2)
    )
    fraction, exponent = math.frexp(v)
    parts = fraction * exponent + math.modf(7 * v)[0] + math.fmod(5, v) + math.copysign(v, -v)
    y[ol.global_id()] = trigonometric + hyperbolic + powers + parts + math.erf(v) * math.lgamma(v)


def test_the_rules_of_math_functions():
    check(many_functions.over(5), np.array([0.11, 0.37, 0.52, 0.66, 0.83]), np.zeros(5))


@ol.kernel
def printing(x, y):
    print("at", x[0])
    y[0] = x[0] * x[0] * ol.stop_gradient(x[0])


def test_nothing_is_printed_on_the_way_back(capfd):
    launcher, args = printing.over(1), (np.array([3.0]), np.zeros(1))
    derivative = derivative_of(launcher, *args)
    derivative.run(args)
    derivative.backward(args, shadows := [np.zeros(1), np.ones(1)])
    assert (args[1][0], shadows[0][0], capfd.readouterr().out) == (27, 18, "")
    derivative.forward(args, shadows)
    assert capfd.readouterr().out == "at 3.0\n"


GAIN = 2.0


@ol.kernel
def amplified(x, y):
    y[ol.global_id()] = GAIN * x[ol.global_id()]


def test_captured_values_are_those_of_the_launch(monkeypatch):
    derivative = derivative_of(amplified.over(2), *(args := (np.ones(2), np.zeros(2))))
    monkeypatch.setitem(globals(), "GAIN", 5.0)
    assert not derivative.holds(args)
    derivative.backward(args, shadows := [np.zeros(2), np.ones(2)])
    assert shadows[0].tolist() == [2, 2]


def test_the_tape_is_told_what_the_adjoint_needs():
    effects = derivative_of(amplified.over(2), np.ones(2), np.zeros(2)).effects
    assert (effects.read, effects.written, effects.covered, effects.needed) == (
        {0},
        {1},
        {1},
        set(),
    )
    effects = derivative_of(cubed.over(2), np.ones(3), np.zeros(3)).effects
    assert (effects.covered, effects.needed) == (set(), {0})


@ol.kernel
def with_bits(x, halved, signs, hashes):
    i = ol.global_id()
    bits = ol.bitcast(x[i], np.int64)
    halved[i], hashes[i] = ol.bitcast(bits - (1 << 52), np.float64), bits >> 3
    signs[i] = x[i] * (bits < 0)


@ol.kernel
def compacting(x, kept, count):
    if x[ol.global_id()] > 0:
        kept[ol.atomic_add(count, 0, 1)] = x[ol.global_id()]


def test_what_has_no_derivative_taints_only_the_arrays_that_it_reaches():
    x = np.ones(4)
    effects = derivative_of(with_bits.over(4), x, x.copy(), x.copy(), x.astype(int)).effects
    assert effects.tainted.keys() == {1, 3}
    assert effects.tainted[1][:2] == (__file__, with_bits.__wrapped__.__code__.co_firstlineno + 3)
    effects = derivative_of(compacting.over(4), x, x.copy(), np.zeros(1, int)).effects
    assert "order of the work-items" in effects.tainted[1].problem
    assert not effects.tangent_tainted
    assert not effects.replays


@ol.kernel
def spectrum(a, y):
    values, vectors = np.linalg.eigh(a)
    y[0], y[1] = np.sum(values**2), vectors[0, 0] * vectors[1, 0] * values[0]


def test_equal_eigenvalues_have_a_gradient_and_their_vectors_have_none():
    assert pulled(spectrum, np.eye(2), np.array([1.0, 0]), shape=1).tolist() == [[2, 0], [0, 2]]
    assert np.isnan(pulled(spectrum, np.eye(2), np.array([0, 1.0]), shape=1)[1, 0])


@ol.kernel
def uneven(x, y):
    v = x[ol.global_id()]
    for _ in range(2 + ol.global_id() // 2 % 2):
        v *= ol.shuffle(v, ol.lane_id() ^ 1)
    y[ol.global_id()] = v


def test_lanes_that_exchange_values_must_run_as_many_rounds():
    with pytest.raises(ValueError, match="as many rounds in every lane"):
        pulled(uneven, np.ones(8), np.ones(8), group=8)


@ol.kernel
def long_product(x, y, rounds):
    v = 1.0
    for _ in range(rounds):
        v *= x[ol.global_id()]
    y[ol.global_id()] = v


def test_a_loop_of_millions_of_rounds():
    x, rounds = np.full(8, 1 + 1e-7), 3_000_000
    np.testing.assert_allclose(
        pulled(long_product, x, np.ones(8), rounds), rounds * x ** (rounds - 1), rtol=1e-7
    )


@ol.kernel
def relaxing(x, y, steps):
    u, new = x.copy(), x.copy()
    for _ in range(steps):
        for i in range(1, len(u) - 1):
            new[i] = u[i] + 1e-4 * (u[i - 1] * u[i + 1] - u[i] * u[i])
            y[i] += 1e-4 * y[i - 1] * new[i]
        u, new = new, u
    y[0] = np.sum(u * u)


@ol.kernel
def integrating(x, y, steps):
    u, step = x, 0
    while step < steps:
        u, step = u + 1e-4 * u[::-1] * (1 - u), step + 1
        u[0] *= 0.9999
    y[0] = np.sum(u * u)


@pytest.mark.parametrize("kernel", [relaxing, integrating])
def test_time_steps_in_one_kernel_keep_few_states(kernel, peak_resident_bytes):
    x, steps = np.linspace(0.5, 1, 4000), 10_000
    check(kernel.over(1), x[::20].copy(), x[::20].copy(), 2000, tolerance=1e-5)
    grown = peak_resident_bytes(lambda: pulled(kernel, x, np.ones_like(x), steps, shape=1))
    assert grown < steps * x.nbytes / 4


@pytest.fixture
def peak_resident_bytes():
    """How far a call raises the process's peak above what it held at the start."""
    if not (status := Path("/proc/self/status")).exists():
        pytest.skip("only Linux tells that")

    def kilobytes(name):
        return int(re.search(rf"{name}:\s*(\d+)", status.read_text())[1])

    def measure(function):
        Path("/proc/self/clear_refs").write_text("5")
        before = kilobytes("VmRSS")
        function()
        return 1024 * (kilobytes("VmHWM") - before)

    return measure
