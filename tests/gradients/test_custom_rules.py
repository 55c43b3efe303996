import dataclasses
import math
import pickle

import numpy as np
import pytest

import offload as ol

X = np.array([0.5, 1.0, 2.0])


@ol.custom_vjp
def bessel(x):
    return np.i0(x)


@bessel.vjp
def _(g, result, x):
    return g * sum([(x / 2) ** (2 * k + 1) / math.factorial(k) ** 2 / (k + 1) for k in range(12)])


def test_a_rule_serves_every_mode():
    def f(x):
        return bessel(x * x).sum()

    def slope(function, step):
        return (function(X + step) - function(X - step)) / (2 * step)

    first = slope(lambda x: np.i0(x * x), 1e-6)
    np.testing.assert_allclose(ol.grad(f)(X), first, 1e-7)
    assert ol.jvp(f, (X,), (np.ones(3),))[1] == pytest.approx(first.sum())
    second = (np.i0((X + 1e-4) ** 2) - 2 * np.i0(X**2) + np.i0((X - 1e-4) ** 2)) / 1e-8
    np.testing.assert_allclose(ol.jvp(ol.grad(f), (X,), (np.ones(3),))[1], second, 1e-5)


def test_a_rule_is_used_even_where_the_function_returns_its_argument():
    clipped = ol.custom_vjp(lambda x: x, lambda g, result, x: np.clip(g, -1, 1))
    assert ol.grad(lambda x: clipped(x) @ [-5, 0.5, 5])(X).tolist() == [-1, 0.5, 1]
    assert ol.grad(lambda x: 9 * clipped(x))(2.0) == 1


def test_a_rule_takes_containers_keywords_and_several_results():
    calls = []

    @ol.custom_vjp
    def scaled(parts, factor, power=2, *, label):
        calls.append(label)
        return {"sum": factor * (parts["a"] + parts["b"][0]) ** power}, factor

    @scaled.vjp
    def _(g, result, parts, factor, power, *, label):
        base = parts["a"] + parts["b"][0]
        by_base = g[0]["sum"] * factor * power * base ** (power - 1)
        return {"a": by_base, "b": [by_base.sum()]}, g[0]["sum"] @ base**power + g[1], None

    def f(x, s):
        return scaled({"a": x, "b": [s]}, factor=s, label="once")[0]["sum"].sum()

    by_x, by_s = ol.grad(f, (0, 1))(X, 3.0)
    np.testing.assert_allclose(by_x, 6 * (X + 3))
    assert by_s == pytest.approx(np.sum(6 * (X + 3) + (X + 3) ** 2))
    assert calls == ["once"]


@pytest.mark.parametrize(
    ("rule", "problem"),
    [
        (lambda g, y, x, s: None, "returns nothing"),
        (lambda g, y, x, s: g, "a ndarray for 2 positional arguments"),
        (lambda g, y, x, s: (g,), "a tuple of 1 for 2 positional"),
        (lambda g, y, x, s: (g, g), r"the shape \(3,\) for argument 1, whose shape is \(\)"),
        (lambda g, y, x, s: ("x", None), "a str for argument 0"),
        (None, "has no rule yet"),
    ],
)
def test_a_rule_that_returns_the_wrong_form_is_named(rule, problem):
    product = ol.custom_vjp(np.multiply, rule)
    with pytest.raises(ol.GradientError, match=problem) as caught:
        ol.grad(lambda x: product(x, 2.0).sum())(X)
    assert "multiply()" in str(caught.value)
    assert caught.value.filename == __file__


@dataclasses.dataclass
class Holder:
    value: float


def test_a_value_that_goes_round_the_rule_is_refused():
    def captured(x):
        return ol.custom_vjp(lambda y: x * y, lambda g, result, y: g * x)(x)

    def held(x):
        return ol.custom_vjp(lambda box: 2 * box.value, lambda g, result, box: (None,))(Holder(x))

    for f in (captured, held):
        with pytest.raises(ol.GradientError, match="only for the numbers and arrays"):
            ol.grad(f)(2.0)


