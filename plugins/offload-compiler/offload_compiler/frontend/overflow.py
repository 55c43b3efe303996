"""Integer overflow: the checks of `overflow="raise"`, and the warning of a narrow accumulator."""

from offload_compiler import ir
from offload_compiler.frontend.convert import cast
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.values import AnyValue, leaves, skeleton
from offload_compiler.ir.types import F32, I64, INT, U64, WEAK_BOOL
from offload_compiler.language.cautions import Caution

_GROWING = ("add", "sub", "mul", "shl")


def check(frame: Frame, name: str, symbol: str, result: ir.Value, *operands: ir.Value) -> None:
    """Fail if `result` has wrapped. The operands have its type."""
    type = result.type
    if not (frame.raises_on_overflow and type.is_integer):
        return
    builder = frame.builder
    exact, builder.exact = builder.exact, True
    has_wrapped = _has_wrapped(frame, name, result, *operands)
    builder.exact = exact
    if has_wrapped is not None:
        *left, last = operands
        shown = [*left, f" {symbol} ", last] if left else [f"{symbol.rstrip('()')}(", last, ")"]
        frame.fail_if(has_wrapped, "OverflowError", *shown, f" overflows {ir.types.plain(type)}")


def _has_wrapped(frame: Frame, name: str, result: ir.Value, *operands: ir.Value) -> ir.Value | None:
    op, type = frame.builder.op, result.type
    first, second = operands[0], operands[-1]
    zero = ir.Const(type, 0)
    fit = all(not isinstance(v, ir.Const) or v.exact == v.value for v in operands)
    if name in ("add", "sub") and fit:
        # Adding a negative number, and only that, makes the result smaller.
        moved = op("lt" if name == "add" else "gt", result, first)
        return op("xor", moved, op("lt", second, zero))
    if name == "floordiv" and type.is_signed:
        is_least = op("eq", first, ir.Const(type, type.min))
        return op("and", is_least, op("eq", second, ir.Const(type, -1)))
    # A wrapped result is off by a multiple of 2**bits, which even float32 can tell.
    a, b = cast(frame, first, F32), cast(frame, second, F32)
    if name in ("add", "sub", "mul"):
        estimate = op(name, a, b)
    elif name in ("neg", "abs"):
        estimate = op(name, a)
    elif name == "pow":
        power = frame.call_library("integer_power", a, second)
        assert isinstance(power, ir.Value)
        estimate = power
    elif name == "lshift" and type is INT:  # NumPy's own shifts drop bits by design
        count = op("min", second, ir.Const(INT, 63))
        is_lost = op("ne", op("shr", result, count), first)
        return op("or", is_lost, op("and", op("ne", first, zero), op("eq", result, zero)))
    else:
        return None
    error = op("abs", op("sub", estimate, frame.builder.cast(result, F32)))
    return op("not", op("lt", error, ir.Const(F32, 2.0 ** (type.bits - 2))))


def check_group_sum(frame: Frame, name: str, value: ir.Value) -> None:
    """Adds the upper and the lower 32 bits apart, where neither can overflow."""
    builder, type = frame.builder, value.type
    if not (frame.raises_on_overflow and type.is_integer and name in ("group_sum", "group_scan")):
        return
    wide = I64 if type.is_signed else U64

    def add_up(part: ir.Value) -> ir.Value:
        return builder.emit(name, [part], [wide], frame.site("collective"))[0]

    value, half = builder.cast(value, wide), ir.Const(wide, 32)
    if type.bits < 64:
        total, least, greatest = add_up(value), type.min, type.max
    else:
        carry = builder.op("shr", add_up(builder.op("and", value, ir.Const(wide, 2**32 - 1))), half)
        total = builder.op("add", add_up(builder.op("shr", value, half)), carry)
        least, greatest = type.min >> 32, type.max >> 32
    too_low = builder.op("lt", total, ir.Const(wide, least), type=WEAK_BOOL)
    failed = builder.op("or", too_low, builder.op("gt", total, ir.Const(wide, greatest)))
    frame.fail_if(failed, "OverflowError", f"{name}() overflows {ir.types.plain(type)}")


def _is_narrow(type: ir.Type) -> bool:
    return type.is_integer and type.bits <= 16


def note_conversion(frame: Frame, instruction: str, operand: ir.Value, type: ir.Type) -> None:
    """Of an operand that an operator is about to convert to `type`."""
    if operand.type is INT and _is_narrow(type):
        has_grown = operand.source is not None and operand.source.name in (*_GROWING, "select")
        if instruction in _GROWING or has_grown:  # the second as in (word << 8) | byte
            mark_narrowed(frame, operand)


def mark_narrowed(frame: Frame, value: ir.Value) -> None:
    pending = [value]
    while pending:
        if (value := pending.pop()).type is INT and value not in frame.narrowed:
            frame.narrowed.add(value)
            if value.source is not None and value.source.name in (*_GROWING, "select"):
                pending += value.source.args


def watch_assignment(frame: Frame, name: str, old: AnyValue, new: AnyValue) -> None:
    """Caution if a Python int has become a narrow integer by arithmetic on itself."""
    if frame.narrowed and skeleton(old) == skeleton(new):
        for before, after in zip(leaves(old), leaves(new), strict=True):
            is_loaded = after.source is not None and after.source.name == "load"
            if before in frame.narrowed and not is_loaded:
                caution_if_narrow(frame, repr(name), after.type)


def caution_if_narrow(frame: Frame, what: str, type: ir.Type) -> None:
    if _is_narrow(type) and not frame.unit.raises_on_overflow:
        short = f"{type.kind}{type.bits}"
        message = (
            f"{what} starts as a Python int and becomes {type} here, so it wraps past {type.max}; "
            f"start it as ol.i64(0) to add in 64 bits, or as ol.{short}(0) if wrapping is meant"
        )
        frame.unit.cautions[Caution(frame.source.filename, frame.node.lineno, message)] = None
