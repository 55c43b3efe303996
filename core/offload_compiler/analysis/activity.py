"""Activity analysis: the floats that depend on a parameter, and the memory that holds them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from offload_compiler import ir


def active_values(
    function: ir.Function, seeds: Iterable[ir.Value], is_constant: Callable[[ir.Function], bool]
) -> set[ir.Value]:
    """A pointer is active if it may lead to an active float, or may meet a pointer that does.

    `is_constant` says of a callee that its result does not count as depending on its arguments.
    """
    followers: dict[ir.Value, list[ir.Value]] = defaultdict(list)
    for statement in ir.walk([function.body]):
        if (
            isinstance(statement, ir.Op)
            and statement.name in ("call", "apply")
            and is_constant(statement.callee)
        ):
            continue
        for source, target in _flows(statement):
            followers[source].append(target)
            if source.type.is_pointer and target.type.is_pointer:
                followers[target].append(source)
    pending = list(seeds)
    active = set(pending)
    for value in pending:
        for follower in followers[value]:
            if follower not in active and (follower.type.is_float or follower.type.is_pointer):
                active.add(follower)
                pending.append(follower)
    return active


def _flows(statement: ir.Statement) -> Iterator[tuple[ir.Value, ir.Value]]:
    yield from ir.transfers(statement)
    if isinstance(statement, ir.Op):
        yield from ((arg, result) for arg in statement.args for result in statement.results)
        if statement.name in ir.ACCESSES and statement.name in ir.WRITES:
            address = ir.Address.of(statement)
            yield from ((operand, address.base) for operand in address.operands)