def test_a_function_with_a_rule_may_not_change_its_argument():
    doubled = ol.custom_vjp(lambda x: np.multiply(x, 2, out=x), lambda g, result, x: 2 * g)
    with pytest.raises(ol.GradientError, match="changes an argument"):
        ol.grad(lambda x: doubled(x).sum())(X.copy())


def test_the_gradient_of_another_library_is_not_stopped_in_silence():
    class Tensor:
        def __dlpack__(self): ...

    with pytest.raises(ol.GradientError, match="cannot stop the gradient of a Tensor"):
        ol.stop_gradient([Tensor()])


def test_only_functions_take_rules():
    with pytest.raises(ol.GradientError, match="takes functions, not 3"):
        ol.custom_vjp(3)


def test_a_stopped_value_is_a_constant_in_every_order():
    def f(x):
        frozen = ol.stop_gradient({"x": (x, x[0])})["x"]
        return np.sum(x * x * frozen[0]) * frozen[1]

    assert f(X) == np.sum(X**3) * X[0]
    np.testing.assert_allclose(ol.grad(f)(X), 2 * X * X * X[0])
    np.testing.assert_allclose(ol.jvp(ol.grad(f), (X,), (np.ones(3),))[1], 2 * X * X[0])
    with pytest.raises(ol.GradientError, match="cannot look inside a Holder"):
        ol.grad(lambda x: ol.stop_gradient(Holder(x)).value)(2.0)


@ol.custom_vjp
def rounded(x, scale):
    return np.rint(x * scale) / scale


@rounded.vjp
def _(g, result, x, scale):
    return g * result, None


@ol.kernel
def apply(x, out):
    i = ol.global_id()
    out[i] = rounded(x[i], 1.0) + x[i] * ol.stop_gradient(x[i])


def test_rules_and_stops_hold_inside_a_kernel():
    def f(x):
        apply.over(len(x))(x, out := np.empty_like(x))
        return out.sum()

    expected = np.rint(X) + X
    np.testing.assert_allclose(ol.grad(f)(X), expected)
    assert ol.jvp(f, (X,), (np.ones(3),))[1] == pytest.approx(expected.sum())


@ol.custom_vjp
def growth(z, table, rate=2.0):
    return np.exp(rate * z) * table[0], z.real


@growth.vjp
def growth(g, result, z, table, rate):
    slope = rate * growth(z, table, rate)[0]
    return g[0] * np.conj(slope) + g[1], None, None


@ol.kernel
def grow(x, table, out):
    i = ol.global_id()
    value, part = growth(x[i] * (1 + 0.5j), table)
    out[i] = value.imag * part


def test_a_rule_in_a_kernel_has_a_second_derivative():
    def by_kernel(x):
        grow.over(len(x))(x, np.full(1, 3.0), out := np.empty_like(x))
        return out.sum()

    def by_numpy(x):
        return np.sum(3 * np.exp(2 * x) * np.sin(x) * x)

    found, expected = (ol.jvp(ol.grad(f), (X,), (X,)) for f in (by_kernel, by_numpy))
    np.testing.assert_allclose(found, expected)


def test_a_derivative_follows_the_rule_as_it_now_stands():
    cube = ol.custom_vjp(lambda x: x**3, lambda g, result, x: g * result)
    assert ol.derivative(cube)(2.0) == 8
    assert ol.derivative(ol.derivative(cube))(2.0) == 8
    cube.vjp(lambda g, result, x: -g)
    assert ol.derivative(cube)(2.0) == -1


@pytest.mark.parametrize(
    ("rule", "problem"),
    [
        (lambda g, y, x: min(g, 0.5), "must be linear in the cotangent"),
        (lambda g, y, x: (g, g), r"returns \(float, float\) for \(float\)"),
        (None, "has no rule yet"),
    ],
)
def test_a_kernel_refuses_a_rule_that_it_cannot_follow(rule, problem):
    with pytest.raises(ol.CompileError, match=problem):
        ol.derivative(ol.custom_vjp(lambda x: 2 * x, rule))(2.0)


def test_a_function_with_a_rule_pickles():
    assert pickle.loads(pickle.dumps(ol.custom_vjp(np.sin, np.multiply))).rule is np.multiply
