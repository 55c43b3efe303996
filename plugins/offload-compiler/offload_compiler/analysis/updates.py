"""The stores that update their element: `a[k] += v`, `a[k] = max(a[k], v)` and their like.

A store is one if its value is computed from what the element held, by operations whose order does
not matter; or if it stores what a comparison has just found to be below, or above, the element.
"""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.analysis.cache import per_function
from offload_compiler.analysis.uses import users_of
from offload_compiler.ir.types import GLOBAL, SHARED

_FAMILIES = {"add": "sum", "sub": "sum", "min": "sum", "max": "sum", "fma": "sum"}
_FAMILIES |= {"mul": "product", "div": "product", "and": "bits", "or": "bits", "xor": "bits"}
_FAMILIES |= {"shl": "bits", "shr": "bits", "floordiv": "quotient"}
_OLD_IS_FIRST = ("sub", "div", "shl", "shr", "floordiv")
_ORDERINGS = ("lt", "le", "gt", "ge")


class Update(NamedTuple):
    store: ir.Op
    load: ir.Op
    """It gave `old`, or else the `old` of an earlier update, whose new value this `old` is."""
    old: ir.Value
    steps: Sequence[ir.Op]
    """The pure operations and the checks that depend on `old`, in their order."""
    condition: ir.Op | None
    """For `if v < a[k]: a[k] = v`, the comparison."""
    hazards: Sequence[ir.Op]
    """The stores since the load that may have been to the same element."""


class _Held(NamedTuple):
    load: ir.Op
    value: ir.Value
    hazards: tuple[ir.Op, ...] = ()


_State = dict[Hashable, _Held]


@per_function
def updates_in(function: ir.Function) -> list[Update]:
    bases: dict[str, set[ir.Value]] = {"load": set(), "store": set()}
    for op in ir.operations([function.body]):
        if op.name in bases and op.args[0].type in (GLOBAL, SHARED):
            bases[op.name].add(op.args[0])
    if not (both := bases["load"] & bases["store"]):
        return []
    finder = _Finder(function, both)
    finder.visit([function.body], {})
    return finder.updates


@per_function
def loads_only_for_updates(function: ir.Function) -> set[ir.Op]:
    """Those whose value reaches nothing but the updates that start from them."""
    owned: dict[ir.Op, set[ir.Statement]] = {}
    for update in updates_in(function):
        owned.setdefault(update.load, set()).update((update.store, *update.steps))
    users = users_of(function)

    def stays_within(load: ir.Op) -> bool:
        pending, seen = [load.result], set()
        while pending:
            for user in users[pending.pop()] - seen:
                seen.add(user)
                if isinstance(user, ir.Op) and user.name in ir.PURE:
                    pending.append(user.result)
                elif user not in owned[load]:
                    return False
        return True

    return set(filter(stays_within, owned))


