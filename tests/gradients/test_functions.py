"""What `ol.grad` and its kin take, and what they give."""

import dataclasses
import functools
import pickle
import threading
from typing import NamedTuple

import numpy as np
import pytest
import scipy.optimize

import offload as ol

X = np.array([0.7, -1.3, 2.1])


def weighted(x, weight=2.0, *, power=2):
    return weight * (x**power).sum()


@ol.grad
def slope_of_cube(t):
    return t**3


class Model:
    scale = 3.0

    def loss(self, x):
        return self.scale * (x * x).sum()

    __call__ = loss
    compiled = ol.jit(loss)
    gradient = ol.grad(loss, wrt=1)


class Line(NamedTuple):
    slope: float
    offsets: np.ndarray
    count: int


@dataclasses.dataclass
class Layer:
    weights: np.ndarray
    bias: float
    name: str = "layer"

    def __post_init__(self):
        assert self.bias > 0


@pytest.mark.parametrize(
    "function",
    [
        Model(),
        Model().loss,
        Model().compiled,
        functools.partial(weighted, weight=3.0),
        lambda x: weighted(x, 3.0),
        ol.function(lambda x: 3 * (x @ x)),
    ],
)
def test_any_callable_has_a_gradient(function):
    assert ol.grad(function)(X) == pytest.approx(6 * X)


def test_a_gradient_is_a_method_in_a_class():
    assert Model().gradient(X) == pytest.approx(6 * X)


def test_an_argument_may_come_by_name_or_by_default():
    by_x, by_weight = ol.grad(weighted, (0, 1))(x=X, power=3)
    assert by_x == pytest.approx(6 * X**2)
    assert by_weight == pytest.approx((X**3).sum())


@pytest.mark.parametrize("kind", [float, np.float32, np.float64, complex, np.complex64])
def test_a_number_keeps_its_class(kind):
    gradient = ol.grad(lambda t: (t * t).real)(kind(1.5))
    assert type(gradient) is kind
    assert gradient == 3


def test_an_integer_is_taken_as_a_float():
    assert slope_of_cube(2) == 12.0


def test_a_gradient_has_the_form_of_its_argument():
    records = np.array([(1, 2.0), (2, 3.0)], [("id", "i4"), ("mass", "f4")])
    given = {"line": Line(2.0, X.astype("f4"), 3), "layers": [Layer(X, 1.0)], "records": records}

    def loss(p):
        line, (layer,) = p["line"], p["layers"]
        total = line.slope * line.offsets[: line.count].sum() - layer.bias
        return total + (layer.weights**2).sum() + (p["records"]["mass"] ** 2).sum()

    gradient = ol.grad(loss)(given)
    line, (layer,) = gradient["line"], gradient["layers"]
    assert (type(line), line.count, line.offsets.dtype) == (Line, None, np.float32)
    assert (line.slope, *line.offsets) == pytest.approx((X.sum(), 2, 2, 2))
    assert (type(layer), layer.bias, layer.name) == (Layer, -1, None)
    assert layer.weights == pytest.approx(2 * X)
    assert gradient["records"].tolist() == [(0, 4.0), (0, 6.0)]


def test_an_array_has_its_gradient_on_its_device(device):
    value, gradient = ol.value_and_grad(weighted)(device.array(X))
    assert gradient.device is device
    assert float(value) == pytest.approx(weighted(X))
    assert gradient.numpy() == pytest.approx(4 * X)


def test_the_arguments_are_left_as_by_one_plain_call():
    def loss(p, calls):
        calls.append(1)
        p["x"] *= p["by"]
        p["by"] = 7.0
        return (p["x"] ** 2).sum()

    x, calls = X.copy(), []
    given = {"x": x, "by": 2.0}
    gradient = ol.grad(loss)(given, calls)
    assert (given["x"] is x, given["by"], calls) == (True, 7.0, [1])
    assert x.tolist() == (2 * X).tolist()
    assert gradient["x"] == pytest.approx(8 * X)


def test_a_constant_result_has_a_gradient_of_zeros():
    assert ol.grad(lambda x: 1)(X).tolist() == [0, 0, 0]


@dataclasses.dataclass
class Derived:
    rate: float

    def __post_init__(self):
        self.period = 1 / self.rate


