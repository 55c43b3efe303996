"""Products of vectors, matrices and tensors."""

import math
import operator
import string
from typing import Any

import numpy as np

from offload_compiler.gradients.primitives import NoRule, Rule, Wanted
from offload_compiler.gradients.rules.algebra import (
    adjoint,
    as_array,
    axes_of,
    cast,
    conj,
    dtype_of,
    shape_of,
    total,
)
from offload_compiler.gradients.rules.declaring import (
    Parameters,
    applying,
    composite,
    crosswise,
    define,
    modelled,
    named,
    plain,
    primitive,
)
from offload_compiler.gradients.rules.operands import operands
from offload_compiler.gradients.rules.registry import Args, Caller, Keywords, Level


def _product_tangent(tangents: Any, result: Any, a: Any, b: Any) -> Any:
    da, db = tangents
    return total([None if da is None else da @ b, None if db is None else a @ db])


@primitive(np.matmul, np.linalg.matmul, operator.matmul, needs=crosswise, jvp=_product_tangent)
def _of_matmul(g: Any, wanted: Wanted, result: Any, a: Any, b: Any, /) -> Any:
    if a.ndim == b.ndim == 1:
        return g * conj(b) if wanted[0] else None, g * conj(a) if wanted[1] else None
    if b.ndim == 1:
        return (
            g[..., None] * conj(b) if wanted[0] else None,
            (g[..., None, :] @ conj(a))[..., 0, :] if wanted[1] else None,
        )
    if a.ndim == 1:
        return (
            (conj(b) @ g[..., None])[..., 0] if wanted[0] else None,
            conj(a)[:, None] * g[..., None, :] if wanted[1] else None,
        )
    by_a = g @ adjoint(b) if wanted[0] else None
    if wanted[1] and b.ndim == 2 < a.ndim:  # one product, rather than a stack of them to sum
        count = math.prod(a.shape[:-1])
        a, g = a.reshape(count, b.shape[0]), g.reshape(count, b.shape[1])
    return by_a, adjoint(a) @ g if wanted[1] else None


_OF_MATRICES = applying(
    Rule(np.dot, _of_matmul, _product_tangent, crosswise), Parameters(_of_matmul, 3), np.dot
)


def _dot_of_matrices(level: Level, site: Caller, args: Args, kwargs: Keywords) -> Any:
    if len(args) != 2 or not all(len(shape_of(each)) in (1, 2) for each in args):
        raise NoRule("these are no matrices", "")
    return _OF_MATRICES(level, site, args, kwargs)


define(np.dot, _dot_of_matrices)


@modelled(np.dot)
def _dot(a: Any, b: Any, /) -> Any:
    if not (shape_of(a) and shape_of(b)):
        return a * b
    return np.tensordot(a, b, (-1, max(b.ndim - 2, 0)))


@composite(np.tensordot, np.linalg.tensordot)
def _tensordot(a: Any, b: Any, /, axes: Any = 2) -> Any:
    a, b = as_array(a), as_array(b)
    if not hasattr(axes, "__len__"):
        axes = list(range(-axes, 0)), list(range(axes))
    ours, theirs = list(axes_of(a, axes[0])), list(axes_of(b, axes[1]))
    inner = [a.shape[n] for n in ours]
    if inner != [b.shape[n] for n in theirs]:
        raise ValueError("the shapes do not match")
    rows = [n for n in range(a.ndim) if n not in ours]
    columns = [n for n in range(b.ndim) if n not in theirs]
    before, after = [a.shape[n] for n in rows], [b.shape[n] for n in columns]
    left = a.transpose(rows + ours).reshape(math.prod(before), math.prod(inner))
    right = b.transpose(theirs + columns).reshape(math.prod(inner), math.prod(after))
    return np.dot(left, right).reshape(before + after)


@modelled(np.inner)
def _inner(a: Any, b: Any, /) -> Any:
    return np.tensordot(a, b, (-1, -1)) if shape_of(a) and shape_of(b) else a * b


@modelled(np.vdot)
def _vdot(a: Any, b: Any, /) -> Any:
    return conj(np.ravel(a)) @ np.ravel(b)


@modelled(np.vecdot, np.linalg.vecdot)
def _vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> Any:
    return np.sum(conj(np.moveaxis(x1, axis, -1)) * np.moveaxis(x2, axis, -1), -1)


@modelled(*named(np, "matvec"))
def _matvec(x1: Any, x2: Any, /) -> Any:
    return (x1 @ x2[..., None])[..., 0]


@modelled(*named(np, "vecmat"))
def _vecmat(x1: Any, x2: Any, /) -> Any:
    return (conj(x1)[..., None, :] @ x2)[..., 0, :]


@composite(np.outer)
def _outer(a: Any, b: Any, /) -> Any:
    return np.ravel(a)[:, None] * np.ravel(b)


modelled(np.linalg.outer)(_outer)


@modelled(np.kron)
def _kron(a: Any, b: Any, /) -> Any:
    rank = max(np.ndim(a), np.ndim(b))
    ours, theirs = [(1,) * (rank - np.ndim(each)) + shape_of(each) for each in (a, b)]
    left = np.reshape(a, [k for n in ours for k in (n, 1)])
    right = np.reshape(b, [k for n in theirs for k in (1, n)])
    return np.reshape(left * right, [n * m for n, m in zip(ours, theirs, strict=True)])


