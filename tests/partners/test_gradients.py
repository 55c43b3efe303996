"""Elementwise functions and kernels under the transformations of PyTorch and JAX."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import jax.scipy.special
import numpy as np
import pytest
import torch

import offload as ol

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")


@pytest.fixture(autouse=True)
def _in_double_precision():
    with jax.enable_x64():
        yield


@ol.elementwise
def bump(x, width, height):
    return height * math.exp(-x * x / width) if x > 0 else height * math.cos(x * width)


def bump_in(library):
    return lambda x, width, height: (
        height * library.where(x > 0, library.exp(-x * x / width), library.cos(x * width))
    )


@ol.elementwise
def polar(x, y):
    return math.hypot(x, y), x > y, math.atan2(y, x)


@ol.elementwise("(n),(n)->()")
def dot(a, b):
    total = 0.0
    for k in range(len(a)):
        total += a[k] * b[k]
    return total


X, WIDTH = np.linspace(-1, 2, 6).reshape(2, 3), np.array([0.5, 1, 2])

OF_ONE = (
    "sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh "
    "arcsinh arctanh fabs floor rint sign square degrees radians"
).split()
OF_TWO = "hypot arctan2 power fmod remainder copysign minimum maximum fmin fmax divide".split()


@pytest.mark.parametrize(
    ("ours", "theirs", "point"),
    [
        *((getattr(np, name), getattr(jnp, name), (0.3,)) for name in OF_ONE),
        *((getattr(np, name), getattr(jnp, name), (1.7, -0.6)) for name in OF_TWO),
        (np.arccosh, jnp.arccosh, (1.3,)),
        (np.tanh, jnp.tanh, (-2.5,)),
        (math.erf, jax.scipy.special.erf, (0.3,)),
        (math.erfc, jax.scipy.special.erfc, (0.3,)),
        (math.log, lambda x, base: jnp.log(x) / jnp.log(base), (5.0, 3.0)),
        (math.hypot, lambda *v: jnp.linalg.norm(jnp.array(v)), (1.0, 2.0, 3.0)),
        (np.clip, jnp.clip, (3.0, 1.0, 2.0)),
        (ol.fma, lambda a, b, c: a * b + c, (3.0, 1.0, 2.0)),
    ],
)
def test_first_and_second_derivatives_of_math_functions_are_those_of_jax(ours, theirs, point):
    for wrt in range(len(point)):
        first = ol.derivative(ours, wrt)
        assert first(*point) == pytest.approx(float(jax.grad(theirs, wrt)(*point)), 1e-12)
        second = jax.grad(jax.grad(theirs, wrt))(*point)
        assert ol.derivative(first)(*point) == pytest.approx(float(second), 1e-11)


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: f,
        jax.jit,
        lambda f: jax.grad(lambda *a: f(*a).sum(), (0, 1)),
        lambda f: jax.jit(jax.grad(lambda *a: (f(*a) ** 2).sum(), (0, 1, 2))),
        lambda f: jax.hessian(lambda *a: f(*a).sum(), 1),
        lambda f: jax.vmap(f, (None, 0, None)),
        lambda f: jax.jit(jax.vmap(jax.jacfwd(f), (1, None, None), 1)),
    ],
    ids=["eager", "jit", "grad", "jit of grad", "hessian", "vmap", "vmap of jacfwd"],
)
def test_jax_transforms_an_elementwise_function(transform, request):
    args = jnp.asarray(X.T.copy() if "jacfwd" in request.node.name else X), jnp.asarray(WIDTH), 2.0
    actual, expected = transform(bump)(*args), transform(bump_in(jnp))(*args)
    for ours, theirs in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert isinstance(ours, jax.Array)
        np.testing.assert_allclose(ours, theirs, 1e-12, strict=True)


def test_jax_takes_several_results_core_axes_and_its_own_narrow_types():
    slopes = jax.jit(jax.grad(lambda x, y: polar(x, y)[0] + polar(x, 4)[2], (0, 1)))(3.0, 4.0)
    assert slopes == pytest.approx((0.6 - 4 / 25, 0.8))
    np.testing.assert_allclose(jax.vmap(dot, (0, None))(jnp.asarray(X), WIDTH), X @ WIDTH)
    with pytest.raises(ol.LaunchError, match="core axes"):
        jax.grad(dot)(WIDTH, WIDTH)
    with pytest.raises(ol.LaunchError, match="tracing"):
        jax.jit(ol.sum)(X)
    with jax.enable_x64(False):
        assert jax.jit(polar)(jnp.arange(3), 1)[0].dtype == np.float32


def leaves():
    return [torch.tensor(data, requires_grad=True) for data in (X, WIDTH)]


def test_autograd_differentiates_in_both_modes_and_twice():
    for function in (lambda x, width: bump(x, width, 2.0), lambda x, y: polar(x, y)[::2]):
        assert torch.autograd.gradcheck(function, leaves(), check_forward_ad=True)
        assert torch.autograd.gradgradcheck(function, leaves())


def test_torch_func_maps_and_differentiates():
    x, width = (leaf.detach() for leaf in leaves())
    ours, theirs = (
        torch.func.vmap(torch.func.jacrev(f), (None, 0, None))(x, width, 3)
        for f in (bump, bump_in(torch))
    )
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_an_elementwise_function_compiles_whole(backend):
    def loss(function, x, width, height):
        return function(x + 1, width, height).square().sum()

    compiled = torch.compile(loss, fullgraph=True, backend=backend)
    other = ol.elementwise(lambda x, width, height: x * width * height)
    for function, height in [(bump, 2.0), (bump, 3.0), (other, 3.0)][
        : 1 if backend == "inductor" else 3
    ]:
        args = leaves()
        actual, expected = compiled(function, *args, height), loss(function, *args, height)
        torch.testing.assert_close(actual, expected)
        torch.testing.assert_close(*(torch.autograd.grad(v, args) for v in (actual, expected)))


class Pair(NamedTuple):
    x: torch.Tensor
    y: torch.Tensor


@dataclass(frozen=True)
class Scale:
    factor: float


@ol.kernel
def mapped(function, scale, pair):
    i = ol.global_id()
    pair.y[i] += scale.factor * function(pair.x[i])


def test_a_kernel_is_launched_from_compiled_code():
    @torch.compile(fullgraph=True, backend="aot_eager")
    def step(x, factor):
        y = x + 1
        mapped.over(len(x))(math.sqrt, Scale(factor), pair=Pair(x, y))
        return y * 2

    for length, factor in [(4, 2.0), (7, 3.0), (9, 0.5)]:
        x = torch.arange(length, dtype=torch.float32)
        torch.testing.assert_close(step(x, factor), 2 * (x + 1 + factor * x.sqrt()))
        assert x._version == 0


def test_a_launcher_from_outside_works_in_compiled_code():
    launch = mapped.over(4)

    @torch.compile(fullgraph=True, backend="aot_eager")
    def step(x):
        y = x + 1
        launch(abs, Scale(2.0), Pair(x, y))
        return y * 2

    for _ in range(5):
        assert step(-torch.ones(4)).tolist() == [4] * 4


def test_compiled_code_breaks_its_graph_at_a_reduction():
    compiled = torch.compile(lambda x: ol.sum(x * 2, axis=0) + ol.sort(x[0]), backend="eager")
    assert (compiled(torch.ones(300, 300)) == 601).all()


class Sine(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        y = torch.zeros_like(x)
        mapped.over(len(x))(math.sin, Scale(1.0), Pair(x, y))
        return y

    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        slope = torch.zeros_like(x)
        mapped.over(len(x))(math.cos, Scale(1.0), Pair(x, slope))
        return grad * slope


@pytest.mark.parametrize("is_compiled", [False, True])
def test_a_kernel_serves_an_autograd_function_with_no_detach(is_compiled):
    def total(x):
        return Sine.apply(x).sum()

    x = torch.nn.Parameter(torch.arange(4.0))
    (torch.compile(total, fullgraph=True, backend="aot_eager") if is_compiled else total)(
        x
    ).backward()
    torch.testing.assert_close(x.grad, x.detach().cos())


@pytest.mark.parametrize("make", [torch.tensor, jnp.asarray])
def test_results_are_of_the_kind_that_was_given(make):
    data = make(X)
    for actual, expected in [
        (ol.sum(data, axis=0), X.sum(0)),
        (ol.argsort(-data[0]), [2, 1, 0]),
        (ol.compress(data > 0, data), X[X > 0]),
        (ol.histogram(data, 2, (-1, 2))[0], [3, 3]),
        (dot(data, WIDTH), X @ WIDTH),
    ]:
        assert type(actual) is type(data)
        np.testing.assert_allclose(np.asarray(actual), expected)
