"""Make atomic the updates of elements that other work-items may update too.

    %1 = load<site=0> (%a + 0)[%k of %n by 8]        %1 = atomic<operator=add site=0> (%a ...), %v
    %2 = add %1, %v                                  %3 = add_overflows %1, %v
    %3 = add_overflows %1, %v                        check<1> %3
    check<1> %3
    store (%a + 0)[%k of %n by 8], %2

Where no atomic computes the very same value, the update is tried again until a compare-and-swap
finds the element unchanged.
"""

from collections import ChainMap
from collections.abc import Container, Sequence

from offload_compiler import ir
from offload_compiler.analysis.aliased_updates import writes_between
from offload_compiler.analysis.divergence import across_group
from offload_compiler.analysis.updates import Update, loads_only_for_updates, updates_in
from offload_compiler.ir import types
from offload_compiler.ir.expression import Expression
from offload_compiler.passes.dead_code import remove_dead_code
from offload_compiler.passes.promote import promote_arrays
from offload_compiler.passes.rewrite import Rewriter

_NEUTRAL = {"add": 0, "or": 0, "xor": 0, "and": -1}


def make_updates_atomic(kernel: ir.Kernel, shared: Container[int] | None = None) -> ir.Kernel:
    if not (chosen := chosen_updates(kernel, shared)):
        return kernel
    if between := writes_between(kernel.function, chosen, are_apart=kernel.apart == "assumed"):
        return promote_arrays(_AliasWatcher(kernel, chosen, between).kernel(kernel))
    return remove_dead_code(UpdateRewriter(kernel, chosen).kernel(kernel))


def chosen_updates(kernel: ir.Kernel, shared: Container[int] | None) -> list[Update]:
    """`shared`: their numbers among the kernel's updates; by default, all."""
    updates = updates_in(kernel.function)
    chosen = [update for n, update in enumerate(updates) if shared is None or n in shared]
    loads = {update.load for update in chosen}
    return [update for update in updates if update.load in loads]  # each builds on the last


