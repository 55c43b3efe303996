"""Functions of samples: differences, integrals, interpolation, convolutions and polynomials."""

from typing import Any

import numpy as np
from numpy.polynomial import chebyshev, hermite, hermite_e, laguerre, legendre, polynomial

from offload_compiler.gradients.primitives import NoRule, Wanted
from offload_compiler.gradients.rules.algebra import along, as_array, axes_of, conj, dtype_of
from offload_compiler.gradients.rules.declaring import (
    composite,
    crosswise,
    modelled,
    named,
    primitive,
)


def _inexact(values: Any) -> Any:
    """As NumPy converts them. The differences and powers of integers might wrap."""
    return values if dtype_of(values).kind in "fc" else as_array(values).astype(float)


@composite(np.diff)
def _diff(a: Any, /, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    if n < 0:
        raise ValueError("the order is negative")
    if n and (prepend is not None or append is not None):
        edge = list(a.shape)
        edge[axis] = 1
        parts = [as_array(each) for each in (prepend, a, append) if each is not None]
        a = np.concatenate([p if p.ndim else np.broadcast_to(p, edge) for p in parts], axis)
    for _ in range(n):
        a = a[along(axis, slice(1, None))] - a[along(axis, slice(-1))]
    return a


@modelled(np.ediff1d)
def _ediff1d(ary: Any, /, to_end: Any = None, to_begin: Any = None) -> Any:
    parts = (to_begin, np.diff(np.ravel(ary)), to_end)
    return np.concatenate([np.ravel(part) for part in parts if part is not None])


@modelled(np.gradient)
def _gradient(f: Any, /, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    f, axes = _inexact(f), axes_of(f, axis)
    spacings = varargs * len(axes) if len(varargs) == 1 else varargs or (1.0,) * len(axes)
    found = []
    for n, spacing in zip(axes, spacings, strict=True):
        spacing = _inexact(as_array(spacing))
        rises, is_even = np.diff(np.moveaxis(f, n, -1)), not np.ndim(spacing)
        steps = np.broadcast_to(spacing, rises.shape[-1:]) if is_even else np.diff(spacing)
        slopes = rises / (spacing if is_even else steps)
        bends = np.diff(slopes) / (steps[1:] + steps[:-1])
        first, last = slopes[..., :1], slopes[..., -1:]
        if edge_order == 2:
            first, last = first - bends[..., :1] * steps[0], last + bends[..., -1:] * steps[-1]
        inner = slopes[..., :-1] + bends * steps[:-1]
        found.append(np.moveaxis(np.concatenate([first, inner, last], -1), -1, n))
    return tuple(found)


@modelled(np.trapezoid)
def _trapezoid(y: Any, x: Any = None, /, dx: Any = 1.0, axis: int = -1) -> Any:
    if x is not None and x.ndim == 1:
        dx = np.diff(x).reshape([-1] + [1] * (y.ndim - 1 - axes_of(y, axis)[0]))
    elif x is not None:
        dx = np.diff(x, axis=axis)
    return np.sum((y[along(axis, slice(1, None))] + y[along(axis, slice(-1))]) * (dx / 2), axis)


@modelled(np.interp)
def _interp(
    x: Any, xp: Any, fp: Any, /, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    """At a knot, the slope is that on its right; at the last, that on its left."""
    x, xp, fp = _inexact(x), _inexact(xp), _inexact(fp)
    if period is not None:
        period, left, right = abs(period), None, None
        x, order = x % period, np.argsort(xp % period)
        xp, fp = (xp % period)[order], fp[order]
        xp = np.concatenate([xp[-1:] - period, xp, xp[:1] + period])
        fp = np.concatenate([fp[-1:], fp, fp[:1]])
    inside = fp[0]
    if len(xp) > 1:
        n = np.clip(np.searchsorted(xp, x, "right") - 1, 0, len(xp) - 2)
        inside = fp[n] + (x - xp[n]) * (np.diff(fp) / np.diff(xp))[n]
    inside = np.where(x > xp[-1], fp[-1] if right is None else right, inside)
    return np.where(x < xp[0], fp[0] if left is None else left, inside)


def _start(mode: Any, shorter: int) -> int:
    """Of a convolution's part, within the full one."""
    if mode not in ("full", "same", "valid"):
        raise NoRule(f"mode={mode!r} has no gradient", "give 'full', 'same' or 'valid'")
    return {"full": 0, "same": (shorter - 1) // 2, "valid": shorter - 1}[mode]


@primitive(np.convolve, needs=crosswise)
def _of_convolve(g: Any, wanted: Wanted, result: Any, a: Any, v: Any, /, mode: Any = "full") -> Any:
    sizes = np.size(a), np.size(v)
    before = _start(mode, min(sizes))
    full = np.pad(g, (before, sum(sizes) - 1 - before - len(g)))
    return (
        np.convolve(full, conj(np.flip(v)), "valid") if wanted[0] else None,
        np.convolve(full, conj(np.flip(a)), "valid") if wanted[1] else None,
    )


@modelled(np.correlate)
def _correlate(a: Any, v: Any, /, mode: Any = "valid") -> Any:
    if len(a) < len(v):
        return np.convolve(a[::-1], conj(v), mode)[::-1]
    return np.convolve(a, conj(v)[::-1], mode)


@composite(np.polyval)
def _polyval(p: Any, x: Any, /) -> Any:
    x = as_array(x)
    value = np.zeros_like(x)
    for n in range(len(p)):
        value = value * x + p[n]
    return value


# NumPy's own source for these is a recurrence, which can be followed as it stands.
for _module, _prefix in {
    polynomial: "poly",
    chebyshev: "cheb",
    legendre: "leg",
    laguerre: "lag",
    hermite: "herm",
    hermite_e: "herme",
}.items():
    for _function in named(_module, f"{_prefix}val {_prefix}vander"):
        composite(_function)(_function)


@modelled(np.vander)
def _vander(x: Any, /, N: Any = None, increasing: bool = False) -> Any:
    powers = np.arange(len(x) if N is None else N)
    return x[:, None] ** (powers if increasing else powers[::-1])


@modelled(np.polyfit)
def _polyfit(x: Any, y: Any, /, deg: int, *, w: Any = None) -> Any:
    weights = np.ones(len(x)) if w is None else as_array(w)
    terms = np.vander(_inexact(x), int(deg) + 1) * weights[:, None]
    scale = np.linalg.norm(terms, axis=0)
    return (np.linalg.lstsq(terms / scale, (y.T * weights).T)[0].T / scale).T


@modelled(np.polyder)
def _polyder(p: Any, /, m: int = 1) -> Any:
    for _ in range(m):
        p = p[:-1] * np.arange(len(p) - 1, 0, -1)
    return p


@modelled(np.polyadd)
def _polyadd(a1: Any, a2: Any, /) -> Any:
    count = max(np.size(a1), np.size(a2))
    first, second = [np.pad(np.atleast_1d(a), (count - np.size(a), 0)) for a in (a1, a2)]
    return first + second


@modelled(np.polysub)
def _polysub(a1: Any, a2: Any, /) -> Any:
    return _polyadd(a1, -a2)


@modelled(np.polymul)
def _polymul(a1: Any, a2: Any, /) -> Any:
    for each in (a1, a2):
        if np.size(each) > 1 and np.ravel(each)[0] == 0:
            raise NoRule("polymul() drops a leading zero, and its gradient", "use np.convolve")
    return np.convolve(a1, a2)


@modelled(np.polyint)
def _polyint(p: Any, /, m: int = 1) -> Any:
    for _ in range(m):
        p = np.append(p / np.arange(len(p), 0, -1), 0)
    return p
