"""Calls of what `ol.derivative` gives: translate the function, and differentiate its IR."""

import inspect
import linecache
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from offload.errors import CompileError, located_error
from offload_compiler import ir
from offload_compiler.api.derivative import Derivative, derivative_in_kernel
from offload_compiler.frontend import mixed
from offload_compiler.frontend.builtins.registry import register
from offload_compiler.frontend.derivative_rules import LibraryRules, emitting_into
from offload_compiler.frontend.frame import Frame, Handler, Note, is_ours
from offload_compiler.frontend.kinds import list_memory
from offload_compiler.frontend.list_types import List, snapshots, types_in
from offload_compiler.frontend.ndarrays import expressions as nd
from offload_compiler.frontend.refusals import Refusal, constant_integer, dtype_of
from offload_compiler.frontend.values import (
    AnyValue,
    Complex,
    Field,
    Mixed,
    Static,
    Struct,
    View,
    describe,
    integer,
    leaves,
    rebuild,
    shape_of,
    transform,
)
from offload_compiler.ir import types
from offload_compiler.passes.differentiate import NotDifferentiable, differentiate
from offload_compiler.passes.inline import inline_calls

_FIRST = integer(0)


def call(
    frame: Frame, callee: Derivative, args: Sequence[AnyValue], kwargs: Mapping[str, AnyValue]
) -> AnyValue:
    note, unit = frame.notes.get(frame.node, Note()), frame.unit
    unit.derivative_order += 1
    try:
        named = {key: _read_only(frame, value) for key, value in kwargs.items()}
        return _by_argument(frame, callee, [_read_only(frame, arg) for arg in args], named)
    except Refusal as refusal:
        if is_ours(frame.function) and unit.blamed is None:
            raise _at_definition(callee, refusal) from None
        raise
    finally:
        unit.derivative_order -= 1
        frame.notes[frame.node] = note  # so that the interpreter calls the Derivative itself


def _read_only(frame: Frame, value: AnyValue) -> AnyValue:
    """The function is finished at once, and so cannot wait for the layout of the caller's lists."""
    if isinstance(value := snapshots(value), Struct):
        return replace(value, items=tuple(_read_only(frame, item) for item in value.items))
    if isinstance(value, Field):
        return _read_only(frame, value.read(frame))
    if isinstance(value, List):
        return frame.call_unnoted(np.array, value)
    if types_in(value):
        raise Refusal(f"a derivative cannot take {describe(value)}", "pass arrays or tuples")
    return value


def _by_argument(
    frame: Frame, callee: Derivative, args: Sequence[AnyValue], kwargs: Mapping[str, AnyValue]
) -> AnyValue:
    place: int | str = callee.wrt if callee.wrt < len(args) else callee.parameter
    given: dict[int | str, AnyValue] = {**dict(enumerate(args)), **kwargs}  # type: ignore[dict-item]
    if place not in given:
        raise Refusal(
            f"{callee.__name__}() needs argument {callee.wrt}, by which it is the derivative",
            "pass it, even if it has a default",
        )

    def by_each(part: AnyValue, put_back: Handler) -> AnyValue:
        if isinstance(part, Struct):
            items = part.items
            derivatives = [
                by_each(
                    item,
                    lambda v, n=n: put_back(Struct(part.kind, (*items[:n], v, *items[n + 1 :]))),
                )
                for n, item in enumerate(items)
            ]
            return Struct(part.kind, tuple(derivatives))
        number = mixed.exact(frame, part) if isinstance(part, Mixed) else part
        if not isinstance(number, ir.Value):
            raise Refusal(
                f"{callee.__name__}() is by a real number or a tuple of them, "
                f"not by {describe(part)}",
                "pass a tuple; or, for a derivative at each element, wrap it in ol.elementwise",
            )
        point = number if number.type.is_float else frame.builder.cast(number, types.FLOAT)
        return _differentiated(frame, callee, point, put_back)

    def call_with(value: AnyValue) -> AnyValue:
        values = given | {place: value}
        positional = [values[n] for n in range(len(args))]
        return frame.unit.call(frame, callee.function, positional, {k: values[k] for k in kwargs})

    try:
        return by_each(given[place], call_with)
    except NotDifferentiable as error:
        raise Refusal(f"{callee.__name__}() cannot be found: {error}", error.cure) from None


def _at_definition(callee: Derivative, refusal: Refusal) -> CompileError:
    """For a call from Python, which one of our own kernels makes on the user's behalf."""
    code = getattr(inspect.unwrap(callee), "__code__", None)
    if code is None:
        return CompileError(f"{refusal.problem}\n{refusal.cure}")
    filename, line = code.co_filename, code.co_firstlineno
    excerpt = f"    {linecache.getline(filename, line).strip()}"
    return located_error(filename, line, excerpt, refusal.problem, refusal.cure)