class UpdateRewriter(Rewriter):
    def __init__(self, kernel: ir.Kernel, updates: Sequence[Update]) -> None:
        super().__init__()
        self._kernel = kernel
        self._updates = {update.store: update for update in updates}
        steps = (step for update in updates for step in update.steps)
        self._moved = {op for op in steps if isinstance(op, ir.Op) and op.name == "check"}
        needed = {u.load for u in updates if u.hazards or u.may_move or not u.is_straight}
        unused = loads_only_for_updates(kernel.function) - needed
        self.dropped = unused.intersection(update.load for update in updates)
        self._own: set[ir.Statement] = set()
        """The statements around the one that is being copied, at its own depth."""

    def statements(self, statements: Sequence[ir.Statement]) -> None:
        outer, self._own = self._own, set(statements)
        super().statements(statements)
        self._own = outer

    def op(self, op: ir.Op) -> None:
        if op in self._updates:
            self._update(self._updates[op])
        elif op in self.dropped:
            if op.access.site is not None:  # what follows may rely on its check
                self._locate(op, op.access.site)
            self.values[op.result] = self.builder.op("cast", _unset(self.builder), type=op.element)
        elif op not in self._moved:
            super().op(op)

    def _locate(self, op: ir.Op, site: int | None) -> ir.Value:
        args = self.all(op.args[: 2 + 3 * op.access.rank])
        access = op.access._replace(element=None, site=site)
        return self.builder.emit("locate", args, [types.I64], access)[0]

    def _update(self, update: Update) -> None:
        builder, store = self.builder, update.store
        is_plain = self._is_overwritten(update)
        if isinstance(is_plain, ir.Const) and not (update.hazards or update.may_move):
            old = self._atomically(update)
            if update.load in self._own and update.is_straight and builder.reachable:
                self.values.update(self._replay(update, old, checks=False))
            return
        # If this work-item has stored there since the load, Python overwrites that.
        here = self._locate(store, store.access.site)
        if update.may_move:
            has_moved = builder.op("ne", here, self._locate(update.load, None), type=types.BOOL)
            is_plain = builder.op("or", is_plain, has_moved)
        for other in update.hazards:
            is_plain = builder.op("or", is_plain, self._is_equal(here, self._locate(other, None)))
        with builder.block() as done:
            with builder.block() as otherwise:
                builder.jump(otherwise, when=builder.op("not", is_plain))
                self._replay(update, self.value(update.old))
                super().op(store)
                builder.jump(done)
            self._atomically(update)
            builder.jump(done)

    def _is_overwritten(self, update: Update) -> ir.Value:
        """Whether the work-item has written its element through another pointer since the load."""
        return ir.Const(types.BOOL, False)

    def _is_equal(self, first: ir.Value, second: ir.Value) -> ir.Value:
        if first.type.is_float:
            bits = types.unsigned(first.type.bits)
            first, second = (self.builder.op("bitcast", v, type=bits) for v in (first, second))
        return self.builder.op("eq", first, second, type=types.BOOL)

    def _replay(
        self, update: Update, old: ir.Value, *, checks: bool = True, skip: ir.Block | None = None
    ) -> dict[ir.Value, ir.Value]:
        """The values of its steps, if the element holds `old`. A test that fails leaves `skip`."""
        copier, values = Rewriter(), {update.old: old}
        copier.builder, copier.values = self.builder, ChainMap(values, self.values)
        for step in update.steps:
            if not isinstance(step, ir.Jump):
                copier.statements([step] if checks or step not in self._moved else [])
            elif skip and step.when and self.builder.reachable:
                self.builder.jump(skip, [old], copier.value(step.when))
        return values

    def _atomic(self, store: ir.Op, operator: str, *operands: ir.Value) -> ir.Value:
        """A bool is a byte."""
        builder = self.builder
        element = types.U8 if store.element.is_bool else store.element
        access = store.access._replace(element=element, atomic=operator)
        args = [*self.all(store.args[:-1]), *(builder.cast(v, element) for v in operands)]
        return builder.cast(builder.emit("atomic", args, [element], access)[0], store.element)

    def _atomically(self, update: Update) -> ir.Value:
        """Returns what the element held."""
        if update.is_straight and (found := self._as_one_atomic(update)) is not None:
            self._replay(update, old := self._atomic(update.store, *found))
            return old
        builder, store = self.builder, update.store
        (first,) = builder.emit("load", self.all(store.args[:-1]), [store.element], store.access)
        with builder.block() as done, builder.loop([first]) as loop:
            (old,) = loop.params
            values = self._replay(update, old, skip=done)
            new = values.get(store.args[-1]) or self.value(store.args[-1])
            builder.jump(done, [old], self._is_equal(new, old))
            seen = self._atomic(store, "cas", old, new)
            builder.jump(done, [old], self._is_equal(seen, old))
            loop.nexts = [seen] if builder.reachable else None
        done.results = [ir.Value(store.element)]
        return done.results[0]

    def _as_one_atomic(self, update: Update) -> tuple[str, ir.Value] | None:
        """Its operator and its operand."""
        old, new, element = update.old, update.store.args[-1], update.store.element
        derived = {old, *(value for step in update.steps for value in ir.outputs(step))}
        op = new.source if new is not old else None
        if (
            op is not None
            and len(op.args) > 1
            and [arg for arg in op.args[-2:] if arg in derived] == [old]
        ):
            other = op.args[-1] if op.args[-2] is old else op.args[-2]
            if op.name == "select" and op.args[2] is old and (test := op.args[0].source):
                return self._extreme(test, old, other)
            if op.name in ("min", "max") and (op.args[0] is old or element.is_integer):
                return op.name, self.value(other)
            if element.is_float and (op.name == "add" or (op.name == "sub" and op.args[0] is old)):
                term = self.value(other)
                return "add", term if op.name == "add" else self.builder.op("neg", term)
        if element.is_float and self._is_a_total(update):
            return self._as_rounded_sum(update, derived)
        if element.is_float or (operator := _modular(new, old, derived)) is None:
            return None
        neutral = self.builder.const(element, _NEUTRAL[operator])
        return operator, self._replay(update, neutral, checks=False).get(new, neutral)

    def _is_a_total(self, update: Update) -> bool:
        """Whether its terms come from whole groups, in no order that would fix their rounding."""
        is_uniform = across_group(self._kernel.function).is_uniform
        return self._kernel.math != "strict" and all(map(is_uniform, update.store.args[:-1]))

    def _as_rounded_sum(
        self, update: Update, derived: set[ir.Value]
    ) -> tuple[str, ir.Value] | None:
        """A float64 term of a float32 total."""
        match update.steps:
            case [ir.Op(name="cast") as wide, ir.Op(name="add") as total, ir.Op(name="cast")]:
                terms = [arg for arg in total.args if arg not in derived]
                if terms and wide.result.type.is_float and update.store.element is types.F32:
                    return "add", self.builder.cast(self.value(terms[0]), types.F32)
        return None

    def _extreme(self, test: ir.Op, old: ir.Value, other: ir.Value) -> tuple[str, ir.Value] | None:
        """Of `other if test else old`. Which of two equal floats stays shows in a zero's sign."""
        orderings = ("lt", "gt") if old.type.is_float else ("lt", "gt", "le", "ge")
        if test.name not in orderings or {*test.args} != {old, other}:
            return None
        is_least = test.name.startswith("l") == (test.args[0] is other)
        return "min" if is_least else "max", self.value(other)