@pytest.mark.parametrize(
    ("attempt", "words"),
    [
        (lambda: ol.grad(weighted)(np.arange(3)), r"array of int64.*astype\(float\)"),
        (lambda: ol.grad(weighted)("x"), "no gradient by its argument 0"),
        (lambda: ol.grad(lambda x: x * 2)(X), r"shape \(3,\); return one number"),
        (lambda: ol.grad(lambda x: None)(X), "is None"),
        (lambda: ol.grad(lambda t: t * 1j)(1.0), "real part"),
        (lambda: ol.grad(weighted, wrt=-1), "counted from 0"),
        (lambda: ol.grad(weighted, wrt=5)(X), "no such argument"),
        (lambda: ol.grad(3), "takes a function"),
        (lambda: ol.grad(lambda p: p.period)(Derived(2.0)), "Derived.period is no field"),
        (lambda: ol.vjp(lambda x: x * 2, X)[1](np.ones(2)), r"must have the shape \(3,\)"),
        (lambda: ol.vjp(lambda x: (x, x), X)[1](X), "must have the form of a tuple"),
        (lambda: ol.vjp(lambda x: iter([x * 2]), X), "returns a list_iterator"),
        (lambda: ol.jvp(weighted, X, X), "a tuple of arguments"),
    ],
)
def test_a_mistake_is_named(attempt, words):
    with pytest.raises(ol.GradientError, match=words):
        attempt()


def test_a_pullback_can_be_called_again():
    result, pull = ol.vjp(lambda x, t, n: {"y": x * t, "z": t**n}, X, 2.0, 3)
    assert result["z"] == 8
    for scale in (1.0, 2.0):
        by_x, by_t, by_n = pull({"y": scale * X, "z": scale})
        assert by_x == pytest.approx(2 * scale * X)
        assert (by_t, by_n) == (pytest.approx(scale * (X @ X + 12)), None)


def test_scipy_takes_it_as_a_jacobian():
    def rosenbrock(x):
        return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    def product(x, v):
        return ol.jvp(ol.grad(rosenbrock), (x,), (v,))[1]

    assert product(X, X) == pytest.approx(scipy.optimize.rosen_hess_prod(X, X))
    found = scipy.optimize.minimize(
        ol.value_and_grad(rosenbrock), X, jac=True, hessp=product, method="trust-ncg"
    )
    assert found.x == pytest.approx(1, abs=1e-4)


def test_it_pickles():
    assert pickle.loads(pickle.dumps(slope_of_cube)) is slope_of_cube
    again = pickle.loads(pickle.dumps(ol.value_and_grad(weighted, wrt=1)))
    assert again(X, 2.0) == pytest.approx((2 * X @ X, X @ X))


def test_gradients_nest():
    assert ol.grad(slope_of_cube)(2.0) == 12
    assert ol.grad(lambda x: x * ol.grad(lambda y: x + y)(1.0))(3.0) == 1
    assert ol.grad(lambda x: ol.grad(lambda y: x * x * y * y)(x))(2.0) == 24


def test_derivative_goes_over_a_gradient():
    assert ol.derivative(slope_of_cube)(2.0) == 12
    assert ol.derivative(ol.derivative(slope_of_cube))(2.0) == 6
    along = ol.derivative(lambda t: ol.grad(weighted)(X + t * X, power=3))(0.0)
    assert along == pytest.approx(12 * X * X)
    assert ol.grad(lambda t: ol.derivative(lambda u: u**3 * t)(t))(2.0) == 36
    by_pair = ol.derivative(lambda p: p[0] ** 2 * p[1])
    assert ol.grad(lambda t: by_pair((t, 3))[1] + by_pair(p=(1.0, 2.0))[0] * t)(2.0) == 8


def test_a_jit_function_can_take_one():
    @ol.jit
    def descend(x, steps):
        for _ in range(steps):
            x = x - 0.125 * ol.grad(weighted)(x)
        return (x * x).sum()

    assert descend(X, 3) == pytest.approx(X @ X / 64)
    assert ol.grad(descend)(X, 3) == pytest.approx(X / 32)


def test_threads_have_tapes_of_their_own():
    found, barrier = {}, threading.Barrier(2)

    def loss(t, power):
        y = t**power
        barrier.wait()
        return y * t

    def work(power):
        found[power] = ol.grad(loss)(2.0, power)

    threads = [threading.Thread(target=work, args=(power,)) for power in (2, 3)]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    assert found == {2: 12, 3: 32}


class Settings(dict):
    def __init__(self, **items):
        super().__init__(items)
        self.__dict__ = self


def test_a_dict_whose_items_are_its_attributes_has_their_gradient():
    gradient = ol.grad(lambda p: p.rate**2 * p["mass"])(Settings(rate=3.0, mass=2.0))
    assert (gradient.rate, gradient["mass"]) == (12, 9)


def test_an_object_that_was_made_from_the_fields_is_refused():
    @dataclasses.dataclass
    class Well:
        depth: float

        def __post_init__(self):
            self.potential = functools.partial(np.multiply, self.depth)

    with pytest.raises(ol.GradientError, match=r"Well\.potential is no field") as error:
        ol.grad(lambda well: well.potential(2.0))(Well(1.0))
    assert error.value.filename == __file__
    assert "(Well(1.0))" in str(error.value)
