"""In scalar code, pass over a search's idle rounds a block at a time.

    for j in range(n):                 while j + 32 <= n:
        if low[j] <= x < high[j]:          if any(low[k] <= x < high[k] for k in range(j, j + 32)):
            return j                           those rounds, as they were
                                           j += 32
                                       the remaining rounds

A round is idle if it has no effect, does not leave the loop and changes nothing that it carries.
The test has no branch, so LLVM gives it vectors along the loop.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence

from offload_compiler import ir
from offload_compiler.analysis.pointers import may_be_null
from offload_compiler.analysis.ranges import ranges_of
from offload_compiler.analysis.uses import defined_in
from offload_compiler.ir.types import BOOL, I64, PRIVATE, U64
from offload_compiler.passes.dead_code import remove_dead_code
from offload_compiler.passes.rewrite import Rewriter
from offload_host.plan.lanes import FAR_FROM_WRAPPING
from offload_host.plan.variant import Schedule

_BLOCK = 32
_TRUE, _FALSE = ir.Const(BOOL, True), ir.Const(BOOL, False)


def searches(kernel: ir.Kernel) -> list[ir.For]:
    """The innermost counted loops whose rounds may be idle, by a test of what they load."""
    ranges, found = ranges_of(kernel), []
    for loop in ir.loops([kernel.function.body]):
        if not isinstance(loop, ir.For) or loop.step != 1 or any(ir.loops(loop.body)):
            continue
        is_safe = all(max(map(abs, ranges[n])) < FAR_FROM_WRAPPING for n in (loop.start, loop.stop))
        if is_safe and loop.nexts is not None and loop.counter.type.bits == 64:
            test = _Test(ir.Builder(), loop, lambda value: value, loop.counter)
            are_sound = not any(may_be_null(kernel.function, op.args[0]) for op in test.loads)
            if test.loads and are_sound and not isinstance(test.is_busy, ir.Const):
                found.append(loop)
    return found


def skip_idle_rounds(kernel: ir.Kernel, schedule: Schedule) -> ir.Kernel:
    chosen = searches(kernel) if schedule.skips else []
    return remove_dead_code(_Skipper(chosen).kernel(kernel)) if chosen else kernel


class _Test:
    """Builds whether one round is busy. Whatever cannot run early makes it so, if it is reached."""

    def __init__(
        self, b: ir.Builder, loop: ir.For, outer: Callable[[ir.Value], ir.Value], counter: ir.Value
    ) -> None:
        self._b, self._loop, self._outer, self._inside = b, loop, outer, defined_in(loop)
        self._values = {loop.counter: counter, loop.done: _FALSE}
        self._values |= {param: outer(param) for param in loop.params}
        self._arrivals: defaultdict[ir.Block, list[tuple[ir.Value, ir.Jump]]] = defaultdict(list)
        self._blocks = {s for s in ir.walk(loop.body) if isinstance(s, ir.Block)}
        self.loads: list[ir.Op] = []
        self.is_busy: ir.Value = _FALSE
        at_end = self._run(loop.body, _TRUE)
        for following, param in zip(loop.nexts or (), loop.params, strict=True):
            self._note(b.op("and", at_end, self._differs(following, param)))

    def _value(self, value: ir.Value) -> ir.Value | None:
        return self._values.get(value) if value in self._inside else self._outer(value)

    def _note(self, is_busy: ir.Value) -> None:
        self.is_busy = self._b.op("or", self.is_busy, is_busy)

    def _run(self, statements: Sequence[ir.Statement], active: ir.Value) -> ir.Value:
        """Returns whether an idle round gets to their end."""
        b = self._b
        for statement in statements:
            if isinstance(active, ir.Const) and not active.value:
                break
            if isinstance(statement, ir.Block):
                self._run(statement.body, active)
                active = self._merge(statement)
                continue
            if isinstance(statement, ir.Op) and self._compute(statement):
                continue
            when = self._condition(statement)
            is_within = isinstance(statement, ir.Jump) and statement.target in self._blocks
            taken = b.op("and", active, when or _TRUE)
            if when is not None and isinstance(statement, ir.Jump) and is_within:
                self._arrivals[statement.target].append((taken, statement))
            else:
                self._note(taken)
            active = b.op("and", active, b.op("not", when or _TRUE))
        return active

    def _condition(self, statement: ir.Statement) -> ir.Value | None:
        if isinstance(statement, ir.Jump):
            found = self._value(statement.when or _TRUE)
        else:
            is_check = isinstance(statement, ir.Op) and statement.name == "check"
            found = self._value(ir.inputs(statement)[0]) if is_check else None
        return found and self._b.cast(found, BOOL)

    def _merge(self, block: ir.Block) -> ir.Value:
        b, arrivals = self._b, self._arrivals[block]
        for position, result in enumerate(block.results if arrivals else ()):
            merged = self._value(arrivals[-1][1].args[position])
            for taken, jump in arrivals[:-1]:
                value = self._value(jump.args[position])
                merged = value and merged and b.op("select", taken, value, merged)
            self._values |= {result: merged} if merged else {}
        return functools.reduce(functools.partial(b.op, "or"), [_FALSE, *(t for t, _ in arrivals)])

    def _compute(self, op: ir.Op) -> bool:
        """False if it may have an effect."""
        args = [value for value in map(self._value, op.args) if value is not None]
        self._b.exact = op.exact
        if op.name in ir.PURE:
            if len(args) == len(op.args):
                is_assumed = op.name == "assume"
                own = (
                    args[0]
                    if is_assumed
                    else self._b.op(op.name, *args, type=op.result.type, info=op.info)
                )
                self._values[op.result] = own
            return True
        if op.name != "load" or len(args) < len(op.args) or not self._is_run(op):
            return False
        self.loads.append(op)
        rank = op.access.rank
        access = ir.Access(op.element, rank, None, proven=frozenset(range(rank)))
        self._values[op.result] = self._b.emit("load", args, [op.result.type], access)[0]
        return True

    def _is_run(self, op: ir.Op) -> bool:
        """Whether its indices are fixed, or the counter plus what is fixed, in a sound array."""
        at = ir.Address.of(op)
        is_fixed = self._inside.isdisjoint((at.base, at.offset, *at.extents, *at.strides))
        is_bounded = op.access.site is not None or len(op.access.proven) == op.access.rank
        is_plain = is_bounded and not op.access.ordered and at.base.type is not PRIVATE
        return is_fixed and is_plain and bool(at.indices) and all(map(self._is_steady, at.indices))

    def _is_steady(self, index: ir.Value) -> bool:
        if index is self._loop.counter or index not in self._inside:
            return True
        match index.source:
            case ir.Op(name="add" | "sub", args=[first, second]) if second not in self._inside:
                return self._is_steady(first)
            case ir.Op(name="add", args=[first, second]) if first not in self._inside:
                return self._is_steady(second)
        return False

    def _differs(self, value: ir.Value, param: ir.Value) -> ir.Value:
        b = self._b
        if value is param:
            return _FALSE
        op = value.source
        if op and op.name == "select" and (when := self._value(op.args[0])) is not None:
            return b.op("select", when, *(self._differs(arg, param) for arg in op.args[1:]))
        is_extreme = op is not None and op.name in ("min", "max") and op.args[0] is param
        if op is not None and is_extreme and (other := self._value(op.args[1])) is not None:
            return b.op("lt" if op.name == "min" else "gt", other, self._values[param], type=BOOL)
        for block, arrivals in self._arrivals.items():
            if value in block.results:
                at = block.results.index(value)
                found: ir.Value = _FALSE
                for taken, jump in arrivals:
                    found = b.op(
                        "or", found, b.op("and", taken, self._differs(jump.args[at], param))
                    )
                return found
        return _TRUE


def _axes(load: ir.Op) -> list[tuple[ir.Value, ir.Value]]:
    at = ir.Address.of(load)
    return list(zip(at.indices, at.extents, strict=True))


class _Skipper(Rewriter):
    def __init__(self, chosen: Sequence[ir.For]) -> None:
        super().__init__()
        self._chosen = chosen

    def loop(self, loop: ir.Loop, inits: Sequence[ir.Value]) -> None:
        if not isinstance(loop, ir.For) or loop not in self._chosen:
            super().loop(loop, inits)
            return
        b, (start, stop) = self.builder, self.all([loop.start, loop.stop])
        with b.block() as rest, b.loop([start, *inits]) as blocks:
            first, *carried = blocks.params
            end = b.op("add", first, ir.Const(first.type, _BLOCK))
            b.jump(rest, blocks.params, when=b.op("gt", end, stop, type=BOOL))
            self.define(loop.params, carried)
            with b.block() as passed:
                with b.block() as busy:
                    self._test(loop, first, busy)
                    b.jump(passed, carried)
                self._rounds(loop, first, end, carried, passed)
            passed.results = [ir.Value(value.type) for value in carried]
            blocks.nexts = [end, *passed.results]
        rest.results = [ir.Value(value.type) for value in blocks.params]
        self._rounds(loop, rest.results[0], stop, rest.results[1:], None)

    def _test(self, loop: ir.For, first: ir.Value, busy: ir.Block) -> None:
        """Leaves for `busy` unless the whole block is in bounds and idle."""
        b = self.builder
        for step in (0, _BLOCK - 1):
            counter = b.op("add", first, ir.Const(first.type, step))
            for pair in self._indices_at(loop, counter):
                index, extent = (b.cast(value, U64) for value in pair)
                b.jump(busy, when=b.op("ge", index, extent, type=BOOL))
        ends = ir.Const(I64, 0), ir.Const(I64, _BLOCK)
        with b.block() as tested, b.counted(*ends, 1, [_FALSE]) as each:
            b.jump(tested, each.params, when=each.done)
            counter = b.op("add", first, b.cast(each.counter, first.type))
            test = _Test(b, loop, self.value, counter)
            each.nexts = [b.op("or", each.params[0], test.is_busy)]
        tested.results = [ir.Value(BOOL)]
        b.jump(busy, when=tested.results[0])

    def _indices_at(self, loop: ir.For, counter: ir.Value) -> list[tuple[ir.Value, ir.Value]]:
        inside = defined_in(loop)

        def moved(value: ir.Value) -> ir.Value:
            if value not in inside or (op := value.source) is None:
                return counter if value is loop.counter else self.value(value)
            return self.builder.op(op.name, *map(moved, op.args), type=value.type)

        loads = _Test(ir.Builder(), loop, lambda value: value, loop.counter).loads
        return [(moved(index), self.value(extent)) for op in loads for index, extent in _axes(op)]

    def _rounds(
        self,
        loop: ir.For,
        start: ir.Value,
        stop: ir.Value,
        inits: Sequence[ir.Value],
        passed: ir.Block | None,
    ) -> None:
        """At their end they leave `passed`, or else the loop itself."""
        b = self.builder
        with b.counted(start, stop, 1, inits) as copy:
            self.define(
                [loop.counter, loop.done, *loop.params], [copy.counter, copy.done, *copy.params]
            )
            if passed is None:
                self.statements(loop.body)
            else:
                b.jump(passed, copy.params, when=copy.done)
                self.statements([s for s in loop.body if s is not loop.exit])
            if b.reachable:
                copy.nexts = self.all(loop.nexts or ())
