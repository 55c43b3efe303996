"""Integer arithmetic whose result does not fit its type.

By default a result is marked `unwrapped`, and `passes/waive_overflow.py` keeps its check only if
the lost bits can matter. With `overflow="raise"`, each operation is checked on the spot.
"""

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from offload_compiler import ir
from offload_compiler.frontend.frame import Frame, Note
from offload_compiler.frontend.values import (
    AnyValue,
    Column,
    Composite,
    View,
    boolean,
    integer,
)
from offload_compiler.ir.types import F32, I64, INT, U8, U16, U32, U64, WEAK_BOOL

_WARNED_OF = ("add", "sub", "mul", "neg", "abs", "floordiv")
"""By NumPy, whose powers and shifts wrap in silence."""
_MODULAR = ("add", "sub", "mul", "neg", "not", "or", "xor", "shl")
_TOO_WIDE = "a kernel's Python ints have 64 bits with their sign"
_CURE_FOR_INTS = f"; {_TOO_WIDE}: use a float, or mask the result, as with & 0xFFFFFFFF"


def holds_an_array(value: AnyValue) -> bool:
    parts = value.items if isinstance(value, Composite) else ()
    return isinstance(value, View | Column) or any(map(holds_an_array, parts))


@contextmanager
def as_python_does(frame: Frame, *operands: AnyValue) -> Iterator[None]:
    """Around one of the user's operators. On arrays it wraps, as NumPy's ufuncs do."""
    outer = frame.is_scalar_arithmetic
    frame.is_scalar_arithmetic = not any(map(holds_an_array, operands))
    try:
        yield
    finally:
        frame.is_scalar_arithmetic = outer


def keeps_ints_exact(frame: Frame) -> bool:
    """Whether an integer that loses bits is an error here."""
    return frame.checks_numbers and frame.unit.overflow != "wrap"


def is_checked(frame: Frame, name: str, type: ir.Type) -> bool:
    if not type.is_integer or (name == "lshift" and type is not INT):
        return False
    if frame.raises_on_overflow:
        return True
    is_covered = type is INT or (name in _WARNED_OF and type not in (U32, U64))
    return is_covered and frame.is_scalar_arithmetic and keeps_ints_exact(frame)


def checked(
    frame: Frame, name: str, symbol: str, result: ir.Value, *operands: ir.Value
) -> ir.Value:
    """`result`, or an error if it has wrapped. The operands have its type."""
    if not is_checked(frame, name, type := result.type):
        return result
    if (failed := _has_wrapped(frame, name, result, *operands)) is None:
        return result
    *left, last = operands
    shown = [*left, f" {symbol} ", last] if left else [f"{symbol.rstrip('()')}(", last, ")"]
    parts = (*shown, f" overflows {ir.types.plain(type)}{_cure(frame, type)}")
    if frame.raises_on_overflow:
        if _may_hold(failed):
            frame.fail_if(failed, "OverflowError", *parts)
            _note(frame, frame.register("OverflowError", *parts)[0])
        return result
    return unwrapped(frame, result, failed, *parts)


def _cure(frame: Frame, type: ir.Type) -> str:
    if frame.raises_on_overflow:
        return "" if type.bits == 64 else "; convert an operand to a wider type, as with ol.i64()"
    if type is INT:
        return _CURE_FOR_INTS
    widen = "convert an operand with float()"
    if type.bits < 64:
        widen = "convert an operand with int(), or start a sum as ol.i64(0)"
    return f"; {widen}; or, if it should wrap, put ol.{type.kind}{type.bits}() around it"


def _may_hold(condition: ir.Value) -> bool:
    return not isinstance(condition, ir.Const) or condition.value


def _note(frame: Frame, site: int) -> None:
    frame.note(overflow_sites=frame.notes.get(frame.node, Note()).overflow_sites | {site})


def unwrapped(frame: Frame, value: ir.Value, failed: ir.Value, *parts: Any) -> ir.Value:
    if not _may_hold(failed):
        return value
    register = frame.register_limit if value.type is INT else frame.register
    site, reported = register("OverflowError", *parts)
    _note(frame, site)
    return frame.builder.op("unwrapped", value, failed, *reported, type=value.type, info=site)


