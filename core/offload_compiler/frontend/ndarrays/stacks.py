"""Applies a function of matrices to each in a stack, as NumPy's generalised ufuncs do."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from offload_compiler import ir
from offload_compiler.frontend import arrays
from offload_compiler.frontend.blame import Misuse
from offload_compiler.frontend.frame import Frame, Unreachable
from offload_compiler.frontend.ndarrays import expressions as nd
from offload_compiler.frontend.ndarrays.sweeps import Indices, for_each
from offload_compiler.frontend.values import AnyValue, Struct, View, shape_of

_Known = Callable[[ir.Value], ir.Value | None]


def for_each_in_stack(
    frame: Frame, function: Callable[..., AnyValue], operands: Sequence[View], ranks: Sequence[int]
) -> AnyValue:
    """`function` takes so many of each operand's last axes. The others broadcast."""
    leading = [a.shape[:-rank] for a, rank in zip(operands, ranks, strict=True)]
    if not (outer := nd.broadcast(frame, *leading)):
        return function(*operands)
    statements, made = frame.builder.statements, []

    def one(at: Indices) -> None:
        with frame.unchecked():
            pairs = zip(operands, leading, strict=True)
            parts = [arrays.subview(frame, a, nd.own_indices(shape, at)) for a, shape in pairs]
        result = function(*parts)
        with frame.builder.before(statements, statements[-1]):
            made.append(_stack_of(frame, outer, result, lambda v: v if v.serial < first else None))
        _store(frame, made[0], at, result)

    first = ir.Block().serial
    for_each(frame, outer, one)
    if not made:
        frame.builder.reachable = False
        raise Unreachable
    return made[0]


def _stack_of(frame: Frame, outer: Indices, one: AnyValue, known: _Known) -> AnyValue:
    if isinstance(one, Struct):
        return replace(one, items=tuple(_stack_of(frame, outer, v, known) for v in one.items))
    inner = [_computed_again(frame, extent, known) for extent in shape_of(one)]
    return nd.empty(frame, [*outer, *inner], nd.dtype(one))


def _computed_again(frame: Frame, extent: ir.Value, known: _Known) -> ir.Value:
    """Ahead of the loop over the stack, from the values that are known there."""
    if (found := extent if isinstance(extent, ir.Const) else known(extent)) is not None:
        return found
    if (op := extent.source) is not None and op.name in ir.PURE:
        args = (_computed_again(frame, arg, known) for arg in op.args)
        return frame.builder.op(op.name, *args, type=extent.type, info=op.info)
    if op is not None and op.name == "call":
        given, body = dict(zip(op.callee.params, op.args, strict=True)), op.callee.body
        returns = (s for s in ir.walk([body]) if isinstance(s, ir.Jump) and s.target is body)
        if len(returned := {jump.args[op.results.index(extent)] for jump in returns}) == 1:
            return _computed_again(
                frame,
                returned.pop(),
                lambda v: _computed_again(frame, given[v], known) if v in given else None,
            )
    frame.want_constants(extent)
    raise Misuse("the matrices of this stack need a known shape", "loop over them")


def _store(frame: Frame, made: AnyValue, at: Indices, value: AnyValue) -> None:
    if isinstance(made, Struct) and isinstance(value, Struct):
        for target, item in zip(made.items, value.items, strict=True):
            _store(frame, target, at, item)
        return

    def put(inner: Indices) -> None:
        assert isinstance(made, View)
        arrays.initialise(frame, made, [*at, *inner], nd.element(frame, value, inner))

    for_each(frame, shape_of(value), put)
