"""How many of each integer's low bits can reach an effect."""

from collections import defaultdict
from collections.abc import Iterator

from offload_compiler import ir
from offload_compiler.analysis.cache import per_function

WHOLE = 65
"""The number itself, with any bits that its type has no room for."""
MARKS = frozenset({"unwrapped", "signed", "wrapped", "whole", "narrow_math"})
_MODULAR = frozenset({"add", "sub", "mul", "neg", "not", "or", "xor"})

Demands = dict[ir.Value, int]
Context = tuple[ir.Function, tuple[int, ...]]
"""A function, and what a call demands of its results."""


@per_function
def has_marks(function: ir.Function) -> bool:
    operations = ir.operations([function.body])
    return any(
        op.name in MARKS or (op.name == "call" and has_marks(op.callee)) for op in operations
    )


def context_of(call: ir.Op, demands: Demands) -> Context:
    """Only integers tell calls apart."""
    bits = (demands.get(r, 0) if r.type.is_integer else WHOLE for r in call.results)
    return call.callee, tuple(bits)


def is_waived(mark: ir.Op, demands: Demands) -> bool:
    return demands.get(mark.result, 0) <= mark.result.type.bits


def demanded_bits(function: ir.Function, results: tuple[int, ...]) -> Demands:
    """A value that is missing reaches nothing."""
    if (key := (demanded_bits, results)) not in function.analyses:
        function.analyses[key] = _solve(function, results)
    demands = function.analyses[key]
    assert isinstance(demands, dict)
    return demands


def _solve(function: ir.Function, results: tuple[int, ...]) -> Demands:
    origins: defaultdict[ir.Value, list[ir.Value]] = defaultdict(list)
    pending = list(zip(function.body.results, results, strict=True))
    demands: Demands = {}
    for statement in ir.walk(function.body.body):
        for source, target in ir.transfers(statement):
            origins[target].append(source)
        if isinstance(statement, ir.Jump) and statement.when is not None:
            pending.append((statement.when, WHOLE))
        elif isinstance(statement, ir.For):
            pending += [(statement.start, WHOLE), (statement.stop, WHOLE)]
        elif isinstance(statement, ir.Op) and statement.name not in ir.PURE:
            pending += _of_effect(statement, demands)
    while pending:
        value, bits = pending.pop()
        if bits > demands.get(value, 0) and not isinstance(value, ir.Const):
            demands[value] = bits
            if (op := value.source) is None:
                pending += [(origin, bits) for origin in origins.get(value, ())]
            elif op.name == "call":
                pending += _of_effect(op, demands)
            elif op.name in ir.PURE:
                pending += _of_operation(op, bits)
    return demands


def _of_effect(op: ir.Op, demands: Demands) -> Iterator[tuple[ir.Value, int]]:
    if op.name == "check":  # what it reports is no result
        yield op.args[0], WHOLE
    elif op.name == "call" and any(arg.type.is_integer for arg in op.args):
        inner = demanded_bits(*context_of(op, demands))
        yield from zip(op.args, (inner.get(param, 0) for param in op.callee.params), strict=True)
    else:
        yield from ((arg, WHOLE) for arg in op.args)


def _of_operation(op: ir.Op, bits: int) -> Iterator[tuple[ir.Value, int]]:
    if op.name == "select":
        yield from zip(op.args, (WHOLE, bits, bits), strict=True)
    elif not (op.args and op.result.type.is_integer and op.args[0].type.is_integer):
        yield from ((arg, WHOLE) for arg in op.args)
    elif op.name in _MODULAR:
        yield from ((arg, bits) for arg in op.args)
    elif op.name == "and":
        masks = [arg.value for arg in op.args if isinstance(arg, ir.Const) and arg.value >= 0]
        yield from ((arg, min([bits, *(m.bit_length() for m in masks)])) for arg in op.args)
    else:
        first = _of_first_argument(op, bits)
        yield op.args[0], first if first <= op.args[0].type.bits else WHOLE
        if op.name != "unwrapped":
            yield from ((arg, WHOLE) for arg in op.args[1:])
        elif bits == WHOLE:
            yield op.args[1], WHOLE


def _of_first_argument(op: ir.Op, bits: int) -> int:
    source, type, last = op.args[0].type, op.result.type, op.args[-1]
    known: int | None = last.value if isinstance(last, ir.Const) else None
    match op.name:
        case "unwrapped" | "signed":
            return bits
        case "wrapped" | "bitcast":
            return min(bits, type.bits)
        case "cast":
            return min(bits, type.bits) if type.bits < source.bits else bits
        case "shl":
            return bits if known is None or bits == WHOLE else max(bits - known, 0)
        case "shr" if known is not None:
            return bits + known
        case "mod" | "floordiv" if known is not None and known > 0 and known.bit_count() == 1:
            shift = known.bit_length() - 1
            return min(bits, shift) if op.name == "mod" else bits + shift
    return WHOLE
