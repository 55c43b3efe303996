"""Make one function of a helper's specialisations that differ only in their constants.

call scale.3 %x                   call scale %x, 3
call scale.5 %x                   call scale %x, 5

Where it is then inlined, the constants fold as before.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from offload_compiler import ir
from offload_compiler.analysis.procedures import callees_of
from offload_compiler.passes.rewrite import Rewriter

_FEWEST_COPIES = 3

_Replacements = dict[ir.Function, tuple[ir.Function, list[ir.Value]]]
"""For a function, the one to call in its place, and the constants to add to its arguments."""


def share_specialisations(function: ir.Function) -> ir.Function:
    """Works on a copy, callees before their callers."""
    function = _copy(function, {})
    levels: defaultdict[int, list[ir.Function]] = defaultdict(list)
    heights: dict[ir.Function, int] = {}

    def visit(caller: ir.Function) -> int:
        if caller not in heights:
            heights[caller] = 1 + max(map(visit, callees_of(caller)), default=0)
            levels[heights[caller]].append(caller)
        return heights[caller]

    replacements: _Replacements = {}
    for height in range(1, visit(function) + 1):
        alike: defaultdict[Hashable, list[ir.Function]] = defaultdict(list)
        for each in levels[height]:
            for op in ir.operations([each.body]):
                if op.name == "call" and op.callee in replacements:
                    op.info, constants = replacements[op.callee]
                    op.args = [*op.args, *constants]
            alike[each.name, each.inline, *_shape(each)].append(each)
        for group in alike.values():
            if len(group) >= _FEWEST_COPIES:
                replacements |= _merge(group)
    return function


def _copy(function: ir.Function, copies: dict[ir.Function, ir.Function]) -> ir.Function:
    if function not in copies:
        copies[function] = Rewriter().function(function)
        for op in ir.operations([copies[function].body]):
            if op.name == "call":
                op.info = _copy(op.callee, copies)
    return copies[function]


def _shape(function: ir.Function) -> Iterator[Hashable]:
    """All that a function is, but for the values of its constants."""
    numbers: dict[object, int] = {param: n for n, param in enumerate(function.params)}
    yield tuple(param.type for param in function.params)
    for statement in ir.walk([function.body]):
        for item in (statement, *ir.outputs(statement)):
            numbers.setdefault(item, len(numbers))
        if isinstance(statement, ir.Op):
            yield statement.name, statement.info, statement.exact, len(statement.results)
        else:
            size = len(getattr(statement, "body", ()))
            yield type(statement).__name__, size, numbers.get(getattr(statement, "target", None))
        for value in ir.inputs(statement):
            is_constant = isinstance(value, ir.Const)
            yield value.type, None if is_constant else numbers.setdefault(value, len(numbers))


def _constants(function: ir.Function) -> list[ir.Const]:
    operands = (v for statement in ir.walk([function.body]) for v in ir.inputs(statement))
    return [value for value in operands if isinstance(value, ir.Const)]


def _merge(group: Sequence[ir.Function]) -> _Replacements:
    params: dict[Hashable, tuple[ir.Value, Sequence[ir.Const]]] = {}
    chosen: dict[ir.Value, ir.Value] = {}
    for column in zip(*map(_constants, group), strict=True):
        key, stand_in = (column[0].type, *(repr(c.value) for c in column)), column[0]
        if len(set(key[1:])) > 1:
            stand_in = params.setdefault(key, (ir.Value(column[0].type), column))[0]
        if chosen.setdefault(column[0], stand_in) is not stand_in:
            return {}  # one constant here is two in another copy
    general = _Generaliser(chosen, [param for param, _ in params.values()]).function(group[0])
    return {
        function: (general, [column[position] for _, column in params.values()])
        for position, function in enumerate(group)
    }


class _Generaliser(Rewriter):
    def __init__(self, chosen: dict[ir.Value, ir.Value], added: Sequence[ir.Value]) -> None:
        super().__init__()
        self._chosen = chosen
        self._added = added

    def function(self, function: ir.Function) -> ir.Function:
        copy = super().function(function)
        copy.params += self._added
        return copy

    def value(self, value: ir.Value) -> ir.Value:
        return self._chosen.get(value) or super().value(value)
