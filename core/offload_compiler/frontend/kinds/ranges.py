"""`range`: after `for ... in`, and as a value."""

from collections.abc import Mapping, Sequence

from offload_compiler import ir
from offload_compiler.frontend import loops, operators
from offload_compiler.frontend.arrays import as_index
from offload_compiler.frontend.builtins.registry import register
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.kinds.protocol import Kind
from offload_compiler.frontend.loops import has_item, unrolled
from offload_compiler.frontend.merge import present
from offload_compiler.frontend.ndarrays.indexing import checked_index
from offload_compiler.frontend.refusals import Refusal, scalar
from offload_compiler.frontend.values import AnyValue, Iteration, Key, Range, Slice, integer, leaves
from offload_compiler.ir.types import INT, U64, WEAK_BOOL


def of_call(frame: Frame, args: Sequence[AnyValue], kwargs: Mapping[str, AnyValue]) -> Iteration:
    args = [present(frame, arg) for arg in args]
    if kwargs or not 1 <= len(args) <= 3:
        raise Refusal("range() takes one to three positional arguments")
    bounds = [as_index(frame, _from_bool(frame, arg), "an argument of range()") for arg in args]
    start, stop, step = [*([integer(0)] if len(bounds) == 1 else []), *bounds, integer(1)][:3]
    if isinstance(step, ir.Const) and step.value == 0:
        raise Refusal("the step of range() cannot be zero")
    is_zero = frame.builder.op("eq", step, integer(0))
    frame.fail_if(is_zero, "ValueError", "the step of range() cannot be zero")
    if len(args) > 1 and _may_pass_int(*args[:2]):
        return _range_from(frame, args[0], args[1], step)
    return Iteration(start, stop, step, lambda counter: counter)


def _may_pass_int(start: AnyValue, stop: AnyValue) -> bool:
    """Whether a loop could get to the end of the signed integers. From afar, none ever does."""
    is_far = isinstance(start, ir.Const) and abs(start.exact) < 1 << 62
    return not is_far and any(
        end.exact > INT.max or end.exact < INT.min if isinstance(end, ir.Const) else end.type is U64
        for end in (start, stop)
        if isinstance(end, ir.Value)
    )


def _range_from(frame: Frame, start: AnyValue, stop: AnyValue, step: ir.Value) -> Iteration:
    """Counts from zero to the distance between the ends. The items wrap, as Python's ints do."""
    op, cast = frame.builder.op, frame.builder.cast
    ends = [scalar(end, "an argument of range()") for end in (start, stop)]
    if any(isinstance(end, ir.Const) and not INT.min <= end.exact <= U64.max for end in ends):
        raise Refusal("this range has an end that does not fit 64 bits", "use a while loop")
    first, last = (cast(end, INT) for end in ends)
    distance = op("sub", last, first)
    rises = cast(operators.compare(frame, "le", *ends), WEAK_BOOL)
    has_wrapped = op("xor", rises, op("ge", distance, integer(0)))
    farthest = op("select", rises, integer(INT.max), integer(-INT.max))
    distance = op("select", has_wrapped, farthest, distance)
    return Iteration(integer(0), distance, step, lambda counter: op("add", first, counter))


def _from_bool(frame: Frame, value: AnyValue) -> AnyValue:
    is_bool = isinstance(value, ir.Value) and value.type is WEAK_BOOL
    return frame.builder.cast(value, INT) if is_bool and isinstance(value, ir.Value) else value


def _make(frame: Frame, *args: AnyValue) -> Range:
    if len(args) > 1 and _may_pass_int(*(present(frame, end) for end in args[:2])):
        raise Refusal("this range may pass 2**63", "use it directly after `for ... in`")
    return Range(items=of_call(frame, args, {})[:3])


def iteration(value: Range) -> Iteration:
    start, stop, step = leaves(value)
    return Iteration(start, stop, step, lambda counter: counter)


register({"builtins.range": _make})


class Ranges(Kind[Range], of=[Range]):
    def get_attribute(self, frame: Frame, value: Range, name: str) -> AnyValue:
        ends = dict(zip(("start", "stop", "step"), value.items, strict=True))
        return ends.get(name) or super().get_attribute(frame, value, name)

    def length(self, frame: Frame, value: Range) -> ir.Value:
        return loops.length(frame, iteration(value))

    def iterate(self, frame: Frame, value: Range) -> Iteration:
        return iteration(value)

    def unpack(self, frame: Frame, value: Range, count: int | None) -> Sequence[AnyValue]:
        return list(unrolled(frame, iteration(value)))

    def get_item(self, frame: Frame, value: Range, keys: Sequence[Key]) -> AnyValue:
        if len(keys) != 1 or isinstance(key := keys[0], Slice):
            return super().get_item(frame, value, keys)
        op, counter = frame.builder.op, iteration(value)
        index = checked_index(frame, key, loops.length(frame, counter))
        return op("add", counter.start, op("mul", index, counter.step))

    def contains(self, frame: Frame, value: Range, item: AnyValue) -> ir.Value:
        op, counter = frame.builder.op, iteration(value)
        number = as_index(frame, item, "what is looked for in a range")
        has_started = op("not", has_item(frame, counter._replace(stop=counter.start), number))
        remainders = (op("mod", each, counter.step) for each in (number, counter.start))
        return op(
            "and", op("and", has_started, has_item(frame, counter, number)), op("eq", *remainders)
        )
