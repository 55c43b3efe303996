"""What the operators for PyTorch and JAX must not lose: digits, masks, tangents and order."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from torch.autograd import forward_ad

import offload as ol

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")


def compiled(function, **options):
    torch.compiler.reset()
    return torch.compile(function, backend="aot_eager", **options)


def whole(function):
    return compiled(function, fullgraph=True)


def eager(function):
    return function


@ol.elementwise
def elapsed(offset, start, end):
    return end - start + offset


@ol.elementwise
def twice_and_root(x):
    return 2 * x, math.sqrt(x)


@ol.elementwise
def spiral(t):
    return t * complex(math.cos(t), math.sin(t))


@ol.kernel
def copy(source, target):
    target[ol.global_id()] = source[ol.global_id()]


STARTS, ENDS = [1_700_000_001.5, 0.25], [1_700_000_002.0, 1.0]
FORMS = {
    "list": list,
    "reversed": lambda v: np.array(v[::-1])[::-1],
    "read-only": lambda v: np.broadcast_to(v, 2),
    "big-endian": lambda v: np.array(v, ">f8"),
    "field": lambda v: np.array([(x, 0) for x in v], "f8,u1")["f0"],
    "offload": lambda v: ol.device("host").array(np.array(v)),
}
MASKED = np.ma.array([1.0, -9999.0], mask=[False, True])


@pytest.mark.parametrize("form", FORMS)
def test_an_operand_beside_a_tensor_or_a_tracer_keeps_its_digits(form):
    starts, ends = FORMS[form](STARTS), FORMS[form](ENDS)

    def function(offset):
        return elapsed(offset, starts, ends)

    assert function(torch.ones(2)).tolist() == [1.5, 1.75]
    assert jax.jit(function)(jnp.ones(2)).tolist() == [1.5, 1.75]
    assert jax.vmap(function)(jnp.arange(2.0)).tolist() == [[0.5, 0.75], [1.5, 1.75]]
    assert jax.grad(lambda x: function(x).sum())(1.0) == 2


def test_a_list_keeps_its_digits_in_compiled_code():
    assert whole(lambda x: elapsed(x, STARTS, ENDS))(torch.ones(2)).tolist() == [1.5, 1.75]


@pytest.mark.parametrize(
    ("transform", "ones"), [(eager, torch.ones), (compiled, torch.ones), (jax.jit, jnp.ones)]
)
def test_a_mask_is_not_dropped(transform, ones):
    with pytest.raises(ol.LaunchError, match="mask"):
        transform(lambda x: elapsed(x, 0, MASKED))(ones(2))


def test_a_compiled_launch_does_not_drop_a_mask():
    with pytest.raises(ol.LaunchError, match="mask"):
        compiled(lambda x: copy.over(2)(MASKED, x))(torch.ones(2))


def point(*values):
    return torch.tensor(values, dtype=torch.float64, requires_grad=True)


@pytest.mark.parametrize(
    "first",
    [
        lambda x: twice_and_root(x)[0],
        lambda x: whole(lambda x: twice_and_root(x)[0])(x),
        lambda x: whole(lambda x: twice_and_root(x))(x)[0],
    ],
    ids=["eager", "dropped in the graph", "dropped after the graph"],
)
def test_an_unused_result_leaves_the_gradient_alone(first):
    x = point(0.0, 1.0)
    assert torch.autograd.grad(first(x).sum(), x)[0].tolist() == [2, 2]


@pytest.mark.parametrize("transform", [eager, whole])
def test_pytorch_differentiates_a_complex_result(transform):
    x, weight = point(0.3, 1.0), 2 - 3j
    ours, theirs = (
        torch.autograd.grad((weight * f(x)).imag.sum(), x)
        for f in (transform(lambda t: spiral(t)), lambda t: t * torch.exp(1j * t))
    )
    torch.testing.assert_close(ours, theirs)


def test_a_complex_result_is_differentiated_forward_and_twice():
    assert torch.autograd.gradcheck(spiral, point(0.3, 1.0), check_forward_ad=True)
    assert torch.autograd.gradgradcheck(spiral, point(0.3, 1.0))


@pytest.mark.parametrize("transform", [jax.grad, jax.jacfwd, jax.hessian])
def test_jax_differentiates_a_complex_result(transform):
    ours, theirs = (
        transform(lambda t, f=f: ((2 - 3j) * f(t)).imag.sum())(jnp.array([0.3, 1.0]))
        for f in (spiral, lambda t: t * jnp.exp(1j * t))
    )
    np.testing.assert_allclose(ours, theirs, 1e-5, strict=True)


def root(x):
    return twice_and_root(x)[1]


def through_duals(x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(root(forward_ad.make_dual(x, torch.ones(2)))).tangent


@pytest.mark.parametrize(
    "slope",
    [
        through_duals,
        lambda x: torch.func.jvp(root, (x,), (torch.ones(2),))[1],
        lambda x: torch.func.vmap(torch.func.grad(root))(x),
    ],
    ids=["duals", "jvp", "vmap of grad"],
)
def test_derivatives_are_taken_inside_compiled_code(slope):
    assert whole(slope)(torch.tensor([1.0, 4.0])).tolist() == [0.5, 0.25]


def test_a_tangent_passes_into_compiled_code():
    with forward_ad.dual_level():
        x = forward_ad.make_dual(torch.tensor([1.0, 4.0]), torch.ones(2))
        assert forward_ad.unpack_dual(whole(root)(x)).tangent.tolist() == [0.5, 0.25]
        with pytest.raises(ol.LaunchError, match="tangent"):
            whole(lambda x, y: copy.over(2)(x, y))(x, torch.zeros(2))


def test_out_gets_the_tangent():
    with forward_ad.dual_level():
        out = torch.zeros(2)
        elapsed(forward_ad.make_dual(torch.ones(2), torch.ones(2)), 1, 2, out=out)
        assert forward_ad.unpack_dual(out).tangent.tolist() == [1, 1]


def test_an_out_that_would_lose_something_is_refused():
    with pytest.raises(ol.LaunchError, match="does not fit"):
        elapsed(point(0.5), 1, 2, out=torch.zeros(1, dtype=torch.int64))
    with pytest.raises(ol.LaunchError, match="would lose"):
        elapsed(point(0.5), 1, 2, out=np.zeros(1))


def test_inductor_keeps_the_operators_out_of_cuda_graphs():
    elapsed(torch.ones(1), 1, 2)
    for operator in (torch.ops.offload.elementwise, torch.ops.offload.launch):
        assert torch.Tag.cudagraph_unsafe in operator.default.tags


@pytest.mark.parametrize("on", ["None", "'cuda:0'", "device.queue()"])
def test_the_callback_is_ordered_with_the_stream_of_xla(on, on_backend):
    """A second queue plays XLA, whose buffers ignore the stream that `__dlpack__` is given."""
    script = f"""
        from types import SimpleNamespace
        import jax, offload_partners.jax as adapter
        from offload.backend import dlpack

        xla, x, out = device.queue(), device.zeros(4, np.float32), device.zeros(4, np.float32)

        class Buffer:
            def __init__(self, array):
                self.lent, self.where = array._lend(-1), array.__dlpack_device__()

            def __dlpack_device__(self):
                return self.where

            def __dlpack__(self, *, stream, **options):
                return dlpack.export_tensor(self.lent, self.where, **options)

        def buffer_callback(run, results, **_):
            def call(*tracers):
                given, wanted = Buffer(x), Buffer(out)
                xla._timeline.stream.fill(x._region.pointer, np.float32(3).tobytes(), 4)
                run(SimpleNamespace(stream=xla.handle), (wanted,), given)
                return tracers
            return call

        adapter.buffer_callback, on = buffer_callback, {on}
        successor = ol.elementwise(lambda x: x + 1)
        jax.make_jaxpr(lambda x: successor(x, on=on))(np.zeros(4, np.float32))
        assert out.numpy().tolist() == [4] * 4
    """
    on_backend("cuda", script)
