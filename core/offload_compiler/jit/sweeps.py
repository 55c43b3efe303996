"""The kernel that computes a formula in one sweep, for arrays of certain layouts."""

import ast
import functools
import math
import types
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from offload.runtime.host_arrays import HostArray
from offload_compiler.algorithms.elementwise.expressions import (
    POWERS,
    Kind,
    converter,
    element_function,
    has_element_function,
    loop_of,
)
from offload_compiler.api.helpers import give_syntax
from offload_compiler.api.intrinsics import global_id
from offload_compiler.api.kernel import Kernel, kernel
from offload_compiler.jit.formulas import CONSTANT, LEAF, MASKED
from offload_compiler.jit.syntax import PREFIX

Shape = tuple[int, ...]

_MOST_LAUNCH_AXES, _SHORTEST_ROW = 3, 8


class Step(NamedTuple):
    operation: Any
    """As a Node's."""
    operands: tuple[int, ...] = ()
    detail: Any = None
    """A leaf's kind, or the repr of a constant."""


class Typed(NamedTuple):
    """A formula's steps, for leaves of certain kinds."""

    lines: tuple[str, ...]
    functions: tuple[Any, ...]
    kinds: tuple[Kind, ...]
    ranges: dict[int, range]
    """For the leaves that are Python's integers: the values that NumPy takes."""


@functools.lru_cache(1024)
def typed(steps: tuple[Step, ...]) -> Typed | None:
    """None if NumPy must compute it, or say what is wrong."""
    lines, functions, kinds = list[str](), list[Any](), list[Kind]()
    ranges: dict[int, range] = {}
    for number, (operation, operands, detail) in enumerate(steps):
        if operation is LEAF:
            kinds.append(detail)
            ranges |= {number: range(-(1 << 63), 1 << 63)} if detail is int else {}
            continue
        if operation is CONSTANT or operation is MASKED:
            kind = kinds[operands[0]] if operands else type(ast.literal_eval(detail))
            kinds.append(np.dtype(bool) if kind is bool else kind)
            lines.append(f"v{number} = {f'v{operands[0]}' if operands else detail}")
            continue
        try:
            loop = loop_of(operation, tuple(kinds[each] for each in operands))
        except TypeError:
            return None
        if operation is np.power and np.dtype(kinds[operands[0]]).kind == "b":
            return None  # the operator's type is not always the ufunc's
        if operation is np.power and (power := _as_power(steps[operands[1]], loop[0])):
            operation, operands, loop = power, operands[:1], loop[1:]
        if not _has_kernel(operation, (*(np.dtype(kinds[n]) for n in operands), *loop), loop):
            return None
        for each, dtype in zip(operands, loop, strict=False):
            if kinds[each] is int:
                limits = np.iinfo(dtype if dtype.kind in "iu" else np.int64)
                known = ranges.get(each, range(-(1 << 63), 1 << 63))
                known = range(max(limits.min, known.start), min(limits.max + 1, known.stop))
                if steps[each].operation is LEAF:
                    ranges[each] = known
                elif int(steps[each].detail) not in known:
                    return None
        given = tuple(kinds[each] for each in operands)
        lines.append(
            f"v{number} = {PREFIX}f{len(functions)}({', '.join(f'v{n}' for n in operands)})"
        )
        functions.append(element_function(operation, given, loop, loop[-1]))
        kinds.append(loop[-1])
    return Typed(tuple(lines), tuple(functions), tuple(kinds), ranges)


def may_fail(steps: Sequence[Step], kinds: Sequence[Kind]) -> bool:
    """Whether only some elements may raise: an array of integer exponents may hold one below 0."""
    return any(
        step.operation is np.power
        and np.dtype(kind).kind == "i"
        and np.dtype(kinds[step.operands[1]]).kind == "i"
        and bool(steps[step.operands[1]].operands)
        for step, kind in zip(steps, kinds, strict=True)
    )


def _as_power(exponent: Step, dtype: np.dtype[Any]) -> np.ufunc | None:
    value = ast.literal_eval(exponent.detail) if exponent.operation is CONSTANT else None
    return POWERS.get(value) if dtype.kind in "fc" or value == 2 else None


def _has_kernel(operation: Any, dtypes: Sequence[np.dtype[Any]], loop: Any) -> bool:
    if not all(d.kind in "biufc" and d.char not in "gG" and d.isnative for d in dtypes):
        return False
    if isinstance(operation, np.ufunc):
        return has_element_function(operation, loop)
    return operation is np.where or loop[-1].kind != "c"


