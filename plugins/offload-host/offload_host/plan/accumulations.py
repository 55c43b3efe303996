"""The parameters of a loop that each lane of a vector of rounds can keep a part of."""

from collections import defaultdict
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.analysis.ranges import ranges_of
from offload_compiler.ir.reductions import REDUCTIONS
from offload_compiler.ir.types import F16


class Accumulation(NamedTuple):
    operator: str
    links: set[ir.Value]
    """The parameter, and all that it becomes on its way through a round."""
    growth: int | None
    """For a sum of integers: the most that a round can add or take away, if that is known."""


def accumulation(kernel: ir.Kernel, loop: ir.For, param: ir.Value) -> Accumulation | None:
    """None unless rounds only combine the parameter with terms, and may do so in any order."""
    readers: defaultdict[ir.Value, list[ir.Op]] = defaultdict(list)
    sources: defaultdict[ir.Value, list[ir.Value]] = defaultdict(list)
    targets: defaultdict[ir.Value, list[ir.Value]] = defaultdict(list)
    steering: set[ir.Value | None] = set()
    for statement in ir.walk([s for s in loop.body if s is not loop.exit]):
        if isinstance(statement, ir.Op):
            for arg in statement.args:
                readers[arg].append(statement)
        for source, target in ir.transfers(statement):
            sources[target].append(source)
            targets[source].append(target)
        steering.update((statement.start, statement.stop) if isinstance(statement, ir.For) else ())
        steering.add(statement.when if isinstance(statement, ir.Jump) else None)
    pending = [param]
    for link in pending:
        following = [*targets[link], *(value for op in readers[link] for value in op.results)]
        pending += [value for value in dict.fromkeys(following) if value not in pending]
    links = set(pending)
    carried = [
        own for own, last in zip(loop.params, loop.nexts or (), strict=False) if last in links
    ]
    is_closed = links.isdisjoint(steering) and all(links.issuperset(sources[v]) for v in links)
    if not is_closed or carried != [param] or param.type is F16:
        return None
    steps = {op for link in links for op in readers[link] if not _chooses_a_link(op, links)}
    operators = {_operator(op, links, kernel.math) for op in steps}
    if len(operators) != 1 or not operators <= REDUCTIONS:
        return None
    is_nested = any(not links.isdisjoint(inner.params) for inner in ir.loops(loop.body))
    if operators != {"add"} or not param.type.is_integer or is_nested:
        return Accumulation(operators.pop(), links, None)
    terms = (arg for op in steps for arg in op.args if arg not in links)
    return Accumulation("add", links, sum(max(map(abs, ranges_of(kernel)[t])) for t in terms))


def _chooses_a_link(op: ir.Op, links: set[ir.Value]) -> bool:
    return op.name == "select" and [arg in links for arg in op.args] == [False, True, True]


def _operator(op: ir.Op, links: set[ir.Value], math: str) -> str:
    reads = [arg in links for arg in op.args]
    if sum(reads) > 1 or (op.args[0].type.is_float and (math != "fast" or op.exact)):
        return ""
    return "add" if op.name == "sub" and reads[0] else op.name
