"""The stores that update their element: `a[k] += v`, `a[k] = max(a[k], v)` and their like.

A store is one if its value is computed from what the element held, by operations whose order does
not matter; if it adds to the element; or if it stores what has just been compared with it. So is
any `a[k] = f(a[k])` whose index is looked up, since no launch could be refused for its race.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from offload.races.footprint import EXTREME
from offload_compiler import ir
from offload_compiler.analysis.cache import per_function
from offload_compiler.analysis.numbering import Numbering, is_synchronising
from offload_compiler.analysis.pointers import may_be_shared
from offload_compiler.analysis.reachability import reachable
from offload_compiler.analysis.recurrences import Recurrence, unconverted
from offload_compiler.analysis.uses import pure_operands, users_of

_COMPUTING = ir.PURE | {"check", "call"}
_REPEATABLE = _COMPUTING | {"load", "notify", "locate"}


class Update(NamedTuple):
    store: ir.Op
    load: ir.Op
    """It gave `old`, or else the `old` of an earlier update, whose new value this `old` is."""
    old: ir.Value
    steps: Sequence[ir.Statement]
    """What must be done again for another `old`, in order: pure operations, checks, blocks with no
    effect, and the jumps that would skip the store."""
    family: str | None
    """Of its operator. None where the order of the updates changes the result."""
    hazards: Sequence[ir.Op]
    """The stores since the load that may have been to the same element."""
    may_move: bool
    """Whether its index was read again after a store, which may have changed it."""

    @property
    def is_straight(self) -> bool:
        return all(isinstance(step, ir.Op) for step in self.steps)


class _Held(NamedTuple):
    load: ir.Op
    value: ir.Value
    since: int
    """How long the path was when the element was last read or written."""
    hazards: tuple[ir.Op, ...] = ()


class _Passed(NamedTuple):
    statement: ir.Statement
    writes: int
    """How many came before its end."""
    among: Sequence[ir.Statement]


_State = dict[Hashable, _Held]


@per_function
def updates_in(function: ir.Function) -> list[Update]:
    bases: dict[str, set[ir.Value]] = {"load": set(), "store": set()}
    for op in ir.operations([function.body]):
        if op.name in bases and may_be_shared(function, op.args[0]):
            bases[op.name].add(op.args[0])
    if not (both := bases["load"] & bases["store"]):
        return []
    finder = _Finder(function, both)
    finder.visit([function.body], {})
    return _without_exchanges(finder.updates)


def _without_exchanges(updates: Sequence[Update]) -> list[Update]:
    """Putting two elements in order looks like two extremes, but no atomic would make it whole."""
    inputs = {
        update.old: {update.store.args[-1]}.union(*map(_inputs, update.steps))
        for update in updates
        if update.family == EXTREME
    }
    return [
        update
        for update in updates
        if not any(
            update.old in inputs.get(v, ()) for v in inputs.get(update.old, set()) - {update.old}
        )
    ]


class Escapes(NamedTuple):
    """Where the value of an update's load serves something else."""

    values: set[ir.Value]
    """It, and what has been computed from it."""
    readers: set[ir.Statement]


@per_function
def escapes_from_updates(function: ir.Function) -> dict[ir.Op, Escapes]:
    """For each load that starts updates which may come in any order."""
    owned: dict[ir.Op, set[ir.Statement]] = {}
    for update in updates_in(function):
        owned.setdefault(update.load, set()).update((update.store, *ir.walk(update.steps)))
    ordered = {update.load for update in updates_in(function) if update.family is None}
    return {op: _escapes(op, own, function) for op, own in owned.items() if op not in ordered}


@per_function
def loads_only_for_updates(function: ir.Function) -> set[ir.Op]:
    """Those whose value reaches nothing but the updates that start from them, in any order."""
    return {load for load, found in escapes_from_updates(function).items() if not found.readers}


