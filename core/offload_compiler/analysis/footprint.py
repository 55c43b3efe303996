"""A kernel's footprint: its accesses of arguments and of shared memory, with their conditions."""

import functools
import linecache
import os
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from offload.races.footprint import (
    ATOMIC,
    BITS,
    EXTREME,
    READ,
    UPDATE,
    WRITE,
    Access,
    Footprint,
    Loop,
)
from offload_compiler import ir
from offload_compiler.analysis.barriers import last_barriers
from offload_compiler.analysis.merged_reads import MergedReads, Place
from offload_compiler.analysis.pointers import origins_of
from offload_compiler.analysis.ranges import ranges_of
from offload_compiler.analysis.recurrences import absorbing_value
from offload_compiler.analysis.terms import Terms
from offload_compiler.analysis.updates import (
    escapes_from_updates,
    loads_only_for_updates,
    updates_in,
)
from offload_compiler.analysis.uses import defined_in, used_values
from offload_compiler.analysis.value_terms import ValueTerms
from offload_compiler.ir.types import CONSTANT, GLOBAL, SHARED

_SCATTER = 1_000_003
"""Keeps the stamps of different rounds apart."""
_OWN_MEMORY = 1 << 30
"""Stands for a pointer to an allocated block, as its number does for one to an array."""


class _Arrival(NamedTuple):
    """At the end of a block."""

    condition: int
    values: Sequence[int]
    """The stamp, and then the block's results."""


def footprint_of(
    kernel: ir.Kernel, with_folders: bool = True, is_wary: bool = False, is_literal: bool = False
) -> Footprint:
    """`is_wary`: any store may change any array, and what is compared may have wrapped.

    `is_literal`: a read counts even if its value is dropped, and a store if it changes nothing.
    """
    tracer = _Tracer(kernel, with_folders, is_wary, is_literal)
    tracer.visit([kernel.function.body])
    if not is_literal:
        tracer.narrow_merged_reads()
    parts = ("offset", "guard", "passed", "stamp", "value")
    fields = [{p: t for p in parts if (t := getattr(a, p)) is not None} for a in tracer.accesses]
    roots = (term for each in fields for term in each.values())
    terms, loops, renumber = tracer.terms.kept(roots, tracer.loops)
    accesses = [
        access._replace(**{part: renumber(term) for part, term in each.items()})  # type: ignore[arg-type]
        for access, each in zip(tracer.accesses, fields, strict=True)
    ]
    return Footprint(terms, loops, accesses)


def accessing_ops(kernel: ir.Kernel) -> dict[tuple[int, str], list[ir.Op]]:
    """Those of its footprint's accesses, in their order, for each array and kind."""
    tracer = _Tracer(kernel, with_folders=True)
    tracer.visit([kernel.function.body])
    found: dict[tuple[int, str], list[ir.Op]] = {}
    for op, access in zip(tracer.recorded, tracer.accesses, strict=True):
        found.setdefault((access.array, access.kind), []).append(op)
    return found


