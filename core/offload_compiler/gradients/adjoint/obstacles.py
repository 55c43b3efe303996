"""The operations that have no derivative, and the arrays that their results reach."""

from collections import defaultdict
from collections.abc import Container, Iterator

from offload_compiler import ir
from offload_compiler.analysis.reachability import reachable
from offload_compiler.gradients.adjoint.activity import Activity
from offload_compiler.gradients.adjoint.memory import WRITING, Memory
from offload_compiler.gradients.adjoint.partials import has_rule
from offload_compiler.gradients.adjoint.tree import Body, operations, transfers, used_in, walk
from offload_compiler.gradients.adjoint.writes import ORDERED
from offload_compiler.gradients.effects import Obstacle
from offload_compiler.passes.differentiate import STEPS

_OWN_RULE = (
    "write that step with arithmetic and math functions, or give it a rule with ol.custom_vjp"
)


def obstacle(op: ir.Op, problem: str, cure: str) -> Obstacle:
    return Obstacle(*(op.where or ("<unknown>", 0)), problem, cure)


def of_a_ticket(op: ir.Op) -> Obstacle:
    return obstacle(
        op,
        "this atomic's result depends on the order of the work-items, which cannot be repeated",
        "store the places that it gives in one kernel, and move the values in another",
    )


def is_ordered(op: ir.Op) -> bool:
    """Whether it is a contended change of a float, other than a sum or a plain store."""
    if op.name not in WRITING or not op.element.is_float:
        return False
    return op.access.hint == ORDERED or op.access.atomic not in ("", "add")


def obstacles_in(
    body: Body, memory: Memory, activity: Activity, extremes: Container[ir.Op]
) -> dict[ir.Value, Obstacle]:
    """For each class of memory whose derivative is not known, the first reason.

    `extremes`: the contended updates that have a derivative, though they are no sums.
    """
    found: dict[ir.Value, Obstacle] = {}
    for values, reason in _sources(body, memory, activity.varied, extremes):
        found = dict.fromkeys(activity.following(values) & memory.arguments, reason) | found
    return found


def _sources(
    body: Body, memory: Memory, varied: set[ir.Value], extremes: Container[ir.Op]
) -> Iterator[tuple[list[ir.Value], Obstacle]]:
    used, bits = used_in(body), _Bits(body, memory)
    for op in operations(body.steps):
        if op.name in ("load", "locate") or varied.isdisjoint(map(memory.__getitem__, op.args)):
            continue
        if is_ordered(op) and op not in extremes:
            problem = "work-items of groups update an element here in a way that is not a sum"
            yield (
                [op.args[0]],
                obstacle(op, problem, "store each one's value, and combine them in another kernel"),
            )
        elif op.name == "atomic" and op.result in used:
            yield [op.result], of_a_ticket(op)
        elif op.name == "bitcast" and op.args[0].type.is_float:
            yield (
                bits.reached_from(op.result),
                obstacle(op, "the bits of a float have no derivative", _OWN_RULE),
            )
        elif op.name == "external":
            yield (
                [*op.results],
                obstacle(op, "this calls compiled code, which has no derivative", _OWN_RULE),
            )
        elif not (has_rule(op) or op.name in STEPS or op.name in WRITING):
            floats = [result for result in op.results if result.type.is_float]
            yield floats, obstacle(op, f"{op.name} has no derivative", _OWN_RULE)


class _Bits:
    """Follows the bits of a float through integers. A comparison or an index ends their way."""

    def __init__(self, body: Body, memory: Memory) -> None:
        self._memory = memory
        self._followers: defaultdict[ir.Value, list[ir.Value]] = defaultdict(list)
        for step in walk(body.steps):
            pairs = list(transfers(step))
            if isinstance(step, ir.Op) and step.name in WRITING:
                pairs = [(step.args[-1], step.args[0])]
            elif isinstance(step, ir.Op) and step.name != "locate":
                args = step.args[:1] if step.name == "load" else step.args
                ends = [r for r in step.results if r.type.is_integer or step.name == "bitcast"]
                pairs = [(arg, result) for arg in args for result in ends]
            for source, target in pairs:
                if not source.type.is_float:
                    self._followers[memory[source]].append(memory[target])

    def reached_from(self, bits: ir.Value) -> list[ir.Value]:
        """The floats that are made of them, and the arguments that get them."""
        found = reachable([bits], self._followers.__getitem__)
        return [value for value in found if value.type.is_float or value in self._memory.arguments]