def _escapes(load: ir.Op, statements: set[ir.Statement], function: ir.Function) -> Escapes:
    def is_pure(user: ir.Statement) -> bool:
        return isinstance(user, ir.Op) and user.name in ir.PURE

    def computed_from(value: ir.Value) -> list[ir.Value]:
        return [made for user in users[value] if is_pure(user) for made in ir.outputs(user)]

    users, blocks = users_of(function), (step for step in statements if isinstance(step, ir.Block))
    values = reachable([load.result, *(v for b in blocks for v in b.results)], computed_from)
    readers = {user for value in values for user in users[value] if not is_pure(user)}
    return Escapes(set(values), readers - statements)


class _Finder:
    def __init__(self, function: ir.Function, bases: set[ir.Value]) -> None:
        self.updates: list[Update] = []
        self._function, self._bases = function, bases
        self._arrivals: dict[ir.Block, list[_State]] = {}
        self._number = Numbering(arrays_are_apart=True)
        self._sure_number = Numbering(arrays_are_apart=False)
        self._writes = 0
        self._path: list[_Passed] = []
        """The statements that every work-item has finished on its way here."""
        self._starts: dict[ir.Op, int] = {}
        """Where the loads are in it."""

    def visit(self, statements: Sequence[ir.Statement], state: _State) -> None:
        length = len(self._path)
        for statement in statements:
            if isinstance(statement, ir.Op):
                self._visit_op(statement, state)
            elif isinstance(statement, ir.Jump):
                self._arrivals[statement.target].append(dict(state))
            elif isinstance(statement, ir.Block):
                self._arrivals[statement] = []
                self.visit(statement.body, dict(state))
                self._merge(state, self._arrivals[statement])
            else:
                for op in ir.operations(statement.body):
                    self._number.note_write(op)
                    self._sure_number.note_write(op)
                    self._forget_what_changes(op, state)
                self.visit(statement.body, dict(state))
            self._path.append(_Passed(statement, self._writes, statements))
        del self._path[length:]

    def _merge(self, state: _State, arrivals: Sequence[_State]) -> None:
        for place, held in list(state.items()):
            if any(arrival.get(place) != held for arrival in arrivals):
                del state[place]

    def _forget_what_changes(self, op: ir.Op, state: _State) -> None:
        if is_synchronising(op):
            state.clear()
        elif op.name in ("store", "atomic"):
            for place in [p for p, held in state.items() if held.load.args[0] is op.args[0]]:
                del state[place]

    def _visit_op(self, op: ir.Op, state: _State) -> None:
        self._number.visit(op)
        self._sure_number.visit(op)
        if op.name not in ("load", "store") or op.args[0] not in self._bases:
            self._forget_what_changes(op, state)
        elif op.name == "load":
            self._starts[op] = len(self._path)
            state[self._number.place(op)] = _Held(op, op.result, len(self._path))
        else:
            self._visit_store(op, state)
        self._writes += op.name in ir.WRITES

    def _visit_store(self, op: ir.Op, state: _State) -> None:
        held = state.pop(place := self._number.place(op), None)
        for other, each in state.items():
            if each.load.args[0] is op.args[0] and not self._are_apart(op, each.load):
                state[other] = each._replace(hazards=(*each.hazards, op))
        if held and (update := self._update(op, held)):
            self.updates.append(update)
            if not any(isinstance(step, ir.Jump) for step in update.steps):
                state[place] = _Held(held.load, op.args[-1], len(self._path))

    def _are_apart(self, first: ir.Op, second: ir.Op) -> bool:
        """Two fields of records, two parts of complex numbers, or two columns."""
        one, other = ir.Address.of(first), ir.Address.of(second)
        (start, distance), (same, further) = (self._split(at.offset) for at in (one, other))
        if [*map(self._number, one.strides)] != [*map(self._number, other.strides)]:
            return False
        if distance != further:
            are_alike = [*map(self._number, one.indices)] == [*map(self._number, other.indices)]
            size = max(first.element.size, second.element.size)
            return start == same and are_alike and abs(distance - further) >= size
        return start == same and any(
            isinstance(a, ir.Const) and isinstance(b, ir.Const) and 0 <= a.value != b.value >= 0
            for a, b in zip(one.indices, other.indices, strict=True)
        )

    def _split(self, offset: ir.Value) -> tuple[Hashable, int]:
        if isinstance(offset, ir.Const):
            return None, offset.value
        match offset.source:
            case ir.Op(name="add", args=[rest, ir.Const() as term]):
                start, distance = self._split(rest)
                return start, distance + term.value
        return self._number(offset), 0

    def _update(self, store: ir.Op, held: _Held) -> Update | None:
        old, new = held.value, store.args[-1]
        dependent = self._dependent(held)
        tests = [each for each in dependent if isinstance(each.statement, ir.Jump)]
        recurrence = Recurrence(old, _needed(dependent, new, tests))
        family = recurrence.family(new)
        if family is None and not (
            recurrence.is_added_to(new) or self._is_scattered(store, held, dependent)
        ):
            wanted = self._number(unconverted(new))
            if not (tests and wanted in map(self._number, recurrence.rivals())):
                return None
            family = EXTREME
        else:  # what else happens under a test cannot be taken back, so neither is this
            tests = [test for test in tests if _writes_after(test) == [store]]
            tests += [each for each in dependent if _is_check(each.statement)]
        may_move = self._sure_number.place(store) != self._sure_number.place(held.load)
        steps = _needed(dependent, new, tests)
        return Update(store, held.load, old, steps, family, held.hazards, may_move)

    def _is_scattered(self, store: ir.Op, held: _Held, dependent: Sequence[_Passed]) -> bool:
        """Whether a looked-up element becomes a function of itself, and serves nothing else."""
        steps = [each.statement for each in dependent if not isinstance(each.statement, ir.Jump)]
        return (
            any(store.args[-1] in ir.outputs(step) for step in steps)
            and any(map(self._is_looked_up, ir.Address.of(store).indices))
            and not _escapes(held.load, {store, *ir.walk(steps)}, self._function).readers
        )

    def _is_looked_up(self, index: ir.Value) -> bool:
        """Not if a loop steps through it, as through a work-item's own stretch."""
        sources = set[str]()
        for value in reachable([index], pure_operands):
            if value.source is not None and value.source.name in ir.PURE:
                continue
            if value.source is not None or any(value in b.results for b in self._arrivals):
                sources.add("data")
            elif not isinstance(value, ir.Const) and value not in self._function.params:
                sources.add("loop")
        return sources == {"data"}

    def _dependent(self, held: _Held) -> list[_Passed]:
        """What has been done with the element's value, and can be done again here."""
        values, found, start = {held.value}, [], self._starts[held.load]
        for position, passed in enumerate(self._path[start:], start):
            match statement := passed.statement:
                case ir.Op():
                    is_repeatable = statement.name in _COMPUTING
                case ir.Block():
                    is_repeatable = passed.writes == self._writes and only_reads(statement)
                case _:
                    is_repeatable = isinstance(statement, ir.Jump)
            is_new = position >= held.since or bool(ir.outputs(statement))
            if is_repeatable and is_new and not values.isdisjoint(_inputs(statement)):
                found.append(passed)
                values.update(ir.outputs(statement))
        return found