def wrapped(frame: Frame, value: ir.Value) -> ir.Value:
    """The user means the arithmetic that gave this value to wrap."""
    is_marked = frame.unit.overflow == "default" and frame.unit.checked and value.type.is_integer
    if not is_marked or frame.unit.library_depth or isinstance(value, ir.Const):
        return value
    return frame.builder.op("wrapped", value)


def whole(frame: Frame, value: ir.Value) -> ir.Value:
    """A Python int that must fit 64 bits, however few of them are used."""
    is_marked = frame.unit.overflow == "default" and not isinstance(value, ir.Const)
    return frame.builder.op("whole", value) if is_marked else value


def assigned(frame: Frame, name: str, value: AnyValue) -> AnyValue:
    """A variable wraps once it has been started as `ol.u8(...)` or `ol.u16(...)`."""
    if not (isinstance(value, ir.Value) and value.type in (U8, U16)):
        return value
    old = frame.variables.get(name)
    was_python_int = old is not None and getattr(old.value, "type", None) is INT
    is_converted = value.source is not None and value.source.name == "wrapped"
    if is_converted or (isinstance(value, ir.Const) and not was_python_int):
        frame.wrapping_names.add(name)
        return value
    return wrapped(frame, value) if name in frame.wrapping_names else value


def is_too_wide(value: ir.Value) -> bool:
    """Whether it is a constant Python int that has lost bits."""
    return isinstance(value, ir.Const) and value.type is INT and value.exact != value.value


def from_unsigned(frame: Frame, value: ir.Value) -> ir.Value:
    """The Python int that a uint64 holds."""
    site, _ = frame.register_limit("OverflowError", value, f" overflows int64{_CURE_FOR_INTS}")
    _note(frame, site)
    return frame.builder.op("signed", value, type=INT, info=site)


def at_run_time(frame: Frame, value: ir.Value, when: ir.Value | None = None) -> ir.Value:
    """A constant that is too wide keeps only its low bits from here on."""
    if not (isinstance(value, ir.Const) and is_too_wide(value) and keeps_ints_exact(frame)):
        return value
    with frame.unnoted():
        if 0 <= value.exact <= U64.max and when is None:
            return from_unsigned(frame, ir.Const(U64, value.exact))
        problem = f"the Python integer {value.exact} overflows int64{_CURE_FOR_INTS}"
        return unwrapped(frame, integer(value.value), when or boolean(True), problem)


def masked_to_unsigned(frame: Frame, name: str, left: ir.Value, right: ir.Value) -> ir.Value | None:
    """`x & 0xFFFFFFFFFFFFFFFF` and `x % 2**64`, whose top bit is no sign."""
    if name == "and" and is_too_wide(left):
        left, right = right, left
    if not (isinstance(right, ir.Const) and is_too_wide(right) and left.type is INT):
        return None
    mask = right.exact if name == "and" else U64.max if right.exact == 1 << 64 else -1
    if name not in ("and", "mod") or not 0 <= mask <= U64.max or not keeps_ints_exact(frame):
        return None
    bits = frame.builder.cast(frame.builder.op("wrapped", left), U64)
    return from_unsigned(frame, frame.builder.op("and", bits, ir.Const(U64, mask)))


def under_a_mask(frame: Frame, name: str, left: ir.Value, right: ir.Value) -> ir.Value:
    """`left & right` or `left % right`. A mask that is no constant waives checks at run time."""
    op = frame.builder.op
    if left.type is not INT:
        operands = [wrapped(frame, v) if name == "and" else v for v in (left, right)]
        return op(name, *operands) if frame.is_scalar_arithmetic else op(name, left, right)
    if isinstance(right, ir.Const) or (name == "and" and isinstance(left, ir.Const)):
        return op(name, left, right)
    bare, marks = _without_marks(frame, left)
    if name == "and" and not marks:
        (bare, marks), right = _without_marks(frame, right), left
    result = op(name, bare, right)
    if marks:
        keeps_high_bits = op("lt", right, integer(0))
        if name == "mod":
            others = op("and", right, op("sub", right, integer(1)))
            keeps_high_bits = op("or", keeps_high_bits, op("ne", others, integer(0)))
        for site, failed, reported in marks:
            failed = op("and", failed, keeps_high_bits)
            result = op("unwrapped", result, failed, *reported, type=INT, info=site)
    # Even the lowest bit of a remainder may depend on those that were lost.
    return whole(frame, result) if marks and name == "mod" else result


