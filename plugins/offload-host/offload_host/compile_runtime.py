"""Compiles the native runtime, with the kernel language's own front end."""

import functools
import importlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from offload.backend.target import GridKind
from offload_compiler import ir
from offload_compiler.api.captures import Captures
from offload_compiler.api.native import EXPORTED
from offload_compiler.frontend import arrays, functions
from offload_compiler.frontend.constants import dense_view
from offload_compiler.frontend.frame import Frame, Handler, Unit
from offload_compiler.frontend.values import NONE, AnyValue, Static, View, integer
from offload_compiler.ir import types
from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.arithmetic import Arithmetic
from offload_compiler.llvm.codegen import Effort
from offload_compiler.llvm.scalar import ScalarLowering
from offload_compiler.passes.inline import inline_calls
from offload_host import cpu
from offload_host.emit import finish

_GRID = GridKind(1, None, small=False)
# A first result waits for the pool, whose few instructions gain nothing from being optimised.
_EFFORTS = {"offload_host.native.pool": Effort(level=0)}


def _at(frame: Frame, address: ir.Value, layout: Static) -> AnyValue:
    return View(layout.item, frame.builder.cast(address, types.GLOBAL), integer(0), (), ())


def _words_at(frame: Frame, address: ir.Value) -> AnyValue:
    return dense_view(frame.builder.cast(address, types.GLOBAL), np.dtype(np.int64), [1 << 40])


def _stack(frame: Frame, size: ir.Const) -> AnyValue:
    memory = frame.builder.op("storage", type=types.PRIVATE, info=ir.Storage(size.value, 1))
    return frame.builder.cast(memory, types.INT)


def _c_call(frame: Frame, function: Any, *args: ir.Value) -> AnyValue:
    symbol = function.item if isinstance(function, Static) else None
    operands = [
        frame.builder.cast(arg, types.INT) for arg in (args if symbol else (function, *args))
    ]
    return frame.builder.emit("external", operands, [types.INT], ir.External(symbol))[0]


def _pause(frame: Frame, *, level: cpu.Level) -> AnyValue:
    if level.arch == "x86_64":
        frame.builder.emit("external", [], info=ir.External("llvm.x86.sse2.pause"))
    else:  # `yield` takes no time on most of Arm's cores
        whole_system = ir.Const(types.I32, 15)
        frame.builder.emit("external", [whole_system], info=ir.External("llvm.aarch64.isb"))
    return NONE


def _unsigned_long(frame: Frame, result: ir.Value, *, level: cpu.Level) -> AnyValue:
    narrow = frame.builder.cast(result, types.U32) if level.is_for_windows else result
    return frame.builder.cast(narrow, types.INT)


def _ordered(
    frame: Frame, operation: Static, record: View, field: Static, *values: ir.Value
) -> AnyValue:
    word = arrays.field(frame, record, field.item)
    operands = [frame.builder.cast(value, types.I64) for value in values]
    access = ir.Access(types.I64, 0, None, operation.item if values else "", ordered=True)
    name = "atomic" if values else "load"
    return frame.builder.emit(name, [word.base, word.offset, *operands], [types.I64], access)[0]


def _call_exported(frame: Frame, *args: ir.Value, symbol: str) -> AnyValue:
    return _c_call(frame, Static(symbol), *args)


_HANDLERS: dict[str, Handler] = {
    "native.at": _at,
    "native.words_at": _words_at,
    "native.stack": _stack,
    "native.c_call": _c_call,
    "native.ordered": _ordered,
}


class _Lowering(ScalarLowering):
    def special(self, op: ir.Op, args: Sequence[llvm.Operand]) -> llvm.Operand:
        return self.b.reserve(op.storage.size, alignment=8)

    def is_in_bounds(self, op: ir.Op, axis: int) -> bool:
        return True

    def fault(self, site: int, words: Sequence[llvm.Operand]) -> None:
        raise AssertionError("the native runtime has no checks")


def compile_part(part: str, level: cpu.Level) -> bytes:
    """`part`: a module, or a package that imports all of its own."""
    importlib.import_module(part)
    exported = {n: f for n, f in EXPORTED.items() if f"{f.__module__}.".startswith(f"{part}.")}
    no_library: dict[str, Any] = {}
    unit = Unit(Captures(), _GRID, "host", no_library.__getitem__, functions.call)
    unit.checked = False
    unit.extra_handlers = _HANDLERS | {
        f"native.{name}": functools.partial(_call_exported, symbol=name) for name in exported
    }
    unit.extra_handlers["native.pause"] = functools.partial(_pause, level=level)
    unit.extra_handlers["native.unsigned_long"] = functools.partial(_unsigned_long, level=level)
    module = llvm.Module()
    for name, source in exported.items():
        names = source.__code__.co_varnames[: source.__code__.co_argcount]
        params = {param: ir.Value(types.INT) for param in names}
        translation = functions.translate(unit, source, list(params.values()), params)
        kernel = inline_calls(ir.Kernel(translation.function, _GRID, "strict", [], {}))
        b = llvm.Builder(module, name, llvm.I64, [llvm.I64] * len(params), finish.attributes(level))
        arithmetic = Arithmetic(b, "strict", halves_in_hardware=False)
        b.finish(*_returned(translation.result, _Lowering(arithmetic, kernel).lower(b.params)))
    effort = _EFFORTS.get(part, Effort(level=2))
    return finish.loadable(finish.optimise(module, level, effort), level)


def _returned(result: AnyValue | None, lowered: list[llvm.Operand]) -> list[llvm.Operand]:
    """A function that always returns one constant has no result in the IR."""
    return [llvm.constant(llvm.I64, result.value)] if isinstance(result, ir.Const) else lowered
