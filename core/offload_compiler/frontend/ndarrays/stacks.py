"""Applies a function of matrices to each in a stack, as NumPy's generalised ufuncs do."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

from offload_compiler import ir
from offload_compiler.frontend import arrays
from offload_compiler.frontend.blame import Misuse
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.ndarrays import expressions as nd
from offload_compiler.frontend.values import AnyValue, Struct, View, dtype_of, shape_of
from offload_compiler.ir.types import INT


def for_each_in_stack(
    frame: Frame,
    function: Callable[..., AnyValue],
    operands: Sequence[nd.Array],
    ranks: Sequence[int],
) -> AnyValue:
    """`function` takes so many of each operand's last axes. The others broadcast."""
    shapes = [(shape_of(a)[:-n], shape_of(a)[-n:]) for a, n in zip(operands, ranks, strict=True)]
    if not (outer := nd.broadcast(frame, *(leading for leading, _ in shapes))):
        return function(*operands)
    frame.want_constants(*(extent for _, core in shapes for extent in core))

    def one(at: nd.Indices) -> AnyValue:
        def formula(frame: Frame, inner: nd.Indices, whole: AnyValue) -> AnyValue:
            return nd.element(frame, whole, [*at, *inner])

        pairs = zip(shapes, operands, strict=True)
        return function(*(nd.defer(frame, core, formula, a) for (_, core), a in pairs))

    with frame.dry_run():
        sample = one([ir.Value(INT) for _ in outer])
    made = _stack_of(frame, outer, sample)
    nd.for_each(frame, outer, lambda at: _store(frame, made, at, one(at)))
    return made


def _stack_of(frame: Frame, outer: nd.Indices, sample: AnyValue) -> AnyValue:
    if isinstance(sample, Struct):
        return replace(sample, items=tuple(_stack_of(frame, outer, item) for item in sample.items))
    if nd.known_sizes(shape_of(sample)) is None:
        raise Misuse(
            "the matrices of a stack need a shape that is known at compile time",
            "loop over them",
        )
    kind = nd.dtype(sample) if isinstance(sample, nd.Array) else dtype_of(sample)
    return nd.empty(frame, [*outer, *shape_of(sample)], kind)


def _store(frame: Frame, made: AnyValue, at: nd.Indices, value: AnyValue) -> None:
    if isinstance(made, Struct) and isinstance(value, Struct):
        for target, item in zip(made.items, value.items, strict=True):
            _store(frame, target, at, item)
        return

    def put(target: View, inner: nd.Indices) -> None:
        arrays.initialise(frame, target, [*at, *inner], nd.element(frame, value, inner))

    assert isinstance(made, View)
    nd.for_each(frame, shape_of(value), functools.partial(put, made))