class _Tracer:
    def __init__(
        self, kernel: ir.Kernel, with_folders: bool, is_wary: bool = False, is_literal: bool = False
    ) -> None:
        self._is_literal = is_literal
        self._kernel, self._with_folders, function = kernel, with_folders, kernel.function
        self.terms = terms = Terms()
        self.accesses: list[Access] = []
        self.recorded: list[ir.Op] = []
        """The operation of each."""
        self._values, self._ranges = ValueTerms(kernel, terms, is_wary), ranges_of(kernel)
        self._is_wary, self._epoch = is_wary, 0
        """Two loads of an element give the same only within one epoch."""
        self._loop_numbers = {loop: n for n, loop in enumerate(ir.loops([function.body]))}
        self.loops = [Loop(terms.false, False, None, ())] * len(self._loop_numbers)
        self._intervals = last_barriers(function, self._loop_numbers)
        self._updates = {u.store: (n, u) for n, u in enumerate(updates_in(function))}
        self._unread = loads_only_for_updates(function)
        self._used, self._origins = used_values(function), origins_of(function)
        self._operations = {op: n for n, op in enumerate(ir.operations([function.body]))}
        self._arrays: dict[ir.Value, int] = {}
        self._name_memory()
        self._owners: dict[Hashable, int] = {}
        self._arrivals: dict[ir.Block, list[_Arrival]] = {}
        self._around: list[ir.Loop] = []
        self._places: dict[ir.Statement, Place] = {}
        self._outer = self._passed = terms.true
        """What holds at the start of this round; and of the checks so far."""
        self._active = terms.true
        """Whether a work-item that started this round, or the kernel, gets here."""
        self._stamp = terms.false

    def _name_memory(self) -> None:
        known, shared = self._values.known, dict[ir.Storage, int]()
        for position, param in enumerate(self._kernel.function.params):
            known[param] = self.terms.make("word", info=position)
            if param.type is GLOBAL:
                self._arrays[param] = position
        for op in self._operations:
            if op.name == "storage" and op.result.type is SHARED:
                self._arrays[op.result] = shared.setdefault(op.storage, -1 - len(shared))
        known.update((pointer, self.terms.constant(n)) for pointer, n in self._arrays.items())
        writes = (op for op in self._operations if op.name in ("store", "atomic"))
        self._written = {array for op in writes for array in self._arrays_of(op)}
        atomics = [op for op in self._operations if op.name == "atomic"]
        self._has_fence = any(op.name == "fence" for op in self._operations)
        self._signals = [self._operations[op] for op in atomics]
        self._waits = [self._operations[op] for op in atomics if op.result in self._used]

    def _arrays_of(self, op: ir.Op) -> list[int]:
        origins = self._origins(op.args[0])
        return sorted({self._arrays[pointer] for pointer in origins if pointer in self._arrays})

    def visit(self, statements: Sequence[ir.Statement]) -> None:
        terms = self.terms
        around = tuple(self._around)
        for statement in statements:
            self._places[statement] = Place(around, self._active)
            if isinstance(statement, ir.Op):
                self._visit_op(statement)
            elif isinstance(statement, ir.Jump):
                when = self._values[statement.when] if statement.when else terms.true
                values = [self._stamp, *(self._values[arg] for arg in statement.args)]
                self._arrivals[statement.target].append(
                    _Arrival(terms.both(self._active, when), values)
                )
                self._active = terms.both(self._active, terms.negation(when))
            elif isinstance(statement, ir.Block):
                self._visit_block(statement)
            else:
                self._visit_loop(statement)

    def narrow_merged_reads(self) -> None:
        escapes = escapes_from_updates(self._kernel.function)
        loops = dict(zip(self._loop_numbers, self.loops, strict=True))
        reads = MergedReads(self.terms, self._values, self._places, loops)
        for number, (op, access) in enumerate(zip(self.recorded, self.accesses, strict=True)):
            if op in escapes:
                guard = self.terms.both(access.guard, reads.condition(op, escapes[op]))
                self.accesses[number] = access._replace(guard=guard)

    def _visit_block(self, block: ir.Block) -> None:
        terms, before, count = self.terms, self._active, self._count_arrivals()
        self._arrivals[block] = []
        self.visit(block.body)
        arrivals = self._arrivals.pop(block)
        conditions = [arrival.condition for arrival in arrivals]
        has_escapes = self._count_arrivals() > count or not arrivals
        self._active = functools.reduce(terms.either, conditions, terms.false)
        self._active = self._active if has_escapes else before
        merged = arrivals[-1].values if arrivals else [terms.false] * (1 + len(block.results))
        for condition, values in reversed(arrivals[:-1]):
            condition = self._given(before, condition)
            merged = [terms.select(condition, *pair) for pair in zip(values, merged, strict=True)]
        self._stamp, *results = merged
        self._values.known.update(zip(block.results, results, strict=True))

    def _given(self, known: int, condition: int) -> int:
        """What the condition adds to one that it was made from."""
        name, _, args = self.terms.table[condition]
        if condition == known:
            return self.terms.true
        return (
            self.terms.both(self._given(known, args[0]), args[1]) if name == "both" else condition
        )

    def _count_arrivals(self) -> int:
        return sum(map(len, self._arrivals.values()))

    def _visit_loop(self, loop: ir.Loop) -> None:
        terms, values, number = self.terms, self._values, self._loop_numbers[loop]
        rounds, inside = terms.make("round", info=number), defined_in(loop)
        firsts = [self._stamp, *(values[init] for init in loop.inits)]
        rising: set[ir.Value] = set()
        for place, param in enumerate(loop.params):
            values.known[param] = terms.make("carried", info=(number, 1 + place))
            if loop.nexts and (step := self._step(param, loop.nexts[place], inside)) is not None:
                values.known[param] = terms.add(firsts[1 + place], terms.multiply(rounds, step))
                rising.add(param)
        if isinstance(loop, ir.For):
            self._count(loop, rounds)
            rising.add(loop.counter)
        if any(op.name in ir.COLLECTIVES for op in ir.operations(loop.body)):
            self._stamp = terms.make("carried", info=(number, 0))
        outside = self._outer, self._active, self._passed
        counts = {block: len(arrivals) for block, arrivals in self._arrivals.items()}
        self._outer = terms.both(terms.both(*outside[:2]), terms.make("reached", info=number))
        self._active = terms.true
        self._around.append(loop)
        self._epoch += 1
        self.visit(loop.body)
        self._around.pop()
        nexts = [self._stamp, *(values[value] for value in loop.nexts or loop.params)]
        exits = [s for s in ir.walk(loop.body) if isinstance(s, ir.Jump) and s.target in counts]
        self.loops[number] = Loop(
            self._active if loop.nexts is not None else terms.false,
            all(_is_convex(loop, jump, rising, inside) for jump in exits),
            self._rounds(loop) if isinstance(loop, ir.For) and len(exits) == 1 else None,
            list(zip(firsts, nexts, strict=True)),
        )
        self._outer, before, self._passed = outside

        def after(term: int) -> int:
            is_earlier = term < rounds or terms.value_of(term) is not None
            return term if is_earlier else terms.make("after", term, info=number)

        for block, count in counts.items():
            self._arrivals[block][count:] = [
                _Arrival(
                    terms.both(before, after(condition)) if len(exits) > 1 else before,
                    [*map(after, results)],
                )
                for condition, results in self._arrivals[block][count:]
            ]
        self._active = terms.false

    def _step(self, param: ir.Value, following: ir.Value, inside: set[ir.Value]) -> int | None:
        """What each round adds to a variable, if that is always the same."""
        if following is param:
            return self.terms.false
        op = following.source
        if op is None or not (param.type.is_signed and param.type.bits >= 32):
            return None
        for place in {"add": (0, 1), "sub": (0,), "assume": (0,)}.get(op.name, ()):
            others = [arg for n, arg in enumerate(op.args) if n != place]
            if all(_is_invariant(arg, inside) for arg in others):
                step = self._step(param, op.args[place], inside)
                if step is not None and op.name == "sub":
                    return self.terms.make("sub", step, self._values[others[0]])
                if step is not None:
                    return functools.reduce(
                        self.terms.add, map(self._values.__getitem__, others), step
                    )
        return None

    def _count(self, loop: ir.For, rounds: int) -> None:
        terms, values = self.terms, self._values
        counter = terms.add(values[loop.start], terms.multiply(rounds, terms.constant(loop.step)))
        ends = (counter, values[loop.stop]) if loop.step > 0 else (values[loop.stop], counter)
        values.known[loop.counter] = counter
        values.known[loop.done] = terms.negation(terms.make("lt", *ends))

    def _rounds(self, loop: ir.For) -> int:
        terms = self.terms
        ahead = terms.make("sub", self._values[loop.start], self._values[loop.stop])
        fewer = terms.make("floordiv", ahead, terms.constant(loop.step))
        return terms.make("max", terms.make("sub", terms.false, fewer), terms.false)

    def _visit_op(self, op: ir.Op) -> None:
        terms, known = self.terms, self._values.known
        self._epoch += op.name not in ir.PURE and op.name not in ("load", "locate", "check")
        if op.name in ir.PURE:
            self._values.define(op)
        elif op.name == "locate":
            known[op.result] = self._offset(op)
        elif op.name in ir.ACCESSES:
            self._visit_access(op)
        elif op.name == "check":
            failed = self._values[op.args[0]]
            if self._kernel.sites[op.number].kind != "OverflowError":
                has_failed = terms.both(self._active, failed)
                self._passed = terms.both(self._passed, terms.negation(has_failed))
        else:
            args = [self._values[arg] for arg in op.args]
            known.update((result, self._result(op, args)) for result in op.results)
            if op.name in ir.COLLECTIVES:
                self._stamp = terms.constant(1 + self._operations[op])
                for loop in self._around:
                    earlier = terms.multiply(self._stamp, terms.constant(_SCATTER))
                    self._stamp = terms.add(
                        earlier, terms.make("round", info=self._loop_numbers[loop])
                    )

    def _result(self, op: ir.Op, args: Sequence[int]) -> int:
        terms = self.terms
        if op.name == "call":
            return terms.mix(args)
        if op.name == "allocate":
            return terms.constant(_OWN_MEMORY)
        if op.name in ir.COLLECTIVES and ir.OPS[op.name].uniformity is ir.Uniformity.UNIFORM:
            return terms.of_group(args[0])
        return terms.unknown()

    def _offset(self, op: ir.Op) -> int:
        terms, values, at = self.terms, self._values, ir.Address.of(op)
        offset = values[at.offset]
        for axis, (index, extent, stride) in enumerate(zip(*at[2:5], strict=True)):
            may_wrap = not (axis in op.access.proven or self._ranges.is_nonnegative(index))
            place = terms.make("index", values[index], values[extent], info=may_wrap)
            offset = terms.add(offset, terms.multiply(place, values[stride]))
        return offset

    def _visit_access(self, op: ir.Op) -> None:
        terms, arrays = self.terms, self._arrays_of(op)
        is_sure = len(arrays) == 1 and all(
            map(self._arrays.__contains__, self._origins(op.args[0]))
        )
        if op.results:
            if op.name == "load" and op.args[0].type is CONSTANT:
                found = terms.mix([self._offset(op)])
            elif op.name == "load" and is_sure:
                changes = arrays[0] in self._written
                info = (arrays[0], changes, self._epoch * (changes or self._is_wary))
                found = terms.make("load", self._offset(op), info=info)
            else:
                found = terms.unknown()
            self._values.known[op.result] = found
        if op.name == "load" and (op in self._unread or op.result not in self._used):
            return
        for array in arrays:
            is_this = terms.make("eq", self._values[op.args[0]], terms.constant(array))
            self._record(op, array, terms.true if is_sure else is_this)

    def _record(self, op: ir.Op, array: int, condition: int) -> None:
        terms, (update, found) = self.terms, self._updates.get(op, (None, None))
        family = found.family if found else None
        kind = {"load": READ, "atomic": ATOMIC, "store": WRITE if update is None else UPDATE}[
            op.name
        ]
        value = self._values[op.args[-1]] if kind == WRITE or family in (EXTREME, BITS) else None
        if value is not None and kind == WRITE and not self._is_literal:
            value, changes = self._change(op, array, value)
            condition = terms.both(condition, changes)
        first = last = self._operations[op]
        if self._around:
            span = [self._operations[each] for each in ir.operations(self._around[0].body)]
            first, last = span[0], span[-1]
        filename, line = op.where or ("<unknown>", 0)
        text = linecache.getline(filename, line).strip()
        self.recorded.append(op)
        self.accesses.append(
            Access(
                kind,
                array,
                op.element.size,
                self._offset(op),
                terms.both(terms.both(self._outer, self._active), condition),
                self._passed,
                [self._loop_numbers[loop] for loop in self._around],
                value,
                update,
                family or op.access.atomic,
                absorbing_value(found.old, op.args[-1]) if found else None,
                self._owner(op, array),
                self._intervals[op],
                self._stamp,
                acquires=self._has_fence and any(place < last for place in self._waits),
                releases=self._has_fence and any(place > first for place in self._signals),
                where=(filename if self._with_folders else os.path.basename(filename), line, text),
            )
        )

    def _change(self, store: ir.Op, array: int, value: int) -> tuple[int, int]:
        """Of `a[k] = v if c else a[k]`: v, and c."""
        terms = self.terms
        name, _, args = terms.table[value]
        for place in (2, 1) if name == "select" else ():
            kind, info, offsets = terms.table[args[place]]
            if kind == "load" and (info[0], *offsets) == (array, self._offset(store)):
                return args[3 - place], args[0] if place == 2 else terms.negation(args[0])
        return value, terms.true

    def _owner(self, op: ir.Op, array: int) -> int | None:
        params = self._kernel.function.params
        if array < 0 or op.args[0] is not params[array]:
            return None
        (own,) = (each for each in self._kernel.arrays if each.position == array)
        axes = {extent: (axis, stride) for axis, (extent, stride) in enumerate(own.axes(params))}
        found: dict[int, Hashable] = {}
        step: ir.Op | None = op
        while step is not None and step.name in ir.ACCESSES:
            at = ir.Address.of(step)
            for place, (index, extent, stride) in enumerate(zip(*at[2:5], strict=True)):
                is_plain = place in step.access.proven or self._ranges.is_nonnegative(index)
                if extent in axes and is_plain and (axis := self._axis_of_id(index)) is not None:
                    which, whole = axes[extent]
                    by = None if stride is whole else self._values[stride]
                    found[axis] = (which, by, self._values[index])
            step = _source_of_view(at.offset)
        if len(found) < self._kernel.grid.rank:
            return None
        return self._owners.setdefault(frozenset(found.items()), len(self._owners))

    def _axis_of_id(self, index: ir.Value) -> int | None:
        """If it is a global id, plus a constant."""
        name, info, args = self.terms.table[self._values[index]]
        if name == "add" and self.terms.value_of(args[1]) is not None:
            name, info, _ = self.terms.table[args[0]]
        return info if name == "global_id" else None