class _Finder:
    def __init__(self, function: ir.Function, bases: set[ir.Value]) -> None:
        self.updates: list[Update] = []
        self._function, self._bases = function, bases
        self._arrivals: dict[ir.Block, list[_State]] = {}
        self._numbers: dict[ir.Value, Hashable] = {}
        self._known: dict[Hashable, ir.Value] = {}
        self._writes = 0
        self._order: dict[ir.Statement, int] = {}
        self._visible: set[ir.Statement] = set()
        self._tests: list[ir.Value] = []
        """The conditions of the jumps that were not taken on the way here."""

    def visit(self, statements: Sequence[ir.Statement], state: _State) -> None:
        tests = len(self._tests)
        for statement in statements:
            self._order[statement] = len(self._order)
            self._visible.add(statement)
            if isinstance(statement, ir.Op):
                self._visit_op(statement, state)
            elif isinstance(statement, ir.Jump):
                self._arrivals[statement.target].append(dict(state))
                self._tests += [statement.when] if statement.when else []
            elif isinstance(statement, ir.Block):
                self._arrivals[statement] = []
                self.visit(statement.body, dict(state))
                self._merge(state, self._arrivals[statement])
            else:
                for op in ir.operations(statement.body):
                    self._forget_what_changes(op, state)
                self.visit(statement.body, dict(state))
        del self._tests[tests:]
        self._visible.difference_update(statements)

    def _merge(self, state: _State, arrivals: Sequence[_State]) -> None:
        for place, held in list(state.items()):
            if any(arrival.get(place) != held for arrival in arrivals):
                del state[place]

    def _forget_what_changes(self, op: ir.Op, state: _State) -> None:
        if op.name in ir.CLOBBERS and op.name != "call":
            self._writes += 1
            is_access = op.name in ir.ACCESSES
            for place, held in list(state.items()):
                if not is_access or held.load.args[0] is op.args[0]:
                    del state[place]

    def _number(self, value: ir.Value) -> Hashable:
        """The same for values that are computed alike, even if no pass has merged them."""
        return value.value if isinstance(value, ir.Const) else self._numbers.get(value, value)

    def _place(self, op: ir.Op) -> Hashable:
        return op.access.element, *map(self._number, op.args[: 2 + 3 * op.access.rank])

    def _visit_op(self, op: ir.Op, state: _State) -> None:
        if op.name in ("load", "locate") or (op.name in ir.PURE and op.result.type.is_integer):
            when = self._writes if op.name == "load" else op.name == "locate" or op.info
            key = (op.name, op.result.type, when, *map(self._number, op.args))
            self._numbers[op.result] = self._known.setdefault(key, op.result)
        if op.name not in ("load", "store") or op.args[0] not in self._bases:
            self._forget_what_changes(op, state)
            return
        place = self._place(op)
        if op.name == "load":
            state[place] = _Held(op, op.result)
            return
        self._writes += 1
        held = state.pop(place, None)
        for other, each in state.items():
            if each.load.args[0] is op.args[0] and not self._are_apart(op, each.load):
                state[other] = each._replace(hazards=(*each.hazards, op))
        if held and (update := self._update(op, held)):
            self.updates.append(update)
            if update.condition is None:
                state[place] = _Held(held.load, op.args[-1])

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
        old, new, users = held.value, store.args[-1], users_of(self._function)
        derived, checks, pending = set[ir.Op](), set[ir.Op](), [old]
        while pending:
            for user in users[pending.pop()]:
                if isinstance(user, ir.Op) and user in self._visible and user not in derived:
                    if user.name in ir.PURE:
                        derived.add(user)
                        pending.append(user.result)
                    elif user.name == "check":
                        checks.add(user)
        values = {old, *(op.result for op in derived)}
        condition = None
        if new in values:
            if (families := _families(new, old, values, {})) is None or len(families) > 1:
                return None
        elif (condition := self._comparison(old, new)) is None:
            return None
        if old is held.load.result:
            since = self._order[held.load]
        else:
            since = max(self._order[u.store] for u in self.updates if u.store.args[-1] is old)
        steps = {op for op in checks if self._order[op] > since and not condition}
        needed = [new, *(arg for op in steps for arg in op.args)]
        needed += [condition.result] if condition else []
        while needed:
            if (source := needed.pop().source) in derived and source not in steps:
                steps.add(source)
                needed += source.args
        ordered = sorted(steps, key=self._order.__getitem__)
        return Update(store, held.load, old, ordered, condition, held.hazards)

    def _comparison(self, old: ir.Value, new: ir.Value) -> ir.Op | None:
        """One of the two that holds here."""
        wanted = {self._number(_uncast(old)), self._number(_uncast(new))}
        for test in reversed(self._tests):
            for op in _holding(test, holds=False):
                if op.name in _ORDERINGS and {self._number(_uncast(a)) for a in op.args} == wanted:
                    return op if old in map(_uncast, op.args) else None
        return None


def _uncast(value: ir.Value) -> ir.Value:
    while value.source is not None and value.source.name == "cast":
        value = value.source.args[0]
    return value


def _holding(condition: ir.Value, *, holds: bool) -> Iterator[ir.Op]:
    if (op := condition.source) is None:
        return
    if op.name == "not":
        yield from _holding(op.args[0], holds=not holds)
    elif op.name == ("and" if holds else "or"):
        for arg in op.args:
            yield from _holding(arg, holds=holds)
    elif holds:
        yield op


def _families(
    value: ir.Value, old: ir.Value, derived: set[ir.Value], seen: dict[ir.Value, set[str] | None]
) -> set[str] | None:
    """The kinds of operation between `old` and the value. None if their order matters."""
    if value is old or (op := value.source) is None:
        return set()
    if value in seen:
        return seen[value]
    places = [place for place, arg in enumerate(op.args) if arg in derived]
    own = {_FAMILIES[op.name]} if op.name in _FAMILIES else set()
    if op.name == "select":
        is_sound = places == [1, 2] or (0 in places and len(places) > 1)
        places = [place for place in places if place]
    elif op.name == "fma":
        is_sound = places == [2]
    else:
        is_first = places == [0] or (places == [1] and op.name not in _OLD_IS_FIRST)
        is_sound = is_first and (bool(own) or op.name in ("cast", "truncate", "assume"))
    found = [_families(op.args[place], old, derived, seen) for place in places if is_sound]
    seen[value] = own.union(*found) if is_sound and None not in found else None  # type: ignore[arg-type]
    return seen[value]
