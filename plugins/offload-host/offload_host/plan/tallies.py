"""Results of a loop that only say how many rounds a lane ran."""

from collections.abc import Sequence

from offload_compiler import ir


def counts_rounds(loop: ir.Loop, jumps: Sequence[ir.Jump], position: int) -> ir.Value | None:
    """The loop's first value of a counter in ones, if that is what all the jumps bring there."""
    inside, counters = set(ir.walk(loop.body)), set()
    for jump in jumps:
        op = (value := jump.args[position]).source
        is_resized = op is not None and op.name == "cast" and value.type.is_integer
        counters.add(op.args[0] if op and is_resized else value)
    if len(counters) != 1 or not inside.issuperset(jumps) or loop.nexts is None:
        return None
    if isinstance(loop, ir.For) and counters == {loop.counter}:
        is_wide_enough = loop.counter.type.bits >= jumps[0].args[position].type.bits
        return loop.start if loop.step == 1 and is_wide_enough else None
    for param, init, following in zip(loop.params, loop.inits, loop.nexts, strict=True):
        match following.source:
            case ir.Op(name="add", args=[first, ir.Const(value=1)]):
                is_wide_enough = param.type.bits >= jumps[0].args[position].type.bits
                if (
                    first is param
                    and counters == {param}
                    and param.type.is_integer
                    and is_wide_enough
                ):
                    return init
    return None
