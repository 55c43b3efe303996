"""Compiles the native runtime, with the kernel language's own front end."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

import offload_host.native.launch  # noqa: F401  (registers its functions)
from offload.backend.target import GridKind
from offload.captures import Captures
from offload.compiler import ir
from offload.compiler.frontend import arrays, functions
from offload.compiler.frontend.frame import Frame, Handler, Unit
from offload.compiler.frontend.values import NONE, AnyValue, Static, View, integer
from offload.compiler.ir import types
from offload.compiler.llvm import builder as llvm
from offload.compiler.llvm.arithmetic import Arithmetic
from offload.compiler.llvm.codegen import Effort
from offload.compiler.llvm.scalar import ScalarLowering
from offload.compiler.passes.inline import inline_calls
from offload_host import cpu
from offload_host.codegen import finish
from offload_host.native.primitives import EXPORTED

_GRID = GridKind(1, None, small=False)
_PAUSE = "llvm.x86.sse2.pause"


def _at(frame: Frame, address: ir.Value, layout: Static) -> AnyValue:
    return View(layout.item, frame.builder.cast(address, types.GLOBAL), integer(0), (), ())


def _words_at(frame: Frame, address: ir.Value) -> AnyValue:
    return arrays.dense_view(
        frame.builder.cast(address, types.GLOBAL), np.dtype(np.int64), [1 << 40]
    )


def _stack(frame: Frame, size: ir.Const) -> AnyValue:
    memory = frame.builder.op("storage", type=types.PRIVATE, info=ir.Storage(size.value))
    return frame.builder.cast(memory, types.INT)


def _c_call(frame: Frame, function: Any, *args: ir.Value) -> AnyValue:
    symbol = function.item if isinstance(function, Static) else None
    operands = [
        frame.builder.cast(arg, types.INT) for arg in (args if symbol else (function, *args))
    ]
    return frame.builder.emit("external", operands, [types.INT], ir.External(symbol))[0]


def _pause(frame: Frame) -> AnyValue:
    if cpu.architecture() == "x86_64":
        frame.builder.emit("external", [], info=ir.External(_PAUSE))
    return NONE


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
    "native.pause": _pause,
    "native.ordered": _ordered,
    **{f"native.{name}": functools.partial(_call_exported, symbol=name) for name in EXPORTED},
}


class _Lowering(ScalarLowering):
    def special(self, op: ir.Op, args: Sequence[llvm.Operand]) -> llvm.Operand:
        return self.b.reserve(op.info.size, alignment=8)

    def is_in_bounds(self, index: ir.Value, extent: ir.Value, access: ir.Access) -> bool:
        return True

    def fault(self, site: int, words: Sequence[llvm.Operand]) -> None:
        raise AssertionError("the native runtime has no checks")


def compile_runtime() -> bytes:
    level, module = cpu.levels()["baseline"], llvm.Module()
    unit = Unit(Captures(), _GRID, "host", {}.__getitem__, functions.call)
    unit.checked, unit.extra_handlers = False, _HANDLERS
    for name, source in EXPORTED.items():
        names = source.__code__.co_varnames[: source.__code__.co_argcount]
        params = {param: ir.Value(types.INT) for param in names}
        translation = functions.translate(unit, source, list(params.values()), params)
        kernel = ir.Kernel(inline_calls(translation.function), _GRID, "strict", [], {})
        attributes = [*finish.attributes(level), "noinline"]
        b = llvm.Builder(module, name, llvm.I64, [llvm.I64] * len(params), attributes)
        results = _Lowering(Arithmetic(b, "strict", halves_in_hardware=False), kernel).lower(
            b.params
        )
        (result,) = _returned(translation.result, results)
        b.finish(result)
    # Optimising would add 100 ms to a first result, and take some tens of ns off a launch.
    return finish.loadable(finish.optimise(module, level, Effort(level=0)))


def _returned(result: AnyValue | None, lowered: list[llvm.Operand]) -> list[llvm.Operand]:
    """A function that always returns one constant has no result in the IR."""
    return [llvm.constant(llvm.I64, result.value)] if isinstance(result, ir.Const) else lowered