class _Mark(NamedTuple):
    site: int
    failed: ir.Value
    reported: Sequence[ir.Value]


def _without_marks(frame: Frame, value: ir.Value) -> tuple[ir.Value, list[_Mark]]:
    """The same low bits, computed with no check; and the marks that were left out, in order."""
    builder, marks = frame.builder, list[_Mark]()

    @functools.cache
    def bare(value: ir.Value, is_operand: bool) -> ir.Value:
        """`is_operand`: of checked arithmetic, which takes no unsigned number."""
        if (op := value.source) is None:
            return value
        if op.name == "signed" and is_operand:
            failed = builder.op("gt", op.args[0], ir.Const(U64, INT.max))
            marks.append(_Mark(op.number, failed, op.args))
            return builder.cast(op.args[0], INT)
        if op.name == "unwrapped" and _is_modular(op.args[0]):
            inner, failed = (bare(arg, True) for arg in op.args[:2])
            marks.append(_Mark(op.number, failed, op.args[2:]))
            return inner
        if (name := op.name.removesuffix("_overflows")) not in _MODULAR:
            return value
        args = [bare(arg, is_operand) for arg in op.args[: 1 if name == "shl" else 2]]
        args += op.args[len(args) :]
        return value if args == list(op.args) else builder.op(op.name, *args, type=value.type)

    return bare(value, False), marks


def _is_modular(value: ir.Value) -> bool:
    op = value.source
    return isinstance(value, ir.Const) or (op is not None and op.name in _MODULAR)


def _has_wrapped(frame: Frame, name: str, result: ir.Value, *operands: ir.Value) -> ir.Value | None:
    op, type = frame.builder.op, result.type
    first, second = operands[0], operands[-1]
    if name in ("add", "sub", "mul"):
        return op(f"{name}_overflows", first, second, type=WEAK_BOOL)
    if name in ("neg", "abs"):
        return op("sub_overflows", ir.Const(type, 0), first, type=WEAK_BOOL)
    if name == "lshift":
        return op("shl_overflows", first, second, type=WEAK_BOOL)
    if name == "floordiv" and type.is_signed:
        is_least = op("eq", first, ir.Const(type, type.min))
        return op("and", is_least, op("eq", second, ir.Const(type, -1)))
    return _is_too_great_a_power(frame, result, first, second) if name == "pow" else None


def _is_too_great_a_power(
    frame: Frame, result: ir.Value, base: ir.Value, exponent: ir.Value
) -> ir.Value:
    builder, type = frame.builder, result.type
    if isinstance(base, ir.Const) and base.value > 1:
        greatest = max(n for n in range(type.bits) if base.value**n <= type.max)
        return builder.op("gt", exponent, ir.Const(type, greatest))
    if isinstance(exponent, ir.Const) and exponent.value >= 0:
        if exponent.value < 2:
            return boolean(False)
        power = min(exponent.value, 64 + exponent.value % 2)
        least = -_root(-type.min if power % 2 else type.max * type.is_signed, power)
        bounds = ir.Bounds(least, _root(type.max, power))
        return builder.op("lies_outside", base, type=WEAK_BOOL, info=bounds)
    # A wrapped result is off by a multiple of 2**bits, which even float32 can tell.
    estimate = frame.call_library("integer_power", builder.cast(base, F32), exponent)
    assert isinstance(estimate, ir.Value)
    error = builder.op("abs", builder.op("sub", estimate, builder.cast(result, F32)))
    return builder.op("not", builder.op("lt", error, ir.Const(F32, 2.0 ** (type.bits - 2))))


def _root(number: int, power: int) -> int:
    """Rounded down."""
    root: int = round(number ** (1 / power))
    return root - 1 if root**power > number else root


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
