"""Elementwise functions and kernels as operators of PyTorch and JAX, on their GPU streams."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

import offload as ol

pytestmark = pytest.mark.filterwarnings("default")  # the frameworks' compilers warn of their own


@ol.elementwise
def gauss(x, mean):
    return math.exp(-((x - mean) ** 2))


@ol.kernel
def square(x, out):
    out[ol.global_id()] = x[ol.global_id()] ** 2


@pytest.mark.parametrize("mode", [None, "default", "reduce-overhead"])
def test_pytorchs_value_and_gradient(mode):
    def ours(x):
        return (gauss(2 * x, 0.5) * x).sum()

    ours = torch.compile(ours, fullgraph=True, mode=mode) if mode else ours
    for _ in range(4):  # a CUDA graph is recorded at the second call, and replayed after it
        x = torch.rand(1000, device="cuda", requires_grad=True)
        expected, found = (torch.exp(-((2 * x - 0.5) ** 2)) * x).sum(), ours(x)
        torch.testing.assert_close(found, expected)
        torch.testing.assert_close(*(torch.autograd.grad(y, x) for y in (found, expected)))


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_a_launch_under_torch_compile(mode):
    @torch.compile(fullgraph=True, mode=mode)
    def step(x):
        out = torch.empty_like(x)
        square.over(len(x))(x + 1, out)
        return out * 2

    for _ in range(4):
        x = torch.rand(1000, device="cuda")
        torch.testing.assert_close(step(x), 2 * (x + 1) ** 2)


@pytest.mark.parametrize("on", [None, "cuda"])
def test_jaxs_value_and_gradient(on):
    def loss(f):
        return jax.jit(jax.value_and_grad(lambda x: (f(jnp.sin(x)) * x).mean()))

    x = jnp.linspace(0, 1, 1 << 20)
    assert x.device.platform == "gpu"
    found, expected = (
        loss(lambda y: gauss(y, 0.5, on=on)),
        loss(lambda y: jnp.exp(-((y - 0.5) ** 2))),
    )
    for ours, theirs in zip(found(x), expected(x), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-11)


def test_jaxs_arrays_go_through_whole_array_calls():
    results = [ol.cumsum(jnp.full(5, n)) * 2 for n in range(3)]
    assert [result[-1].item() for result in results] == [0, 10, 20]
