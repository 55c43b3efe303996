"""Sums and products of the numbers that a loop gives.

A float's sum is taken in blocks, and what is lost when a block joins the total starts the next
block. So the error does not grow with the length, as NumPy's hardly does. It is still one loop, and
up to a block's length it gives what a plain one gives.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from offload_compiler import ir
from offload_compiler.frontend import arrays, dispatch, loops
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.merge import choose
from offload_compiler.frontend.refusals import scalar
from offload_compiler.frontend.values import AnyValue, Struct, as_tuple, integer, leaves, rebuild
from offload_compiler.ir.reductions import add_with_error

BLOCK = 32

Elements = Callable[[AnyValue, loops.Step], AnyValue]
"""Folds over the numbers that are reduced."""


def working(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(np.float32) if dtype == np.float16 else dtype


def accumulate(
    frame: Frame,
    elements: Elements,
    dtype: np.dtype[Any],
    name: str = "add",
    *,
    length: ir.Value | None = None,
    start: AnyValue | None = None,
) -> AnyValue:
    """In this very type. There are at most `length` numbers."""

    def step(total: AnyValue, item: AnyValue) -> AnyValue:
        number = arrays.convert(frame, arrays.convert(frame, item, dtype), working(dtype))
        return dispatch.binary(frame, name, total, number)

    first = arrays.convert(frame, start or integer(int(name == "mul")), working(dtype))
    is_short = isinstance(length, ir.Const) and length.value <= BLOCK
    if name == "mul" or dtype.kind not in "fc" or is_short or frame.unit.math == "fast":
        return arrays.convert(frame, elements(first, step), dtype)
    return arrays.convert(frame, _in_blocks(frame, elements, first, step), dtype)


def _in_blocks(frame: Frame, elements: Elements, first: AnyValue, add: loops.Step) -> AnyValue:
    op = frame.builder.op

    def step(state: AnyValue, item: AnyValue) -> AnyValue:
        assert isinstance(state, Struct)
        total, block, count = state.items
        block, count = add(block, item), op("add", scalar(count, ""), integer(1))
        is_full = op("eq", op("and", count, integer(BLOCK - 1)), integer(0))
        sums = choose(
            frame, is_full, lambda: _joined(frame, total, block), lambda: as_tuple(total, block)
        )
        assert isinstance(sums, Struct)
        return as_tuple(*sums.items, count)

    zero = rebuild(first, (ir.Builder.const(leaf.type, 0) for leaf in leaves(first)))
    state = elements(as_tuple(zero, first, integer(0)), step)
    assert isinstance(state, Struct)
    return dispatch.binary(frame, "add", *state.items[:2])


def _joined(frame: Frame, total: AnyValue, block: AnyValue) -> Struct:
    pairs = zip(leaves(total), leaves(block), strict=True)
    sums, errors = zip(*(add_with_error(frame.builder, *pair) for pair in pairs), strict=True)
    return as_tuple(rebuild(total, iter(sums)), rebuild(total, iter(errors)))