@modelled(np.cross, np.linalg.cross)
def _cross(
    a: Any, b: Any, /, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: Any = None
) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    u, v = [[*np.moveaxis(each, n, 0), 0][:3] for each, n in ((a, axisa), (b, axisb))]
    if a.shape[axisa] == b.shape[axisb] == 2:
        return u[0] * v[1] - u[1] * v[0]
    return np.stack([u[n - 2] * v[n - 1] - u[n - 1] * v[n - 2] for n in range(3)], axisc)


@composite(np.trace)
def _trace(a: Any, /, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
    return np.sum(np.diagonal(a, offset, axis1, axis2), -1, dtype)


@composite(np.linalg.trace)
def _trace_of_stack(x: Any, /, *, offset: int = 0, dtype: Any = None) -> Any:
    return np.trace(x, offset, -2, -1, dtype)


@modelled(np.linalg.multi_dot)
def _multi_dot(arrays: Any) -> Any:
    """From the narrower end."""
    chain = [as_array(each) for each in arrays]
    while len(chain) > 1:
        if chain[0].size < chain[-1].size:
            chain[:2] = [chain[0] @ chain[1]]
        else:
            chain[-2:] = [chain[-2] @ chain[-1]]
    return chain[0]


@modelled(np.linalg.matrix_power)
def _matrix_power(a: Any, /, n: int) -> Any:
    square, found = np.linalg.inv(a) if n < 0 else a, None
    for place, bit in enumerate(reversed(f"{abs(n):b}")):
        square = square @ square if place else square
        if bit == "1":
            found = square if found is None else found @ square
    return found


@plain
def _spelled_out(subscripts: str, ranks: list[int]) -> tuple[list[str], str, str]:
    """The operands' letters and the result's, with none left to `...`; and letters to spare."""
    given, arrow, result = subscripts.replace(" ", "").partition("->")
    terms = given.split(",")
    spare = "".join(letter for letter in string.ascii_letters if letter not in subscripts)
    counts = [n - len(t) + 3 if "..." in t else 0 for t, n in zip(terms, ranks, strict=True)]
    most = max(counts)
    if not arrow:
        result = "..." + "".join(sorted(c for c in given if c.isalpha() and given.count(c) == 1))
    terms = [t.replace("...", spare[most - n : most]) for t, n in zip(terms, counts, strict=True)]
    return terms, result.replace("...", spare[:most]), spare[most:]


def _of_einsum(g: Any, wanted: Wanted, result: Any, subscripts: str, *arrays: Any, **_: Any) -> Any:
    terms, output, spare = _spelled_out(subscripts, [len(shape_of(each)) for each in arrays])
    found: list[Any] = [None]
    # Two of these may be multiplied first, and would wrap.
    arrays = tuple([a if dtype_of(a).kind in "fc" else cast(a, dtype_of(g)) for a in arrays])
    for k, term in enumerate(terms):
        if not wanted[k + 1]:
            found.append(None)
            continue
        letters = [output, *terms[:k], *terms[k + 1 :]]
        factors = [g, *[conj(each) for each in (*arrays[:k], *arrays[k + 1 :])]]
        own = ""
        for n, (letter, extent) in enumerate(zip(term, shape_of(arrays[k]), strict=True)):
            if letter in own:  # a diagonal
                letters.append(letter + spare[n])
                factors.append(np.eye(extent, dtype=dtype_of(g)))
            elif letter not in "".join(letters):  # summed over, in this operand alone
                letters.append(letter)
                factors.append(np.ones(extent, dtype_of(g)))
            own += spare[n] if letter in own else letter
        is_large = max(np.size(each) for each in factors) > 4096
        found.append(np.einsum(",".join(letters) + "->" + own, *factors, optimize=is_large))
    return tuple(found)


def _einsum_tangent(tangents: Any, result: Any, *args: Any, **options: Any) -> Any:
    moving = [n for n, tangent in enumerate(tangents) if tangent is not None]
    return total([np.einsum(*args[:n], tangents[n], *args[n + 1 :], **options) for n in moving])


_EINSUM = Rule(
    np.einsum,
    _of_einsum,
    _einsum_tangent,
    lambda wanted: [n for n in range(1, len(wanted)) if any(wanted[:n] + wanted[n + 1 :])],
)


def _letters(axes: Any) -> str:
    alphabet = string.ascii_uppercase + string.ascii_lowercase
    return "".join("..." if axis is ... else alphabet[axis] for axis in axes)


def _einsum(level: Level, site: Caller, args: Args, kwargs: Keywords) -> Any:
    if args and not isinstance(args[0], str):
        pairs = len(args) // 2 * 2
        output = "->" + _letters(args[-1]) if len(args) % 2 else ""
        args = (",".join(map(_letters, args[1:pairs:2])) + output, *args[:pairs:2])
    return level.apply(_EINSUM, (*args[:1], *operands(level, site, args[1:])), kwargs, site)


define(np.einsum, _einsum)
plain(np.einsum_path)
