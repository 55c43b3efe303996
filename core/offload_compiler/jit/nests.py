"""What the syntax of a nest of loops says about running its rounds at once.

It settles the variables. For arrays it only spots what is hopeless: the proof is `offload.races`'.
"""

import ast
from collections.abc import Container, Iterator, Sequence
from typing import Any, NamedTuple

from offload_compiler.jit import flow
from offload_compiler.jit.flow import Names
from offload_compiler.jit.surroundings import Surroundings
from offload_compiler.jit.syntax import (
    LOOPS,
    PREFIX,
    are_equal,
    find,
    indices_of,
    is_extent,
    jumps_in,
    literal,
    replaced,
    root_of,
    statements,
    walk,
)

_MOST_AXES = 3
_OPERATORS: dict[type, str] = {
    ast.Add: "sum",
    ast.Sub: "sum",
    ast.Mult: "product",
    ast.Div: "product",
    ast.BitOr: "or",
    ast.BitAnd: "and",
    ast.BitXor: "xor",
}
_EXTREMES = {
    "builtins.max": "max",
    "builtins.min": "min",
    "numpy.fmax": "fmax",
    "numpy.fmin": "fmin",
    "numpy.maximum": "maximum",
    "numpy.minimum": "minimum",
}
_GROWING = ("append", "extend", "insert", "add", "update", "pop", "setdefault")
_OF_SIZES = ("builtins.len", "builtins.int", "builtins.abs")


class InOrder(Exception):
    """Says why the rounds cannot run at once."""


class Nest(NamedTuple):
    """Loops that make one launch."""

    loops: Sequence[ast.For]
    body: list[ast.stmt]
    """Of one work-item."""
    reductions: dict[str, str]
    """Each variable's kind."""
    last: Names
    """The variables that the last round leaves for later."""
    is_promised: bool
    """Whether the user vouches for all its rounds, so that they need no proof."""
    may_reorder: bool
    """Whether floats may be summed in any order."""
    numbers: Names = flow.NO_NAMES
    """Each work-item sets these anew, so none may be an array in which rounds leave something."""


def counter_of(loop: ast.For) -> str:
    return loop.target.id  # type: ignore[attr-defined, no-any-return]


def bounds_of(loop: ast.For) -> tuple[ast.expr | None, ast.expr, ast.expr | None]:
    """Its start, its stop and its step."""
    args = loop.iter.args  # type: ignore[attr-defined]
    return (None, args[0], None) if len(args) == 1 else (args[0], args[1], [*args, None][2])


def is_of_sizes(around: Surroundings, node: ast.expr) -> bool:
    """Whether it is arithmetic on variables and extents, which may be evaluated twice."""
    return not any(
        (isinstance(each, ast.Subscript) and not is_extent(each))
        or (isinstance(each, ast.Call) and not _reads_no_element(around, each))
        or isinstance(each, ast.NamedExpr | ast.Await | ast.Yield | ast.YieldFrom)
        for each in walk([node])
    )


def _reads_no_element(around: Surroundings, call: ast.Call) -> bool:
    if (name := around.builtin(call)) not in ("builtins.min", "builtins.max"):
        return name in _OF_SIZES
    is_spelt_out = len(call.args) > 1 or all(getattr(a, "attr", "") == "shape" for a in call.args)
    return is_spelt_out and not call.keywords and not find(ast.Starred, call.args)


def as_counted(around: Surroundings, loop: Any, arrays: Container[str]) -> Any:
    """A loop over those arrays, or over their `enumerate` or `zip`, as one over a range."""
    counter, lengths = f"{PREFIX}round", list[str]()

    def item(node: ast.expr) -> str | None:
        if isinstance(node, ast.Name) and node.id in arrays:
            lengths.append(f"len({node.id})")
            return f"{node.id}[{counter}]"
        if (
            not isinstance(node, ast.Call)
            or node.keywords
            or None in (items := [*map(item, node.args)])
        ):
            return None
        if around.callee(node) is enumerate and len(items) == 1:
            return f"({counter}, {items[0]})"
        return f"({', '.join(map(str, items))},)" if around.callee(node) is zip and items else None

    are_builtins = all(around.resolve(ast.Name(f.__name__)) is f for f in (range, len, min))
    if not (isinstance(loop, ast.For) and are_builtins and (text := item(loop.iter))):
        return loop
    count = lengths[0] if len(lengths) == 1 else f"min({', '.join(lengths)})"
    (counted,) = statements(
        f"for {counter} in range({count}):\n T = {text}\n BODY", loop, T=loop.target, BODY=loop.body
    )
    return replaced(counted, orelse=loop.orelse)


