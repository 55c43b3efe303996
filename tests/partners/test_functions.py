"""`ol.jit` functions as operators of PyTorch and JAX, beside the same in each one's own terms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

import offload as ol
import random_gradients

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")

U, C = np.random.default_rng(0).uniform(0.1, 1, (2, 12))


@pytest.fixture(autouse=True)
def _in_double_precision():
    with jax.enable_x64():
        yield


@ol.jit
def diffuse(u, c, steps, rate=0.25):
    u = u.copy()
    for _ in range(steps):
        new = u.copy()
        for i in ol.prange(1, len(u) - 1):
            new[i] += rate * c[i] * (u[i - 1] - 2 * u[i] + u[i + 1]) * u[i]
        u = new
    return {"u": u, "peak": np.argmax(u), "energy": np.sum(u * u)}


def ours(u, c):
    found = diffuse(u, c, 3, rate=0.2)
    return found["energy"] * found["u"][found["peak"][None]].sum()


def theirs(u, c):
    xp = torch if isinstance(u, torch.Tensor) else jnp
    for _ in range(3):
        inner = u[1:-1] + 0.2 * c[1:-1] * (u[:-2] - 2 * u[1:-1] + u[2:]) * u[1:-1]
        u = xp.concatenate([u[:1], inner, u[-1:]])
    return (u * u).sum() * u.max()


def backward(f):
    def run(*args):
        args = [arg.clone().requires_grad_() for arg in args]
        return torch.autograd.grad(f(*args), args)

    return run


def backward_twice(f):
    def slope(u, c):
        return (torch.autograd.grad(f(u, c), u, create_graph=True)[0] ** 2).sum()

    return backward(slope)


IN_TORCH = {
    "plain": lambda f: f,
    "backward": backward,
    "backward twice": backward_twice,
    "func.grad": lambda f: torch.func.grad(f, 1),
    "forward over reverse": lambda f: lambda *x: torch.func.jvp(torch.func.grad(f), x, x),
    "vmap": lambda f: (
        lambda u, c: torch.vmap(torch.func.grad(f), (0, None))(torch.stack([u, c]), c)
    ),
    "compile": lambda f: backward(torch.compile(f, fullgraph=True, backend="aot_eager")),
}
IN_JAX = {
    "plain": lambda f: f,
    "grad": lambda f: jax.grad(f, (0, 1)),
    "jit": lambda f: jax.jit(jax.value_and_grad(f, 1)),
    "grad of jit": lambda f: jax.grad(jax.jit(f)),
    "forward over reverse": lambda f: jax.jit(lambda *x: jax.jvp(jax.grad(f), x, x)),
    "vmap": lambda f: lambda u, c: jax.vmap(jax.grad(f), (0, None))(jnp.stack([u, c]), c),
}


@pytest.mark.parametrize("how", IN_TORCH)
def test_under_pytorch(how):
    found, expected = (IN_TORCH[how](f)(torch.tensor(U), torch.tensor(C)) for f in (ours, theirs))
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("how", IN_JAX)
def test_under_jax(how):
    found, expected = (IN_JAX[how](f)(jnp.array(U), jnp.array(C)) for f in (ours, theirs))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-10), found, expected)


def test_a_compiled_function_meets_other_sizes_and_numbers():
    def energy(u, steps, rate):
        return diffuse(u, u, steps, rate)["energy"]

    compiled = torch.compile(energy, fullgraph=True, backend="aot_eager")
    for size, steps, rate in [(12, 1, 0.1), (7, 2, 0.2), (9, 3, 0.3)]:
        expected = diffuse.py_func(U[:size], U[:size], steps, rate)["energy"]
        assert compiled(torch.tensor(U[:size]), steps, rate).item() == pytest.approx(expected)


def test_complex_gradients_follow_each_frameworks_convention():
    def power(z):
        return (abs(z * z + 1j * z) ** 2).sum()

    z = U + 1j * C
    np.testing.assert_allclose(*(jax.grad(f)(jnp.array(z)) for f in (ol.jit(power), power)))
    torch.testing.assert_close(*(backward(f)(torch.tensor(z)) for f in (ol.jit(power), power)))


def test_jax_in_single_precision():
    with jax.enable_x64(False):
        found, expected = (jax.jit(jax.grad(f))(jnp.array(U), jnp.array(C)) for f in (ours, theirs))
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, expected, rtol=1e-4)


@ol.jit
def double(x):
    for i in range(len(x)):
        x[i] *= 2
    return x


def test_a_tensor_with_no_gradient_is_changed_in_place():
    x, weight = torch.ones(3), torch.ones(3, requires_grad=True)
    loss = (x * weight).sum()
    assert double(x) is x
    assert torch.compile(lambda x: double(x) + 1, backend="eager")(x).tolist() == [5, 5, 5]
    assert x.tolist() == [4, 4, 4]
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        loss.backward()


@ol.jit
def first(x):
    return x[0]


def test_a_tensor_is_copied_only_while_a_backward_pass_may_need_it(monkeypatch):
    x, weight, clone, copies = torch.ones(3), torch.ones(3, requires_grad=True), torch.clone, []
    first(x), double(x)
    monkeypatch.setattr(torch.Tensor, "clone", lambda t: copies.append(t.shape) or clone(t))
    first(x), double(x)
    assert not copies
    for saved in (lambda: x, lambda: x[:]):
        loss = (saved() * weight).sum()
        first(x)
        loss.backward(retain_graph=True)
        double(x)
        with pytest.raises(RuntimeError, match="modified by an inplace"):
            loss.backward()


def read_by_torch(x):
    tensor = torch.from_numpy(array := np.zeros(3))
    array[:] = x
    return tensor.sum().item()


def written_by_torch(x):
    array = (tensor := torch.ones(3, dtype=torch.float64)).numpy()
    tensor *= torch.tensor(x)
    return array.sum()


@pytest.mark.parametrize("function", [read_by_torch, written_by_torch])
def test_a_gradient_through_memory_that_a_tensor_shares_is_refused(function):
    with pytest.raises(ol.GradientError):
        ol.grad(function)(np.ones(3))


def test_an_operator_may_not_change_its_argument():
    for array in (jnp.ones(3), torch.ones(3, requires_grad=True)):
        with pytest.raises(ol.LaunchError, match=r"changes an argument.*\.copy\(\)"):
            double(array)


def test_a_change_to_a_container_is_not_lost_in_silence():
    with pytest.raises(ol.LaunchError, match="changes a container"):
        ol.jit(lambda x, log: log.append(x))(torch.ones(2), [torch.ones(2)])


def test_a_function_that_does_not_repeat_itself_has_no_gradient():
    def noisy(x, rng=np.random):
        return np.sum(x * rng.random(len(x)))

    x = torch.ones(3, dtype=torch.float64, requires_grad=True)
    ol.jit(noisy)(x, np.random.default_rng(1)).backward()
    np.testing.assert_allclose(x.grad, np.random.default_rng(1).random(3))
    np.random.seed(0)
    with pytest.raises(ol.LaunchError, match="gives another result"):
        ol.jit(noisy)(x).backward()


def test_a_trace_takes_its_shapes_from_an_earlier_call_and_checks_them():
    @ol.jit
    def large(x):
        assert x[0] < 0
        return x[x > 1]

    with pytest.raises(AssertionError, match="made-up data"):
        jax.jit(large)(jnp.array([-1.0, 2]))
    large(jnp.array([-1.0, 2]))
    assert jax.jit(large)(jnp.array([-1.0, 3])).tolist() == [3]
    with pytest.raises(Exception, match="must not depend on the values"):
        jax.jit(large)(jnp.array([-1.0, 0])).block_until_ready()


@pytest.mark.parametrize("seed", [2, 5])
def test_a_random_program_has_the_gradient_that_jax_finds(seed):
    assert random_gradients.check(seed, with_jax=True)


@ol.jit
def roots(x):
    return np.sqrt(x)


def test_a_zero_that_the_framework_has_computed_does_not_hide_a_root():
    x = torch.zeros(2, dtype=torch.float64, requires_grad=True)
    with pytest.raises(ol.GradientError, match="zero times infinity"):
        (roots(x) ** 2).sum().backward()
