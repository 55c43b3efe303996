"""Updates whose old value waits in a frame while a procedure runs, as in `a[k] += f(n - 1)`.

No atomic can stand for one, since the call itself may write to the element meanwhile.
"""

from collections.abc import Container, Sequence

from offload_compiler import ir
from offload_compiler.analysis.reachability import reachable
from offload_compiler.ir.types import SHARED


def split_update(
    operations: Sequence[ir.Op], kept: Container[ir.Value], arguments: Container[ir.Value]
) -> ir.Op | None:
    """The store of one that work-items may share, if there is any."""
    for store in operations:
        if store.name != "store" or not (
            store.args[0] in arguments or store.args[0].type is SHARED
        ):
            continue
        for value in reachable([store.args[-1]], _operands)[1:]:
            load = value.source
            is_old = (
                load is not None and load.name == "load" and _are_same(load.args, store.args[:-1])
            )
            if is_old and _is_kept(value, store, kept) and not _is_in_its_own_row(store):
                return store
    return None


def _operands(value: ir.Value) -> Sequence[ir.Value]:
    return value.source.args if value.source and value.source.name in ir.PURE else ()


def _is_kept(old: ir.Value, store: ir.Op, kept: Container[ir.Value]) -> bool:
    """It, or what has been made of it so far."""
    steps = reachable([store.args[-1]], _operands)
    return any(step in kept and old in reachable([step], _operands) for step in steps)


def _are_same(first: Sequence[ir.Value], second: Sequence[ir.Value]) -> bool:
    def is_same(a: ir.Value, b: ir.Value) -> bool:
        if isinstance(a, ir.Const) and isinstance(b, ir.Const):
            return bool(a.value == b.value)
        if a is b or a.source is None or b.source is None:
            return a is b
        return a.source.name == b.source.name and _are_same(a.source.args, b.source.args)

    return len(first) == len(second) and all(map(is_same, first, second))


def _is_in_its_own_row(access: ir.Op) -> bool:
    at = ir.Address.of(access)
    sources = [value.source for value in reachable([at.offset], _operands) if value.source]
    return any(index.source and index.source.name in ir.POSITIONS for index in at.indices) or any(
        op.name == "locate" and _is_in_its_own_row(op) for op in sources
    )