def nests_of(
    around: Surroundings, loop: ast.stmt, in_place: Container[str], live: Names
) -> Iterator[Nest]:
    """The outer loop alone, and then with more and more of the inner ones.

    `in_place` are arrays, which `+=` does not rebind. `live` is needed afterwards.
    """
    if not (isinstance(loop, ast.For) and around.is_counted(loop)):
        raise InOrder("it is no loop over a range")
    loops, ahead = [loop], list[ast.stmt]()
    yield _nest(around, loops, ahead, in_place, live)
    changed = flow.assigns(loop)
    while len(loops) < _MOST_AXES:
        *before, inner = loops[-1].body
        if not (isinstance(inner, ast.For) and around.is_counted(inner)):
            return
        bounds = [bound for bound in bounds_of(inner) if bound]
        if flow.reads(*bounds) & changed or not all(is_of_sizes(around, b) for b in bounds):
            return
        # What stands ahead of the inner loop is repeated by each of its work-items.
        is_repeatable = all(
            isinstance(each, ast.Assign) and not find(ast.Subscript | ast.Attribute, each.targets)
            for each in before
        )
        if not is_repeatable or (flow.assigns(*before) | set(map(counter_of, loops))) & (
            flow.assigns(inner)
        ):
            return
        if flow.assigns(*before) & (live | flow.exposed(loops[-1].body)):
            return
        loops, ahead = [*loops, inner], [*ahead, *before]
        try:
            yield _nest(around, loops, ahead, in_place, live)
        except InOrder:
            return


def _nest(
    around: Surroundings,
    loops: Sequence[ast.For],
    ahead: list[ast.stmt],
    in_place: Container[str],
    live: Names,
) -> Nest:
    body, counters = [*ahead, *loops[-1].body], frozenset(map(counter_of, loops))
    promises = [around.is_prange(loop) for loop in loops]
    if loops[-1].orelse or any(isinstance(jump, ast.Break) for jump in jumps_in(body)):
        raise InOrder("a round may end the loop")
    if find(ast.Return, body) or (find(ast.Raise | ast.Assert, body) and not all(promises)):
        raise InOrder("a round may return or raise")
    assigned = frozenset(name for name in flow.assigns(*body) if name not in in_place)
    carried = assigned & flow.exposed(body) - counters
    reductions = {name: _reduction(around, body, name, any(promises)) for name in sorted(carried)}
    last = assigned & live - carried
    if unsure := last & flow.exposed(body, last) - counters:
        raise InOrder(f"{min(unsure)!r} is used after the loop, and not every round sets it")
    for loop, is_promised in zip(loops, promises, strict=True):
        if not is_promised:
            _check_arrays(around, loop, in_place, has_result=bool(reductions))
    numbers = flow.assigns(*(node for node in ahead if not _takes_view(node, in_place, counters)))
    return Nest(loops, body, reductions, last, all(promises) and not ahead, any(promises), numbers)


def _takes_view(node: ast.stmt, arrays: Container[str], counters: Names) -> bool:
    """Whether it is like `row = a[i - 1, 1:]`."""
    match node:
        case ast.Assign(value=ast.Subscript(value=ast.Name(id=name)) as part) if name in arrays:
            picks = [index for index in indices_of(part) if not isinstance(index, ast.Slice)]
            return flow.reads(*picks) <= counters and not find(ast.List | ast.Tuple, picks)
    return False


def _reduction(around: Surroundings, body: list[ast.stmt], name: str, may_reorder: bool) -> str:
    kinds, mentions = set(), 0
    for node in find(ast.stmt, body):
        if (found := _update(around, node, name, may_reorder)) is not None:
            kinds.add(found[0])
            mentions += found[1]
    if len(kinds) != 1 or mentions != _mentions(body, name):
        raise InOrder(f"each round takes {name!r} from the one before")
    return kinds.pop()


def _mentions(nodes: Sequence[ast.AST], name: str) -> int:
    return sum(isinstance(node, ast.Name) and node.id == name for node in walk(nodes))


def _update(
    around: Surroundings, node: ast.stmt, name: str, may_reorder: bool
) -> tuple[str, int] | None:
    """The kind of reduction that a statement is a step of, and how often that names it."""
    match node:
        case ast.AugAssign(target=ast.Name(id=target)) if target == name:
            return (kind, 1) if (kind := _OPERATORS.get(type(node.op))) else None
        case ast.Assign(targets=[ast.Name(id=target)]) if target == name:
            return (kind, 2) if (kind := _fold(around, node.value, name, may_reorder)) else None
        case ast.If(
            test=ast.Compare(left=left, ops=[relation], comparators=[right]),
            body=[ast.Assign(targets=[ast.Name(id=target)], value=value)],
            orelse=[],
        ) if target == name and isinstance(relation, ast.Lt | ast.LtE | ast.Gt | ast.GtE):
            is_greater = isinstance(relation, ast.Gt | ast.GtE)
            for own, other, is_max in ((right, left, is_greater), (left, right, not is_greater)):
                if getattr(own, "id", None) == name and are_equal(other, value):
                    return "max" if is_max else "min", 2
    return None


