"""Calls of what `ol.derivative` gives: translate the function, and differentiate its IR."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from offload.errors import CompileError
from offload_compiler import ir
from offload_compiler.frontend.frame import Frame, Handler, Note
from offload_compiler.frontend.values import (
    AnyValue,
    Complex,
    Refusal,
    Static,
    Struct,
    View,
    constant_integer,
    describe,
    integer,
    leaves,
    rebuild,
)
from offload_compiler.ir import types
from offload_compiler.language.derivative import Derivative, derivative
from offload_compiler.library.math.derivatives import RULES
from offload_compiler.passes.differentiate import NotDifferentiable, differentiate
from offload_compiler.passes.inline import inline_calls

_FIRST = integer(0)


def call(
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
        if not isinstance(part, ir.Value):
            raise Refusal(
                f"a derivative is by a number or a tuple of numbers, not by {describe(part)}",
                "pass a tuple; or, for a derivative at each element, wrap it in ol.elementwise",
            )
        point = part if part.type.is_float else frame.builder.cast(part, types.FLOAT)
        return _differentiated(frame, callee, point, put_back)

    def call_with(value: AnyValue) -> AnyValue:
        values = given | {place: value}
        positional = [values[n] for n in range(len(args))]
        return frame.unit.call(frame, callee.function, positional, {k: values[k] for k in kwargs})

    note = frame.notes.get(frame.node, Note())
    try:
        return by_each(given[place], call_with)
    except NotDifferentiable as error:
        raise Refusal(f"{callee.__name__}() cannot be found: {error}", error.cure) from None
    finally:
        frame.notes[frame.node] = note  # so that the interpreter calls the Derivative itself


@contextmanager
def _emitting_into(frame: Frame, builder: ir.Builder) -> Iterator[None]:
    outer, frame.builder = frame.builder, builder
    try:
        yield
    finally:
        frame.builder = outer


def _differentiated(frame: Frame, callee: Derivative, point: ir.Value, body: Handler) -> AnyValue:
    variable, builder = ir.Value(point.type), ir.Builder()
    builder.where = frame.builder.where
    with _emitting_into(frame, builder), builder.block() as block:
        result = _as_floats(body(variable), callee)
        outputs = [leaf for leaf in leaves(result) if _is_computed(leaf)]
        builder.jump(block, outputs)
    block.results = [ir.Value(output.type) for output in outputs]
    statements = list(ir.walk([block]))
    defined = {variable, *(value for each in statements for value in ir.outputs(each))}
    used = dict.fromkeys(value for each in statements for value in ir.inputs(each))
    free = [value for value in used if value not in defined and not isinstance(value, ir.Const)]

    unit = frame.unit
    whole = ir.Kernel(ir.Function(callee.__name__, [variable, *free], block), unit.grid, "", (), {})
    flat = inline_calls(
        whole, lambda f: f if _has_a_rule(unit.library_calls.get(f, ("",))[0]) else None
    ).function
    if unit.interpreted:
        _check_interpretable(flat)
    found = differentiate(flat, flat.params[0], functools.partial(_partials, frame))
    results = frame.builder.emit("call", [point, *free], [o.type for o in outputs], found)
    tangents = iter(results)
    return rebuild(result, (next(tangents) if _is_computed(v) else v for v in leaves(result)))


def _has_a_rule(name: str) -> bool:
    if name.startswith("complex_") and name != "complex_divide":  # their branches would mislead
        function = name.removeprefix("complex_")
        raise NotDifferentiable(f"it takes a complex {function}", "write that with real functions")
    return name in RULES


def _is_computed(leaf: ir.Value) -> bool:
    return leaf.type.is_float or not isinstance(leaf, ir.Const)


def _as_floats(value: AnyValue, callee: Derivative) -> AnyValue:
    """The derivative of an integer or a bool is zero."""
    if isinstance(value, ir.Value):
        return value if value.type.is_float else ir.Const(types.FLOAT, 0.0)
    if isinstance(value, Struct):
        return Struct(value.kind, tuple(_as_floats(item, callee) for item in value.items))
    if isinstance(value, Complex) or (isinstance(value, View) and value.dtype.kind in "fc"):
        return value
    raise Refusal(
        f"{callee.__name__}() cannot be found: the function gives {describe(value)}",
        "return numbers, or arrays of floats",
    )


def _partials(
    frame: Frame, builder: ir.Builder, callee: ir.Function, args: Sequence[ir.Value], y: ir.Value
) -> Sequence[ir.Value]:
    """The callee lacks a parameter for each argument that was a constant."""
    name, originals = frame.unit.library_calls[callee]
    passed = iter(args)
    values = [v if isinstance(v, ir.Const) else next(passed) for v in originals]
    with _emitting_into(frame, builder):
        factors = leaves(frame.call(RULES[name], y, *values))
    return [f for f, v in zip(factors, originals, strict=True) if not isinstance(v, ir.Const)]


def _check_interpretable(function: ir.Function) -> None:
    """The interpreter runs a derivative as a launch of its own."""
    for op in ir.operations([function.body]):
        is_private = op.name == "storage" and op.result.type is types.PRIVATE
        is_own = is_private or op.name in ("message", "external")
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
        return Static(derivative(f.item, constant_integer(wrt, "wrt")))
    except CompileError as error:
        raise Refusal(str(error)) from None


HANDLERS: dict[str, Handler] = {"offload.derivative": _derivative}
