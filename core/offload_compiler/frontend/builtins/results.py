"""The primitives of `stdlib/results.py`."""

import numpy as np

from offload.launch.arguments import MOST_AXES
from offload_compiler import ir
from offload_compiler.frontend.builtins.registry import builtin
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.kinds.protocol import kind_of
from offload_compiler.frontend.ndarrays import expressions as nd
from offload_compiler.frontend.values import (
    NONE,
    AnyValue,
    Refusal,
    Static,
    Table,
    describe,
    integer,
    scalar,
)
from offload_compiler.ir import types
from offload_compiler.stdlib.results import CLASSES


@builtin("results.class_code")
def _class_code(frame: Frame, value: AnyValue, /) -> AnyValue:
    kind = kind_of(value).python_class(value)
    kind = np.dtype(kind.__name__.replace("longlong", "int64")).type if "longl" in kind.__name__ else kind
    if kind not in CLASSES:
        raise Refusal(
            f"{describe(value)} is assigned in a compiled loop, and cannot be used after it",
            "keep numbers, arrays, or tuples and lists of those",
        )
    return integer(CLASSES.index(kind))


@builtin("results.require")
def _require(frame: Frame, condition: ir.Const, problem: Static, /) -> AnyValue:
    if not condition.value:
        raise Refusal(problem.item)
    return NONE


@builtin("results.hand_over")
def _hand_over(frame: Frame, callback: AnyValue, array: AnyValue | None = None, /) -> AnyValue:
    """Calls `callback(dtype, block, offset, rank, *shape, *strides)`."""
    zeros = [integer(0)] * MOST_AXES
    args: list[ir.Value] = [*zeros[:4], *zeros, *zeros]
    if array is not None:
        view = nd.own_memory(frame, array)  # type: ignore[arg-type]
        text = repr(np.lib.format.dtype_to_descr(view.dtype)).encode() + b"\0"
        args = [Table(types.CONSTANT, text, hash(text)), view.base, view.offset]
        args += [integer(len(view.shape)), *[*view.shape, *zeros][:MOST_AXES]]
        args += [*view.strides, *zeros][:MOST_AXES]
    frame.builder.emit("external", [scalar(callback, ""), *args], [types.INT], ir.External(None))
    return NONE
