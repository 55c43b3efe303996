"""Compute 64-bit integers in 32 bits where their ranges allow: half the registers in a vector.

%1: int = cast %start             %2: int32 = add %start, 1
%2: int = add %1, 1               %3: int = cast %2
"""

from collections.abc import Callable, Sequence

from offload_compiler import ir
from offload_compiler.analysis.ranges import Ranges, ranges_of
from offload_compiler.ir.types import I32
from offload_compiler.passes.dead_code import remove_dead_code
from offload_compiler.passes.rewrite import Rewriter

_MODULAR = frozenset({"add", "sub", "mul", "neg", "and", "or", "xor", "not", "select"})
"""The low bits of these results depend only on the low bits of their arguments."""
_ON_WHOLE_VALUES = ir.COMPARISONS | {"min", "max", "abs", "floordiv", "mod", "cast"}


def narrow_integers(
    kernel: ir.Kernel, is_worthwhile: Callable[[ir.Value], bool] = lambda _: True
) -> ir.Kernel:
    return remove_dead_code(_Narrower(ranges_of(kernel), is_worthwhile).kernel(kernel))


def _is_wide(value: ir.Value) -> bool:
    return value.type.is_integer and value.type.bits == 64


class _Narrower(Rewriter):
    def __init__(self, ranges: Ranges, is_worthwhile: Callable[[ir.Value], bool]) -> None:
        super().__init__()
        self._ranges = ranges
        self._is_worthwhile = is_worthwhile

    def _narrows(self, value: ir.Value) -> bool:
        return _is_wide(value) and self._is_worthwhile(value) and self._ranges.fits(value, I32)

    def _as(self, values: Sequence[ir.Value], owners: Sequence[ir.Value]) -> list[ir.Value]:
        pairs = zip(values, owners, strict=True)
        return [self.builder.cast(v, I32) if self._narrows(owner) else v for v, owner in pairs]

    def define(self, old: Sequence[ir.Value], new: Sequence[ir.Value]) -> None:
        for wide, value in zip(old, new, strict=True):
            self.values[wide] = self.builder.cast(value, wide.type)

    def op(self, op: ir.Op) -> None:
        if op.name == "across" and self._narrows(op.args[0]) and op.info != "add":
            narrow = self.builder.cast(self.value(op.args[0]), I32)
            self.define(op.results, self.builder.emit(op.name, [narrow], [I32], op.info))
            return
        if not self._can_narrow(op):
            super().op(op)
            return
        args = [self.builder.cast(a, I32) if _is_wide(a) else a for a in self.all(op.args)]
        type = I32 if _is_wide(op.result) else op.result.type
        self.define(op.results, [self.builder.op(op.name, *args, type=type)])

    def _can_narrow(self, op: ir.Op) -> bool:
        if op.name in _MODULAR:
            return self._narrows(op.result)
        if op.name in ("shl", "shr"):
            if self._ranges[op.args[1]][1] >= I32.bits or self._ranges[op.args[1]][0] < 0:
                return False
        elif op.name not in _ON_WHOLE_VALUES:
            return False
        wide = [value for value in (*op.args, op.result) if _is_wide(value)]
        fit = all(self._ranges.fits(value, I32) for value in wide)
        return _is_wide(op.args[0]) and fit and self._is_worthwhile(op.result)

    def jump(self, jump: ir.Jump) -> None:
        args = self._as(self.all(jump.args), jump.target.results)
        self.builder.jump(self.blocks[jump.target], args, jump.when and self.value(jump.when))

    def loop(self, loop: ir.Loop, inits: Sequence[ir.Value]) -> None:
        if isinstance(loop, ir.For):
            self._counted(loop, self._as(inits, loop.params))
            return
        with self.builder.loop(self._as(inits, loop.params)) as copy:
            self.define(loop.params, copy.params)
            self.statements(loop.body)
            if self.builder.reachable and loop.nexts is not None:
                copy.nexts = self._as(self.all(loop.nexts), loop.params)

    def _counted(self, loop: ir.For, inits: Sequence[ir.Value]) -> None:
        ends, (low, high) = self.all([loop.start, loop.stop]), self._ranges.with_last(loop)
        fits = I32.min <= low and high <= I32.max and self._ranges.fits(loop.stop, I32)
        if fits and self._narrows(loop.counter):
            ends = [self.builder.cast(end, I32) for end in ends]
        with self.builder.counted(ends[0], ends[1], loop.step, inits) as copy:
            self.values[loop.done] = copy.done
            # Widened anew past the exit, the counter keeps its tighter range there.
            for part in (loop.header, loop.round):
                self.define([loop.counter, *loop.params], [copy.counter, *copy.params])
                self.statements(part)
            if self.builder.reachable and loop.nexts is not None:
                copy.nexts = self._as(self.all(loop.nexts), loop.params)
