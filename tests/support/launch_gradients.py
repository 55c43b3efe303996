"""Judges the derivatives of one launch by differences of the launch itself."""

import numpy as np

from offload.launch.launcher import arguments_of, described
from offload_compiler.gradients.kernels import LaunchDerivative

STEP = 1e-6


def _parts(array):
    """The floats of an array, as views."""
    if array.dtype.names:
        return [part for name in array.dtype.names for part in _parts(array[name])]
    return (
        [array.real, array.imag] if array.dtype.kind == "c" else [array] * (array.dtype.kind == "f")
    )


def _random_like(value, rng):
    if not isinstance(value, np.ndarray):
        return rng.normal() if isinstance(value, float | np.floating) else 0
    noise = np.zeros_like(value)
    for part in _parts(noise):
        part[...] = rng.normal(size=part.shape)
    return noise


def _moved(value, direction, step):
    if not isinstance(value, np.ndarray):
        return type(value)(value + step * direction) if direction else value
    copy = value.copy()
    for part, along in zip(_parts(copy), _parts(direction), strict=True):
        part += step * along
    return copy


def _dot(first, second):
    pairs = zip(_parts(first), _parts(second), strict=True)
    return sum(float(np.sum(a.astype(float) * b)) for a, b in pairs)


def derivative_of(launcher, *args):
    leaves = arguments_of(launcher, args, {}).values
    floats = [n for n, v in enumerate(leaves) if _parts(np.asarray(v))]
    return LaunchDerivative(launcher, args, {}, floats)


def check(
    launcher, *roots, views=lambda *roots: roots, step=STEP, tolerance=1e-6, has_tangent=True
):
    """`views` makes the arguments of the arrays and scalars in `roots`. Gives the derivative."""
    rng = np.random.default_rng(0)
    arrays = [n for n, root in enumerate(roots) if isinstance(root, np.ndarray)]
    directions, weights = ([_random_like(root, rng) for root in roots] for _ in range(2))

    def at(step):
        return [_moved(root, along, step) for root, along in zip(roots, directions, strict=True)]

    def after(step):
        launcher(*views(*(moved := at(step))))
        return moved

    def flat(values):
        return arguments_of(launcher, tuple(views(*values)), {}).values

    def weighed(values):
        return sum(_dot(values[n], weights[n]) for n in arrays)

    expected = (weighed(after(step)) - weighed(after(-step))) / (2 * step)
    derivative = derivative_of(launcher, *views(*at(0)))
    effects = derivative.effects
    assert not effects.tainted, effects.tainted

    assert bool(effects.tangent_tainted) != has_tangent, effects.tangent_tainted
    state, tangents = at(0), [_moved(along, along, 0) for along in directions]
    derivative.forward(flat(state), [flat(tangents)[n] for n in effects.shadowed])
    np.testing.assert_allclose(weighed(state), weighed(after(0)), rtol=tolerance, atol=tolerance)
    if has_tangent:
        np.testing.assert_allclose(weighed(tangents), expected, rtol=tolerance, atol=tolerance)

    state, shadows = at(0), [_moved(weight, weight, 0) for weight in weights]
    leaves, given, cells = flat(state), flat(shadows), {}
    for n, leaf in enumerate(leaves):
        if not isinstance(leaf, np.ndarray):
            given[n] = cells[n] = np.zeros(4)
        elif n not in effects.needed and n in effects.shadowed:
            leaves[n] = (
                np.full_like(leaf, np.nan) if _parts(leaf) and not leaf.dtype.names else leaf
            )
    saved = {n: leaves[n].copy() for n in derivative.spoiled}
    derivative.backward(leaves, [given[n] for n in effects.shadowed])
    for n, before in saved.items():
        leaves[n][...] = before
    found = sum(_dot(shadows[n], directions[n]) for n in arrays)
    found += sum(cell.sum() * flat(directions)[n] for n, cell in cells.items())
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)
    for n in (n for n in arrays if not any(state[n] is leaves[k] for k in derivative.spoiled)):
        np.testing.assert_array_equal(state[n], roots[n])
    return derivative


def atomics_in(derivative, arrays):
    """Whether each launch of its adjoint has them, with the arrays as their own shadows."""
    found = []

    def look(launcher, args):
        found.append(described(launcher, args, {}).found.executable.uses_atomics)

    derivative.backward(arrays, [arrays[n] for n in derivative.effects.shadowed], look)
    return found
