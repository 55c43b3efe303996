"""Updates whose old value waits in a frame while a procedure runs, as in `a[k] += f(n - 1)`.

No atomic can stand for one, since the call itself may write to the element meanwhile.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence

from offload_compiler import ir
from offload_compiler.analysis.pointers import origins_of
from offload_compiler.analysis.reachability import reachable
from offload_compiler.analysis.uses import pure_operands
from offload_compiler.ir.types import SHARED

Sources = Mapping[ir.Value, Sequence[ir.Value]]


def sources_in(function: ir.Function) -> Sources:
    """What each variable may be given, by a jump, a loop or a call, or through a container."""
    found: defaultdict[ir.Value, list[ir.Value]] = defaultdict(list)
    params: dict[int, Sequence[ir.Value]] = {}
    for statement in ir.walk([function.body]):
        pairs: Iterable[tuple[ir.Value, ir.Value]] = ()
        if not isinstance(statement, ir.Op):
            pairs = ir.transfers(statement)
        elif statement.name in ("procedure", "recurse"):
            if statement.name == "procedure":
                params[statement.procedure.number] = statement.results
            pairs = zip(statement.args, params[statement.procedure.number], strict=True)
        elif statement.name == "load" and statement.element.is_pointer:
            found[statement.result] += origins_of(function)(statement.result)
        for source, variable in pairs:
            found[variable].append(source)
    return found


def split_update(
    operations: Sequence[ir.Op],
    kept: Container[ir.Value],
    arguments: Container[ir.Value],
    sources: Sources,
) -> ir.Op | None:
    """The store of one that work-items may share, if there is any."""
    for store in operations:
        if store.name != "store" or not any(
            value.type is SHARED or (value.type.is_pointer and value in arguments)
            for value in _history(store.args[0], sources)
        ):
            continue
        for value in reachable([store.args[-1]], pure_operands)[1:]:
            load = value.source
            is_old = (
                load is not None and load.name == "load" and _are_same(load.args, store.args[:-1])
            )
            if is_old and _is_kept(value, store, kept) and not _is_in_its_own_row(store, sources):
                return store
    return None


def _history(value: ir.Value, sources: Sources) -> list[ir.Value]:
    """It, and all that it may have been made of."""
    return reachable([value], lambda each: [*pure_operands(each), *sources.get(each, ())])


def _is_kept(old: ir.Value, store: ir.Op, kept: Container[ir.Value]) -> bool:
    """It, or what has been made of it so far."""
    steps = reachable([store.args[-1]], pure_operands)
    return any(step in kept and old in reachable([step], pure_operands) for step in steps)


def _are_same(first: Sequence[ir.Value], second: Sequence[ir.Value]) -> bool:
    def is_same(a: ir.Value, b: ir.Value) -> bool:
        if isinstance(a, ir.Const) and isinstance(b, ir.Const):
            return bool(a.value == b.value)
        if a is b or a.source is None or b.source is None:
            return a is b
        return a.source.name == b.source.name and _are_same(a.source.args, b.source.args)

    return len(first) == len(second) and all(map(is_same, first, second))


def _is_in_its_own_row(access: ir.Op, sources: Sources) -> bool:
    known: dict[ir.Value, bool] = {}

    def is_own_place(op: ir.Op) -> bool:
        at = ir.Address.of(op)
        ids = (index.source.name in ir.POSITIONS for index in at.indices if index.source)
        return any(ids) or is_own(at.offset)

    def is_own(offset: ir.Value) -> bool:
        if offset not in known:
            known[offset] = True  # passing it on to itself changes nothing
            if (op := offset.source) is not None and op.name == "locate":
                known[offset] = is_own_place(op)
            elif given := op.args[1:] if op and op.name == "select" else sources.get(offset):
                known[offset] = all(map(is_own, given))
            else:
                known[offset] = any(map(is_own, pure_operands(offset)))
        return known[offset]

    return is_own_place(access)
