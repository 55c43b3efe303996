"""Turn the checks that a `try` catches into jumps to its handlers.

    %raised, %fault = catch<7>
    leave handler(%x, %fault) if %raised
    check<7> %failed, %n                      leave handler(%x, 7, %n) if %failed
    check<8> %other                           check<8> %other

A `catch` and its jump hold for the rest of their list of statements, or until the next pair for the
same handler. A *fault* is the number of a site. The values that the site reports go along with it,
for the `reraise` that may need them. A procedure that has a `try` in it returns its faults, so that
each call of it ends in turn.
"""

import functools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.analysis.procedures import around_procedures, uses
from offload_compiler.ir.types import BOOL, I64
from offload_compiler.passes.inline import inline_calls
from offload_compiler.passes.rewrite import Rewriter
from offload_compiler.passes.slots import Slot, slots_for

_ALWAYS, _NO_FAULT = ir.Const(BOOL, True), ir.Const(I64, ir.NO_FAULT)


def catch_faults(kernel: ir.Kernel) -> ir.Kernel:
    if not uses(kernel.function, "catch"):
        return kernel
    kernel = inline_calls(kernel)
    return _Catcher(kernel.function).kernel(kernel)


def _report_of(op: ir.Op) -> tuple[int, Sequence[ir.Value]] | None:
    """The site at which it may fail, and the values that it would report."""
    if op.name == "check":
        return op.number, op.args[1:]
    if op.name in ir.ACCESSES and op.access.site is not None:
        at = ir.Address.of(op)
        return op.access.site, [*at.indices, *at.extents]
    return None


class _Fault(NamedTuple):
    sites: frozenset[int]
    """Those that it may be."""
    shown: Mapping[Slot, ir.Value]


class _Landing(NamedTuple):
    sites: frozenset[int]
    target: ir.Block
    args: Sequence[ir.Value | None]
    """With None for the fault."""