def _source_of_view(offset: ir.Value) -> ir.Op | None:
    """The `locate` that an offset was reached from, by slices and fields."""
    op = offset.source
    while op is not None and op.name == "add":
        op = op.args[0].source
    return op if op is not None and op.name == "locate" else None


def _is_invariant(value: ir.Value, inside: set[ir.Value]) -> bool:
    if value not in inside:
        return True
    op = value.source
    return op is not None and op.name in ir.PURE and all(_is_invariant(a, inside) for a in op.args)


def _is_convex(loop: ir.Loop, jump: ir.Jump, rising: set[ir.Value], inside: set[ir.Value]) -> bool:
    """Whether the jump is not taken in any round between two in which it is not."""

    def is_linear(value: ir.Value) -> bool:
        if value in rising or _is_invariant(value, inside):
            return True
        op = value.source
        return op is not None and op.name in ("add", "sub") and all(map(is_linear, op.args))

    def is_convex(value: ir.Value, holds: bool) -> bool:
        if _is_invariant(value, inside) or (isinstance(loop, ir.For) and value is loop.done):
            return True
        match op := value.source:
            case ir.Op(name="not"):
                return is_convex(op.args[0], not holds)
            case ir.Op(name="lt" | "le" | "gt" | "ge"):
                return op.args[0].type.is_integer and all(map(is_linear, op.args))
            case ir.Op(name="select") if _is_invariant(op.args[0], inside):
                return all(is_convex(arg, holds) for arg in op.args[1:])
            case ir.Op(name="and" | "or") if (op.name == "and") == holds:
                return all(is_convex(arg, holds) for arg in op.args)
        return False

    return jump.when is not None and jump in loop.body and is_convex(jump.when, holds=False)
