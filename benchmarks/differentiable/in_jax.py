"""Each is compiled whole, with its time steps as a scan."""

import jax
import jax.numpy as jnp
import numpy as np

from differentiable import problems as p

jax.config.update("jax_enable_x64", True)


def laplacian(u):
    return u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]


def wave(c):
    scale = (c[1:-1, 1:-1] * p.DT) ** 2

    def step(state, push):
        old, u = state
        new = jnp.pad((2 * u - old)[1:-1, 1:-1] + scale * laplacian(u), 1).at[p.SOURCE].add(push)
        return (u, new), new[:, p.DEPTH]

    _, traces = jax.lax.scan(step, (jnp.zeros_like(c),) * 2, p.WAVELET)
    return 0.5 * jnp.sum((traces - p.OBSERVED) ** 2)


def heat(start):
    def step(u, _):
        inside = u[1:-1, 1:-1]
        return u + jnp.pad(0.2 * laplacian(u) + 0.1 * inside * (1 - inside), 1), None

    return jnp.sum(jax.lax.scan(step, start, length=p.HEAT_STEPS)[0] ** 2)


def bodies(start):
    def step(state, _):
        x, v = state
        gaps = x[:, None, :] - x[:, :, None]
        pull = jax.lax.rsqrt(jnp.sum(gaps**2, 0) + p.SOFTENING) ** 3
        v = v + p.TICK * jnp.sum(gaps * pull, 2)
        return (x + p.TICK * v, v), None

    (x, _), _ = jax.lax.scan(step, (start, jnp.zeros_like(start)), length=p.BODY_STEPS)
    return jnp.sum(x * x)


def likelihood(parameters):
    share, mean, width, rate = parameters
    peak = jnp.exp(-0.5 * ((p.EVENTS - mean) / width) ** 2) / (width * jnp.sqrt(2 * jnp.pi))
    return -jnp.sum(jnp.log(share * peak + (1 - share) * rate * jnp.exp(-rate * p.EVENTS)))


def value_and_grad(name):
    both = jax.jit(jax.value_and_grad(globals()[name]))
    return lambda point: tuple(map(np.asarray, both(point)))
