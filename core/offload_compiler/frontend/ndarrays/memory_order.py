"""Marks for the pass `memory-order`.

A new array is always in C order here, whereas NumPy gives most results the order of their operands.
"""

import ast
from collections.abc import Iterator, Sequence

from offload_compiler.frontend.frame import Frame, is_ours
from offload_compiler.frontend.list_types import types_in
from offload_compiler.frontend.ndarrays.expressions import is_one
from offload_compiler.frontend.values import AnyValue, Struct, Table, View, boolean, shape_of

_DEPEND_ON_ORDER = frozenset({"ravel", "reshape", "ascontiguousarray"})
_IN_C_ORDER = frozenset({"copy", "flatten", "matmul", "dot", "outer", "repeat", "take"})
"""Whatever their operands are. Of `copy`, only the method."""
_IN_ANY_ORDER = frozenset({"argwhere", "delete", "unique", "linspace", "logspace", "geomspace"})
"""Even for operands in C order."""
_TEMPORARIES = ast.BinOp | ast.UnaryOp | ast.Compare
"""Nothing else can see their results, so a view of one is as good as a copy."""
_PROBLEM = (
    "NumPy would not lay this array out in C order, and that decides its strides, or whether a "
    "reshaping of it is a view; a kernel does not model that, so keep its .copy() instead"
)


def of_call(
    frame: Frame, name: str, result: AnyValue, operands: Sequence[AnyValue], first: ast.AST | None
) -> AnyValue:
    """For a function, as "numpy.sort", or a method, as "copy". `first` gave the first operand."""
    short = name.removeprefix("numpy.")
    if short not in _DEPEND_ON_ORDER:
        follows = operands if short not in _IN_C_ORDER or name == "numpy.copy" else ()
        return of_operator(frame, result, follows, is_unknown=short in _IN_ANY_ORDER)
    if operands and not isinstance(first, _TEMPORARIES):
        note_use(frame, operands[0], "views")
    return result


def of_operator(
    frame: Frame, result: AnyValue, operands: Sequence[AnyValue], *, is_unknown: bool = False
) -> AnyValue:
    """Returns the result."""
    if not isinstance(result, View | Struct) or is_ours(frame.function):
        return result
    given = [view for operand in operands for view in _matrices(operand)]
    for new in _matrices(result):
        if isinstance(new.base, Table) or any(new.base is view.base for view in given):
            continue
        site, _ = frame.register_limit("ValueError", _PROBLEM)
        is_hidden = boolean(is_unknown or any(map(types_in, operands)))  # as a list's items are
        for view in (new, *given):
            source = new.base if isinstance(view.base, Table) else view.base
            steps = [s for n, s in zip(view.shape, view.strides, strict=True) if not is_one(n)]
            frame.builder.emit("ordered_like", [new.base, source, is_hidden, *steps], info=site)
    return result


def note_use(frame: Frame, value: AnyValue, use: str) -> None:
    for view in () if is_ours(frame.function) else _matrices(value):
        if not isinstance(view.base, Table):
            frame.builder.emit("order_matters", [view.base], info=use)


def _matrices(value: AnyValue) -> Iterator[View]:
    if isinstance(value, View) and len(shape_of(value)) > 1:
        yield value
    elif isinstance(value, Struct):
        for item in value.items:
            yield from _matrices(item)