class _AliasWatcher(UpdateRewriter):
    """Compares the address of each such write with the load's, and keeps the answer in a flag."""

    _FLAG = ir.Access(types.BOOL, 0, None)

    def __init__(
        self, kernel: ir.Kernel, updates: Sequence[Update], between: dict[ir.Op, list[ir.Op]]
    ) -> None:
        super().__init__(kernel, updates)
        self.dropped -= between.keys()
        self._between = between
        self._flags: dict[ir.Op, list[ir.Value]] = {}
        self._addresses: dict[ir.Op, Expression] = {}

    def op(self, op: ir.Op) -> None:
        builder = self.builder
        if op in self._between:
            flag = builder.op("storage", type=types.PRIVATE, info=ir.Storage(1, 1))
            self._flags[op], self._addresses[op] = [flag, ir.Const(types.I64, 0)], self._address(op)
            builder.emit("store", [*self._flags[op], ir.Const(types.BOOL, False)], (), self._FLAG)
        for load in (load for load, writes in self._between.items() if op in writes):
            distance = self._address(op) - self._addresses[load]
            overlaps = (distance > -op.element.size) & (distance < load.element.size)
            is_set = builder.op("or", self._flag(load), overlaps.value)
            builder.emit("store", [*self._flags[load], is_set], (), self._FLAG)
        super().op(op)

    def _address(self, op: ir.Op) -> Expression:
        base = self.builder.cast(self.value(op.args[0]), types.I64)
        return Expression(self.builder, self.builder.op("add", base, self._locate(op, None)))

    def _flag(self, load: ir.Op) -> ir.Value:
        return self.builder.emit("load", self._flags[load], [types.BOOL], self._FLAG)[0]

    def _is_overwritten(self, update: Update) -> ir.Value:
        is_watched = update.load in self._between
        return self._flag(update.load) if is_watched else super()._is_overwritten(update)


def _unset(builder: ir.Builder) -> ir.Value:
    """Stands for a value that nothing will use. A constant would be folded into its steps."""
    return builder.op("global_size", type=types.I64, info=0)


def _modular(new: ir.Value, old: ir.Value, derived: set[ir.Value]) -> str | None:
    """The one operator that leads from an integer to its new value, whatever the widths between."""
    operators = set()
    while new is not old and (op := new.source) is not None:
        is_wide = not new.type.is_float and new.type.bits >= old.type.bits
        if not is_wide or op.name not in ("cast", "sub", *_NEUTRAL):
            return None
        if old.type.is_bool and not (new.type.is_bool and op.name in ("and", "or", "xor")):
            return None
        operators |= {"add" if op.name == "sub" else op.name} - {"cast"}
        new, *others = (arg for arg in op.args if arg in derived)
        if others or (op.name == "sub" and new is not op.args[0]):
            return None
    return None if len(operators) > 1 else operators.pop() if operators else "or"