def as_one_function(
    frame: Frame, name: str, variables: Sequence[ir.Value], body: Callable[[], AnyValue]
) -> tuple[ir.Function, AnyValue, list[ir.Value]]:
    """What `body` emits, with no calls but the library's; its result; and what else it reads.

    The parameters stand for `variables`, and then for those.
    """
    builder = ir.Builder()
    builder.where = frame.builder.where
    with emitting_into(frame, builder), builder.block() as block:
        result = body()
        outputs = [leaf for leaf in leaves(result) if _is_computed(leaf)]
        builder.jump(block, outputs)
    block.results = [ir.Value(output.type) for output in outputs]
    list_memory.finish(block)
    statements = list(ir.walk([block]))
    defined = {*variables, *(value for each in statements for value in ir.outputs(each))}
    used = dict.fromkeys(value for each in statements for value in ir.inputs(each))
    free = [value for value in used if value not in defined and not isinstance(value, ir.Const)]
    whole = ir.Kernel(ir.Function(name, [*variables, *free], block), frame.unit.grid, "", (), {})
    rules = LibraryRules(frame)
    return inline_calls(whole, lambda f: f if rules.knows(f) else None).function, result, free


def _differentiated(frame: Frame, callee: Derivative, point: ir.Value, body: Handler) -> AnyValue:
    variable = ir.Value(point.type)

    def in_floats() -> AnyValue:
        plain = transform(
            snapshots(body(variable)),
            lambda v: _in_one_type(frame, v, variable) if isinstance(v, Mixed) else v,
        )
        return _as_floats(frame, plain, callee)

    flat, result, free = as_one_function(frame, callee.__name__, [variable], in_floats)
    if frame.unit.interpreted:
        _check_interpretable(flat)
    is_nested = frame.unit.derivative_order > 1
    found = differentiate(flat, flat.params[0], LibraryRules(frame), is_nested=is_nested)
    results = frame.builder.emit("call", [point, *free], [r.type for r in flat.body.results], found)
    tangents = iter(results)
    return rebuild(result, (next(tangents) if _is_computed(v) else v for v in leaves(result)))


def _is_computed(leaf: ir.Value) -> bool:
    return leaf.type.is_float or not isinstance(leaf, ir.Const)


def _as_floats(frame: Frame, value: AnyValue, callee: Derivative) -> AnyValue:
    """The derivative of an integer or a bool is zero."""
    if isinstance(value, ir.Value):
        return value if value.type.is_float else ir.Const(types.FLOAT, 0.0)
    if isinstance(value, Struct):
        return Struct(value.kind, tuple(_as_floats(frame, item, callee) for item in value.items))
    if isinstance(value, Complex):
        return value
    if isinstance(value, View) and value.dtype.kind in "fc":
        return value
    if isinstance(value, View) and value.dtype.kind in "biu":
        return nd.filled(frame, shape_of(value), integer(0), types.F64.dtype)
    raise Refusal(
        f"{callee.__name__}() cannot be found: the function gives {describe(value)}",
        "return numbers, or arrays of them",
    )


def _in_one_type(frame: Frame, number: Mixed, variable: ir.Value) -> AnyValue:
    """The narrow one, unless a path on which it is Python's may have a float64's derivative."""
    wide = [path.value for path in mixed.paths(number) if mixed.known(path.value) is None]
    if variable.type.bits == 64 and any(dtype_of(value).kind in "fc" for value in wide):
        return mixed.as_class(frame, number, np.result_type(dtype_of(number.narrow), "f8").type)
    return number.narrow


def _check_interpretable(function: ir.Function) -> None:
    """The interpreter runs a derivative as a launch of its own."""
    for op in ir.operations([function.body]):
        is_own = op.name in ("allocate", "message", "external")
        if ir.OPS[op.name].scope is not ir.Scope.FUNCTION and not is_own:
            raise NotDifferentiable(
                f"the interpreter cannot use {op.name} in it",
                "pass its value as an argument, or unset OFFLOAD_INTERPRET",
                op.where,
            )


def _derivative(frame: Frame, f: AnyValue, wrt: AnyValue = _FIRST) -> AnyValue:
    if not isinstance(f, Static):
        raise Refusal(
            f"ol.derivative() takes a function from outside the kernel, not {describe(f)}",
            "define it at the top of the module",
        )
    try:
        return Static(derivative_in_kernel(f.item, constant_integer(wrt, "wrt")))
    except CompileError as error:
        raise Refusal(str(error)) from None


register({"offload.derivative": _derivative})