class Layout(NamedTuple):
    """The axes of a sweep: ordered as the target's memory is, and merged where they can be."""

    extents: Shape
    orders: list[Shape | None]
    """For each array, the target last: how to transpose it, if at all."""
    shapes: list[Shape | None]
    """And then how to reshape it, if at all."""
    axes: tuple[Shape, ...]
    """Along which of the sweep's axes each then runs."""


def lay_out(arrays: Sequence[HostArray]) -> Layout:
    shape, rank = arrays[-1].shape, arrays[-1].ndim
    strides = [
        [0] * (rank - a.ndim) + [s * (n > 1) for n, s in zip(a.shape, a.strides, strict=True)]
        for a in arrays
    ]
    is_spanned = [[False] * (rank - a.ndim) + [n > 1 for n in a.shape] for a in arrays]
    groups: list[list[int]] = []
    for axis in sorted(range(rank), key=lambda axis: -abs(strides[-1][axis])):
        if shape[axis] == 1:
            continue
        outer = groups[-1][-1] if groups else None
        if outer is not None and all(
            steps[outer] == steps[axis] * shape[axis] and spans[outer] == spans[axis]
            for steps, spans in zip(strides, is_spanned, strict=True)
        ):
            groups[-1].append(axis)
        else:
            groups.append([axis])
    extents = [math.prod(shape[axis] for axis in group) for group in groups]
    if groups[1:] and extents[-1] < _SHORTEST_ROW <= extents[-2]:  # vectors run along the last
        groups[-2:], extents[-2:] = groups[:-3:-1], extents[:-3:-1]
    layout = Layout(tuple(extents) or (1,), [], [], ())
    for array, spans in zip(arrays, is_spanned, strict=True):
        lead = rank - array.ndim
        order = [axis - lead for group in groups for axis in group if spans[axis]]
        rest = [axis for axis in range(array.ndim) if axis not in order]
        own = tuple(number for number, group in enumerate(groups) if spans[group[0]])
        merged = tuple(extents[number] for number in own) or (1,)
        layout.orders.append(None if order == sorted(order) else (*order, *rest))
        is_kept = merged == array.shape and layout.orders[-1] is None
        layout.shapes.append(None if is_kept else merged)
        layout = layout._replace(axes=(*layout.axes, own))
    return layout


def grid_of(extents: Shape) -> Shape:
    """The first axis of the launch stands for all that it has no room for."""
    folded = max(len(extents) - _MOST_LAUNCH_AXES, 0) + 1
    return math.prod(extents[:folded]), *extents[folded:]


@functools.lru_cache(1024)
def sweep(
    name: str,
    steps: tuple[Step, ...],
    axes: tuple[Shape, ...],
    stored: np.dtype[Any],
    mask: int | None,
    math_mode: str,
) -> Kernel:
    """It takes the leaves, and then the target. `axes` are those of the arrays among them."""
    formula, rank, own = typed(steps), max(len(axes[-1]), 1), iter(axes)
    assert formula is not None
    folded = max(rank - _MOST_LAUNCH_AXES, 0)
    lines = [f"i{folded + axis} = {PREFIX}id({axis})" for axis in range(rank - folded)]
    for axis in range(folded, 0, -1):
        lines.append(f"i{axis - 1}, i{axis} = divmod(i{axis}, target.shape[{axis}])")

    def at(along: Shape) -> str:
        return ", ".join(f"i{axis}" for axis in along) or "0"

    leaves = [number for number, step in enumerate(steps) if step.operation is LEAF]
    for number in leaves:
        lines.append(
            f"v{number} = a{number}" + (f"[{at(next(own))}]" if steps[number].operands else "")
        )
    store = f"target[{at(next(own))}] = {PREFIX}convert(v{len(steps) - 1})"
    lines += [*formula.lines, store if mask is None else f"if v{mask}: {store}"]
    head = f"def sweep({''.join(f'a{number}, ' for number in leaves)}target):"
    tools = {f"f{number}": each for number, each in enumerate(formula.functions)}
    tools |= {"id": global_id, "convert": converter(formula.kinds[-1], stored)}
    function = _compiled([head, *(f"    {line}" for line in lines)], tools)
    function.__name__ = name
    return kernel(function, math=math_mode, checked=False)


def _compiled(lines: list[str], tools: dict[str, Any]) -> types.FunctionType:
    tree = ast.parse("\n".join(lines))
    namespace: dict[str, Any] = {PREFIX + name: tool for name, tool in tools.items()}
    namespace["__name__"] = __name__
    exec(compile(tree, "<array expression>", "exec"), namespace)
    function: types.FunctionType = namespace["sweep"]
    give_syntax(function.__code__, tree.body[0], lines)  # type: ignore[arg-type]
    return function