def _fold(around: Surroundings, node: ast.expr, name: str, may_reorder: bool) -> str | None:
    """For `name + a - b`, `max(name, a)` and their like."""
    if isinstance(node, ast.BinOp) and (kind := _OPERATORS.get(type(node.op))):
        sides = [node.left] if isinstance(node.op, ast.Sub | ast.Div) else [node.left, node.right]
    elif isinstance(node, ast.Call) and (kind := _EXTREMES.get(around.builtin(node))):
        # Python's `max` keeps a nan that comes first, so only `max(name, a)` has no order.
        has_order = around.builtin(node).startswith("builtins") and not may_reorder
        sides = [] if node.keywords or len(node.args) < 2 else node.args[: 1 if has_order else None]
    else:
        return None
    is_own = any(
        getattr(side, "id", None) == name or _fold(around, side, name, may_reorder) == kind
        for side in sides
    )
    return kind if is_own else None


def _check_arrays(
    around: Surroundings, loop: ast.For, in_place: Container[str], *, has_result: bool
) -> None:
    counter, own = counter_of(loop), flow.assigns(*loop.body)
    accesses: list[ast.Subscript] = find(ast.Subscript, loop.body)
    stores = [node for node in accesses if isinstance(node.ctx, ast.Store)]
    calls = find(ast.Call, loop.body)
    if any(around.builtin(call) == "builtins.print" for call in calls):
        raise InOrder("it prints")
    for call in calls:
        if getattr(call.func, "attr", "") in _GROWING and root_of(call.func) in around.locals - own:
            raise InOrder(f"every round calls {ast.unparse(call.func)}()")
    if whole := [name for name in own if name in in_place]:
        raise InOrder(f"every round updates all of {min(whole)!r}")
    if not (stores or has_result or any(not around.builtin(call) for call in calls)):
        raise InOrder("it stores nothing")
    varying, loaded = _following(loop.body, counter), _loaded(loop.body, in_place)
    for store in stores:
        if (array := root_of(store)) in own:
            continue
        if not flow.reads(store) & varying:
            raise InOrder(f"every round writes {ast.unparse(store)}")
        picks = [i for i in indices_of(store) if flow.reads(i) & varying]
        if picks and all(
            getattr(index, "id", None) in loaded
            or any(not is_extent(each) for each in find(ast.Subscript, [index]))
            for index in picks
        ):
            raise InOrder(f"the arrays' contents decide which rounds write {ast.unparse(store)}")
        for other in accesses if bounds_of(loop)[2] is None or _is_unit(loop) else ():
            if root_of(other) == array and _are_neighbours(store, other, counter, own):
                raise InOrder(f"{ast.unparse(other)} is {ast.unparse(store)} of another round")


def _is_unit(loop: ast.For) -> bool:
    return literal(bounds_of(loop)[2]) in (1, -1)


def _following(body: Sequence[ast.stmt], counter: str) -> Names:
    """The variables that may follow from it."""
    found = frozenset([counter])
    for node in find((ast.Assign, ast.AugAssign, ast.AnnAssign, ast.NamedExpr, *LOOPS), body) * 2:
        parts = [node.target, node.iter] if isinstance(node, ast.For) else [node]
        if not isinstance(node, ast.While) and flow.reads(*parts) & found:
            found |= flow.assigns(*parts)
    return found


def _loaded(body: Sequence[ast.stmt], arrays: Container[str]) -> Names:
    """The variables that are given an array's element as it is."""
    assignments: list[ast.Assign] = find(ast.Assign, body)
    return flow.assigns(
        *(
            node
            for node in assignments
            if isinstance(node.value, ast.Subscript)
            and getattr(node.value.value, "id", "") in arrays
        )
    )


def _are_neighbours(store: ast.Subscript, other: ast.Subscript, counter: str, own: Names) -> bool:
    """Whether they are `a[i]` and `a[i - 1]`, and no other axis seems to keep them apart."""
    first, second, is_near = indices_of(store), indices_of(other), False
    if len(first) != len(second) or not are_equal(store.value, other.value):
        return False
    for pair in zip(first, second, strict=True):
        shifts = [_shift(index, counter) for index in pair]
        if None not in shifts:
            is_near |= shifts[0] != shifts[1]
        elif not (are_equal(*pair) or all(flow.reads(index) & own for index in pair)):
            return False
    return is_near


def _shift(index: ast.expr, counter: str) -> int | None:
    match index:
        case ast.Name(id=name) if name == counter:
            return 0
        case ast.BinOp(left=ast.Name(id=name), op=ast.Add() | ast.Sub()) if name == counter:
            if type(step := literal(index.right)) is int and abs(step) <= 4:
                return step if isinstance(index.op, ast.Add) else -step
    return None


def may_be_parallel(around: Surroundings, loop: ast.stmt) -> bool:
    try:
        nest = next(nests_of(around, loop, (), flow.NO_NAMES))
    except InOrder:
        return False
    return nest.may_reorder or {"sum", "product"}.isdisjoint(nest.reductions.values())