def _needed(
    dependent: Sequence[_Passed], new: ir.Value, tests: Sequence[_Passed]
) -> list[ir.Statement]:
    """These tests, and what they and the new value are computed by."""
    values, steps, wanted = {new}, [], {test.statement for test in tests}
    for statement, _, _ in reversed(dependent):
        if statement in wanted or not values.isdisjoint(ir.outputs(statement)):
            steps.append(statement)
            values.update(_inputs(statement))
    return steps[::-1]


def _inputs(statement: ir.Statement) -> list[ir.Value]:
    if isinstance(statement, ir.Jump):
        return [statement.when] if statement.when else []
    return [value for each in ir.walk([statement]) for value in ir.inputs(each)]


def _is_check(statement: ir.Statement) -> bool:
    return isinstance(statement, ir.Op) and statement.name == "check"


def only_reads(block: ir.Block) -> bool:
    """And has no jump that skips what follows it."""
    inside = set(ir.walk([block]))
    return all(
        each.name in _REPEATABLE if isinstance(each, ir.Op) else each.target in inside
        for each in inside
        if isinstance(each, ir.Op | ir.Jump)
    )


def _writes_after(test: _Passed) -> list[ir.Op]:
    rest = test.among[test.among.index(test.statement) :]
    return [op for op in ir.operations(rest) if op.name in ir.WRITES]
