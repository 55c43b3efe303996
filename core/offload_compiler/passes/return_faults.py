"""Let a helper that computes and checks return its fault, so that it can stay a function.

function f(%x):                     function f(%x):
  check<7> %failed, %x                leave return(0, 7, %x) if %failed
  leave return(%y)                    leave return(%y, -1, 0)

%y = call<f> %x                     %y, %site, %shown = call<f> %x
                                    check<7> (eq %site, 7), %shown
"""

import functools
from collections.abc import Callable, Sequence

from offload_compiler import ir
from offload_compiler.ir.types import BOOL, I32
from offload_compiler.passes.rewrite import Rewriter
from offload_compiler.passes.slots import Slot, slots_for

_NO_FAULT = ir.Const(I32, -1)


def return_faults(function: ir.Function, is_eligible: Callable[[ir.Function], bool]) -> ir.Function:
    """What an eligible function calls must be eligible too."""
    return _Copies(is_eligible).of(function, False)


class _Copies:
    def __init__(self, is_eligible: Callable[[ir.Function], bool]) -> None:
        self.is_eligible = is_eligible
        self.of, self.sites = functools.cache(self._copy), functools.cache(self._find_sites)

    def _copy(self, function: ir.Function, returns_faults: bool) -> ir.Function:
        return _Returner(self, function, returns_faults=returns_faults).copy()

    def _find_sites(self, function: ir.Function) -> dict[int, list[Slot]]:
        found: dict[int, list[Slot]] = {}
        for op in ir.operations([function.body]):
            if op.name == "check":
                found[op.number] = slots_for(op.args[1:])
            elif op.name == "call":
                found |= self.sites(op.callee)
        return found

    def slots(self, function: ir.Function) -> list[Slot]:
        return list(dict.fromkeys(slot for each in self.sites(function).values() for slot in each))


class _Returner(Rewriter):
    def __init__(self, copies: _Copies, function: ir.Function, *, returns_faults: bool) -> None:
        super().__init__()
        self._copies, self._function, self._returns_faults = copies, function, returns_faults

    def copy(self) -> ir.Function:
        copy = self.function(self._function)
        if self._returns_faults:
            copy.body.results += [ir.Value(value.type) for value in self._fault(_NO_FAULT, {})]
        return copy

    def _fault(self, site: ir.Value, shown: dict[Slot, ir.Value]) -> list[ir.Value]:
        slots = self._copies.slots(self._function)
        return [site, *(shown.get(slot) or self.builder.const(slot[0], 0) for slot in slots)]

    def _fail_if(self, failed: ir.Value, site: ir.Value, shown: dict[Slot, ir.Value]) -> None:
        body = self._function.body
        unused = [self.builder.const(result.type, 0) for result in body.results]
        self.builder.jump(self.blocks[body], [*unused, *self._fault(site, shown)], failed)

    def jump(self, jump: ir.Jump) -> None:
        is_extended = self._returns_faults and jump.target is self._function.body
        more: Sequence[ir.Value] = self._fault(_NO_FAULT, {}) if is_extended else ()
        super().jump(ir.Jump(jump.target, [*jump.args, *more], jump.when))

    def op(self, op: ir.Op) -> None:
        if op.name == "check" and self._returns_faults:
            failed, *shown = self.all(op.args)
            by_slot = dict(zip(slots_for(op.args[1:]), shown, strict=True))
            self._fail_if(failed, ir.Const(I32, op.number), by_slot)
        elif op.name == "call":
            self._call(op)
        else:
            super().op(op)

    def _call(self, op: ir.Op) -> None:
        builder, copies = self.builder, self._copies
        sites = copies.sites(op.callee) if copies.is_eligible(op.callee) else {}
        callee = copies.of(op.callee, bool(sites))
        types = [result.type for result in callee.body.results]
        results = builder.emit("call", self.all(op.args), types, callee)
        self.define(op.results, results[: len(op.results)])
        if not sites:
            return
        site, *rest = results[len(op.results) :]
        shown = dict(zip(copies.slots(op.callee), rest, strict=True))
        if self._returns_faults:
            self._fail_if(builder.op("ne", site, _NO_FAULT, type=BOOL), site, shown)
            return
        for number, slots in sites.items():
            is_it = builder.op("eq", site, ir.Const(I32, number), type=BOOL)
            builder.check(is_it, number, [shown[slot] for slot in slots])
