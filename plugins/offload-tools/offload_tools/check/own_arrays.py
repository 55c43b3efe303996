"""Poisons the arrays that a kernel makes with `np.empty` or `ol.private`, and checks their loads.

That must come before the passes that keep such an array in registers.
"""

import functools
from typing import Any

import numpy as np

from offload_compiler import ir
from offload_compiler.analysis.pointers import origins_of
from offload_compiler.frontend.builtins.registry import BUILTINS
from offload_compiler.frontend.frame import Frame, Handler
from offload_compiler.frontend.values import View
from offload_compiler.ir import types
from offload_compiler.ir.types import I64
from offload_compiler.passes.hoist_old_values import stores_with_hoists
from offload_compiler.passes.rewrite import Rewriter
from offload_tools.check.layout import POISON
from offload_tools.check.unset import Read, UnsetReads, bits_of, offset_of

HOISTED = "hoisted"
"""The hint of a store, and so of the load that is made for it on paths that read nothing."""
_POISONS = "poisons"
_MAKERS = ("numpy.empty", "numpy.empty_like", "offload.private")


def poison_new_arrays() -> None:
    """In every kernel that is compiled from now on."""
    for name in _MAKERS:
        handlers = BUILTINS[name].handlers
        handlers.update({takes: _poisoning(handler) for takes, handler in handlers.items()})


def _poisoning(handler: Handler) -> Handler:
    @functools.wraps(handler)
    def make(frame: Frame, *args: Any, **kwargs: Any) -> Any:
        made = handler(frame, *args, **kwargs)
        if isinstance(made, View) and not frame.unit.library_depth:
            _fill(frame.builder, made)
        return made

    return make


def _fill(builder: ir.Builder, array: View) -> None:
    """Not records or short numbers: with no address to look around, no poison is certain."""
    dtype = np.dtype(np.int64) if array.dtype.kind in "Mm" else np.zeros((), array.dtype).real.dtype
    if (element := types.of_dtype(dtype)) is None or element.size < 4:
        return
    count: ir.Value = ir.Const(I64, array.dtype.itemsize // element.size)
    for extent in array.shape:
        count = builder.op("mul", count, builder.cast(extent, I64))
    poison = builder.const(element, np.full(2, POISON, np.uint32).view(dtype)[0].item())
    access = ir.Access(element, 1, None, proven=frozenset({0}), hint=_POISONS)
    with builder.block() as done, builder.counted(ir.Const(I64, 0), count, 1, []) as loop:
        builder.jump(done, when=loop.done)
        place = [array.base, array.offset, loop.counter, count, ir.Const(I64, element.size)]
        builder.emit("store", [*place, poison], info=access)
        loop.nexts = []


def mark_loads(kernel: ir.Kernel, reads: UnsetReads) -> ir.Kernel:
    return _Marker(kernel, reads).kernel(kernel)


class _Marker(Rewriter):
    def __init__(self, kernel: ir.Kernel, reads: UnsetReads) -> None:
        super().__init__()
        self._kernel, self._reads, self._origins = kernel, reads, origins_of(kernel.function)
        self._hoisted = stores_with_hoists(kernel)
        self._made_at = {
            origin: op.where
            for op in ir.operations([kernel.function.body])
            if op.name == "store" and op.access.hint == _POISONS
            for origin in self._origins(op.args[0])
        }

    def op(self, op: ir.Op) -> None:
        if op.name == "store":
            self.annotated(op, op.access._replace(hint=HOISTED * (op in self._hoisted)))
            return
        super().op(op)
        if op.name != "load" or op.element.size < 4 or op.element.is_pointer:
            return
        if lines := {self._made_at[o] for o in self._origins(op.args[0]) if o in self._made_at}:
            builder, kernel = self.builder, self._kernel
            read = Read(kernel.function.name, kernel.grid.rank, op.where, op.element.size)
            read = read._replace(
                own="its own array", made_at=lines.pop() if len(lines) == 1 else None
            )
            place = ir.Const(I64, 0), offset_of(builder, op, self.all(op.args))
            self._reads.emit_check(builder, read, bits_of(builder, self.value(op.result)), place)
