"""Multiplies with no regard for zeros first, and with it only where that has given a nan.

    %1 = chain %f, %g                   %2 = mul (mul %f, %g), %h
    %2 = chain %h, %1                   %3 = branch %2 != %2: chain %h, (chain %f, %g)
                                                  else: %2

A zero cotangent outweighs an infinite slope, and a zero factor an infinite cotangent. The plain
product is then a nan, which reaches whatever it has a part in. Otherwise the two are equal.
"""

from collections.abc import Callable, Sequence

from offload_compiler import ir
from offload_compiler.analysis.reachability import reachable
from offload_compiler.gradients.adjoint.tree import (
    Body,
    Branch,
    Copier,
    TreeBuilder,
    bodies,
    free_values,
)
from offload_compiler.ir.types import BOOL

_LEAST_SAVING = 4
"""In guards, less one for each value that must be tested."""
_SPREADING = ("add", "sub", "mul", "neg", "cast", "select")

IsGuarded = Callable[[ir.Op], bool]


def speculate_on_guards(body: Body, is_guarded: IsGuarded) -> None:
    """`is_guarded`: whether an operation is a product with a regard for zeros."""
    steps, body.steps[:] = list(body.steps), []
    waiting: dict[ir.Value, ir.Op] = {}
    for number, step in enumerate(steps):
        for inner in bodies(step):
            speculate_on_guards(inner, is_guarded)
        is_fed = any(value in waiting for value in free_values([step]))
        if isinstance(step, ir.Op) and (is_guarded(step) or (is_fed and _spreads(step))):
            waiting[step.result] = step
            continue
        if is_fed:
            _emit(body, waiting, {*free_values(steps[number:]), *body.yields}, is_guarded)
        body.steps.append(step)
    _emit(body, waiting, set(body.yields), is_guarded)


def _spreads(op: ir.Op) -> bool:
    return op.name in _SPREADING and op.result.type.is_float


def _emit(
    body: Body, waiting: dict[ir.Value, ir.Op], used: set[ir.Value], is_guarded: IsGuarded
) -> None:
    ops, doubted, tested = [*waiting.values()], set[ir.Value](), list[ir.Value]()
    for op in ops:
        if is_guarded(op) or not doubted.isdisjoint(op.args):
            (tested.append if op.result in used else doubted.add)(op.result)
    sources = set(reachable(tested, lambda value: waiting[value].args if value in waiting else ()))
    waiting.clear()
    if sum(map(is_guarded, ops)) - len(tested) < _LEAST_SAVING:
        body.steps += ops
        return
    later = [op for op in ops if op.result not in sources]
    used = used.union(free_values(later))
    first = [op for op in ops if op.result in sources]
    _both_ways(body, first, [op.result for op in first if op.result in used], tested, is_guarded)
    body.steps += later


def _both_ways(
    body: Body,
    ops: Sequence[ir.Op],
    outputs: list[ir.Value],
    tested: Sequence[ir.Value],
    is_guarded: IsGuarded,
) -> None:
    builder, careful, plain = TreeBuilder(), Body(), Body()
    quick, slow = Copier(builder), Copier(builder)
    with builder.inside(careful):
        for op in ops:
            slow.op(op)
    with builder.inside(body):
        for op in ops:
            name = "mul" if is_guarded(op) else op.name
            info = ir.FUSED if name in ("add", "sub") and not op.exact else None
            builder.exact, builder.where = op.exact, op.where
            quick.values[op.result] = builder.op(
                name, *quick.all(op.args), type=op.result.type, info=info
            )
        careful.yields, plain.yields = slow.all(outputs), quick.all(outputs)
        builder.add(branch := Branch(has_a_nan(builder, quick.all(tested)), careful, plain))
    for value in outputs:
        value.source = None
    branch.results = outputs


def has_a_nan(builder: ir.Builder, values: Sequence[ir.Value]) -> ir.Value:
    """It may also hold for infinities."""
    total, *others = values
    builder.exact = True
    for value in others:
        total = builder.op("add", total, builder.cast(value, total.type))
    return builder.op("ne", total, total, type=BOOL)