class _Catcher(Rewriter):
    def __init__(self, function: ir.Function) -> None:
        super().__init__()
        reports = filter(None, map(_report_of, ir.operations([function.body])))
        self._slots = {site: slots_for(shown) for site, shown in reports}
        self._landings: dict[ir.Block, _Landing] = {}
        """By their targets, with the innermost last."""
        self._faults: dict[ir.Value, _Fault] = {}
        self._returned: frozenset[int] | None = None
        """Within procedures: the sites whose faults they return."""

    @contextmanager
    def _scope(self) -> Iterator[None]:
        outer = dict(self._landings)
        yield
        self._landings = outer

    def statements(self, statements: Sequence[ir.Statement]) -> None:
        for before, start, rest in around_procedures(statements):
            super().statements(before)
            if start is not None and self.builder.reachable:
                self._procedure(start, rest)

    def block(self, block: ir.Block) -> None:
        with self._scope(), self.builder.block() as self.blocks[block]:
            self.statements(block.body)
        jumps = self.builder.jumps_to(self.blocks[block])
        faults = {}
        for position in range(len(block.results)):
            column = [self._faults.get(jump.args[position]) for jump in jumps]
            if sites := frozenset[int]().union(*(fault.sites for fault in column if fault)):
                faults[position] = sites
                for jump, fault in zip(jumps, column, strict=True):
                    jump.args += self._shown(fault, sites)
        shown = [ir.Value(kind) for sites in faults.values() for kind, _ in self._all_slots(sites)]
        self.close_block(block, [*block.results, *shown])
        fresh = map(self.value, shown)
        for position, sites in faults.items():
            self._declare(self.value(block.results[position]), sites, fresh)

    def loop(self, loop: ir.Loop, inits: Sequence[ir.Value]) -> None:
        with self._scope():
            super().loop(loop, inits)

    def jump(self, jump: ir.Jump) -> None:
        catch = jump.when.source if jump.when else None
        if catch is None or catch.name != "catch":
            super().jump(jump)
            return
        args = [None if arg is catch.results[1] else self.value(arg) for arg in jump.args]
        target = self.blocks[jump.target]
        self._landings[target] = _Landing(catch.clause.sites, target, args)

    def op(self, op: ir.Op) -> None:
        builder, report = self.builder, _report_of(op)
        if op.name == "catch":  # what converts a variable for the handler may depend on it
            self.values[op.results[0]] = _ALWAYS
        elif op.name == "is_caught":
            self.values[op.result] = self._is_among(self.value(op.args[0]), op.clause.sites)
        elif op.name == "reraise":
            self._reraise(self.value(op.args[0]))
        elif op.name == "recurse" and self._returned:
            self._call(op, self.all(op.args), op.results)
        elif report is None or self._landing_for(report[0]) is None:
            super().op(op)
        elif op.name == "check":
            self._fail_if(self.value(op.args[0]), op.number, self.all(report[1]))
        else:
            self._fail_if(self._is_out_of_bounds(op), report[0], self.all(report[1]))
            if builder.reachable:
                self.annotated(op, op.access._replace(site=None))

    def _is_out_of_bounds(self, access: ir.Op) -> ir.Value:
        at, op = ir.Address.of(access), self.builder.op
        tests: list[ir.Value] = [ir.Const(BOOL, False)]
        for axis in sorted(set(range(access.access.rank)) - access.access.proven):
            index, extent = self.all([at.indices[axis], at.extents[axis]])
            tests += [op("ge", index, extent, type=BOOL)]
            tests += [op("lt", index, op("neg", extent), type=BOOL)]
        return functools.reduce(functools.partial(op, "or"), tests)

    def _landing_for(self, site: int) -> _Landing | None:
        return next(
            (each for each in reversed(self._landings.values()) if site in each.sites), None
        )

    def _fail_if(self, failed: ir.Value, site: int, shown: Sequence[ir.Value]) -> None:
        if (landing := self._landing_for(site)) is None:
            self.builder.check(failed, site, shown)
            return
        fault = ir.Const(I64, site)
        by_slot = dict(zip(self._slots[site], shown, strict=True))
        self._faults[fault] = _Fault(frozenset([site]), by_slot)
        self.builder.jump(landing.target, [arg or fault for arg in landing.args], failed)

    def _is_site(self, fault: ir.Value, site: int) -> ir.Value:
        return self.builder.op("eq", fault, ir.Const(I64, site), type=BOOL)

    def _is_among(self, fault: ir.Value, sites: frozenset[int]) -> ir.Value:
        possible = self._faults[fault].sites
        if possible <= sites or possible.isdisjoint(sites):
            return ir.Const(BOOL, possible <= sites)
        tests = [self._is_site(fault, site) for site in sorted(possible & sites)]
        return functools.reduce(functools.partial(self.builder.op, "or"), tests)

    def _reraise(self, fault: ir.Value) -> None:
        if (found := self._faults.get(fault)) is None:
            return
        with self.builder.block() as done:
            self.builder.jump(done, when=self._is_site(fault, ir.NO_FAULT))
            for site in sorted(found.sites):
                shown = [found.shown[slot] for slot in self._slots[site]]
                self._fail_if(self._is_site(fault, site), site, shown)
            self.builder.jump(done)

    def _all_slots(self, sites: frozenset[int]) -> list[Slot]:
        return list(dict.fromkeys(slot for site in sorted(sites) for slot in self._slots[site]))

    def _shown(self, fault: _Fault | None, sites: frozenset[int]) -> list[ir.Value]:
        known = fault.shown if fault else {}
        return [known.get(s) or self.builder.const(s[0], 0) for s in self._all_slots(sites)]

    def _declare(self, fault: ir.Value, sites: frozenset[int], shown: Iterator[ir.Value]) -> None:
        self._faults[fault] = _Fault(sites, {slot: next(shown) for slot in self._all_slots(sites)})

    def _procedure(self, start: ir.Op, rest: Sequence[ir.Statement]) -> None:
        builder, outer = self.builder, self._returned
        inside = list(ir.operations(rest))
        if outer is None:
            caught = {site for op in inside if op.name == "catch" for site in op.clause.sites}
            reports = filter(None, map(_report_of, inside))
            self._returned = frozenset(caught.intersection(site for site, _ in reports))
        super().op(start)
        if not (sites := self._returned):
            self.statements(rest)
            self._returned = outer
            return
        last, number = rest[-1], start.procedure.number
        end = last if isinstance(last, ir.Op) and last.name == "end_procedure" else None
        own = [o for o in inside if isinstance(o.info, ir.Procedure) and o.info.number == number]
        unused = [builder.const(result.type, 0) for op in own[:1] for result in op.results]
        with self._scope(), builder.block() as ended:
            self._landings[ended] = _Landing(sites, ended, [*unused, None])
            self.statements(rest[:-1] if end else rest)
            if end and builder.reachable:
                builder.jump(ended, [*self.all(end.args), _NO_FAULT])
        for jump in builder.jumps_to(ended):
            jump.args += self._shown(self._faults.get(jump.args[-1]), sites)
            ended.results = [ir.Value(arg.type) for arg in jump.args]
        if builder.reachable:
            closing = ir.Op("end_procedure", [], start.info, exact=False)
            results = end.results if end else [ir.Value(v.type) for v in unused]
            self._call(closing, ended.results, results)
            if end is None:  # it never returns, so there was a fault
                builder.check(_ALWAYS, start.procedure.too_deep)
        self._returned = outer

    def _call(self, op: ir.Op, args: Sequence[ir.Value], results: Sequence[ir.Value]) -> None:
        """Of a procedure, which gives a fault after its results."""
        assert self._returned is not None
        types = [*(r.type for r in results), I64, *(t for t, _ in self._all_slots(self._returned))]
        given = iter(self.builder.emit(op.name, args, types, op.info))
        self.define(results, [next(given) for _ in results])
        self._declare(fault := next(given), self._returned, given)
        self._reraise(fault)
