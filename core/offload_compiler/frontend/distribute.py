"""Operations on Mixed numbers: NumPy's on the narrow number, and Python's on each other path.

The narrow operation always runs. What each other path adds is the cheapest of these that is right:

- nothing, where its number would be converted to the narrow type anyway, as in `acc + x[i]`;
- a new constant, which Python itself computes, as for `max(x[i], 0.0) * 2 + 1`;
- pure operations beside the narrow one, which are dropped unless a later one needs their value;
- a branch, for what may fail or takes long.

The narrow result is corrected only where it is not known to be the other's, rounded.
"""

import functools
import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from offload_compiler import ir
from offload_compiler.frontend import mixed
from offload_compiler.frontend.convert import require_fit
from offload_compiler.frontend.frame import Frame, Note, Unreachable
from offload_compiler.frontend.merge import choose
from offload_compiler.frontend.mixed import PYTHONS, Numeric, Path, Plain, class_of, known
from offload_compiler.frontend.values import (
    AnyValue,
    Complex,
    Fit,
    Mixed,
    boolean,
    leaves,
)
from offload_compiler.ir.types import F32, INT

_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
_ROUNDED_ONCE = ("add", "sub", "mul", "truediv")
"""On narrow operands, rounding the float64 result gives the narrow one."""
_AS_IN_NUMPY = (
    *_COMPARISONS,
    *_ROUNDED_ONCE,
    *("neg", "pos", "abs", "invert", "floordiv", "mod", "and", "or", "xor", "lshift", "rshift"),
    *("sqrt", "float", "int", "bool", "floor", "ceil", "trunc", "round", "isnan", "isinf"),
    *("isfinite", "convert"),
)
"""Where a kernel's narrow result has the very bits of NumPy's."""
_IN_THE_INTEGERS_TYPE = ("add", "sub", "mul", "floordiv", "mod", "and", "or", "xor")
_TOTAL = ir.PURE - {"unwrapped", "signed"}
_GREATEST_EXPONENT = 64
_SPECIALS = (0.0, -0.0, math.nan, math.inf, -math.inf)


class Operation(NamedTuple):
    name: str
    """Empty if it tells the classes of numbers apart."""
    apply: Callable[..., AnyValue]
    """Translates it for plain numbers."""
    python: Callable[..., Any] | None
    """Computes it, as Python does."""
    promotes: bool = True
    """Whether it starts by converting its operands to their common type."""


class ByClasses(NamedTuple):
    """Notes what an expression calls for each combination of its operands' classes."""

    callees: dict[tuple[type, ...], Any]
    """The first is for the narrow numbers."""
    python: Callable[..., Any] | None


class _Way(NamedTuple):
    """A path for each operand."""

    paths: Sequence[Path]
    flag: Callable[[], ir.Value]

    @property
    def values(self) -> list[Plain]:
        return [path.value for path in self.paths]


class _Outcome(NamedTuple):
    value: Plain
    fit: Fit
    is_mirrored: bool
    """Whether the narrow result is this one, converted."""


def distribute(frame: Frame, operation: Operation, *operands: Numeric) -> AnyValue:
    narrows = [mixed.narrow_of(operand) for operand in operands]
    ways = [w for w in _ways(frame, operands) if not _is_as_narrow(operation, w.paths, narrows)]
    ways = [w for w in ways if not _is_narrow_once_checked(frame, operation, w, narrows)]
    callees: dict[tuple[type, ...], Any] = {}

    def apply(*values: Plain) -> AnyValue:
        frame.note(callee=None)
        result = operation.apply(*values)
        callees[tuple(map(class_of, values))] = frame.notes.get(frame.node, Note()).callee
        return result

    noting, start = operation._replace(apply=apply), frame.builder.checkpoint()
    result = _side_by_side(frame, noting, narrows, ways) if ways else apply(*narrows)
    if result is None:
        frame.builder.roll_back(start)
        result = _in_branches(frame, noting, narrows, ways)
    frame.note(callee=ByClasses(callees, operation.python))
    return result


def _ways(frame: Frame, operands: Sequence[Numeric]) -> list[_Way]:
    """All but the one on which every number is narrow."""
    op = frame.builder.op
    distinct = {_identity(each): each for each in operands if isinstance(each, Mixed)}
    is_alone = len(distinct) == 1 and all(
        isinstance(each, Mixed) or known(each) is not None for each in operands
    )

    def flag_of(chosen: Sequence[Path]) -> ir.Value:
        flags = [
            path.flag or op("not", _any(frame, [p.flag for p in mixed.paths(number) if p.flag]))
            for path, number in zip(chosen, distinct.values(), strict=True)
        ]
        return functools.reduce(functools.partial(op, "and"), flags)

    choices = [
        [
            Path(None, number.narrow, Fit.EXACT),
            *(_as_constants(frame, number) if is_alone else mixed.paths(number)),
        ]
        for number in distinct.values()
    ]
    ways = []
    for chosen in itertools.islice(itertools.product(*choices), 1, None):
        by_identity = dict(zip(distinct, chosen, strict=True))
        paths = [
            by_identity[_identity(each)]
            if isinstance(each, Mixed)
            else Path(None, each, Fit.UNKNOWN)
            for each in operands
        ]
        ways.append(_Way(paths, functools.partial(flag_of, chosen)))
    return ways


def _identity(number: Mixed) -> Hashable:
    return number.kind, *leaves(number)


def _any(frame: Frame, flags: Sequence[ir.Value]) -> ir.Value:
    return functools.reduce(functools.partial(frame.builder.op, "or"), flags)


def _as_constants(frame: Frame, number: Mixed) -> list[Path]:
    """Its paths, with one for each value of a float that can only be zero, nan or infinite."""
    op, found = frame.builder.op, []

    def holds(narrow: ir.Value, item: float) -> ir.Value:
        narrow = frame.builder.cast(narrow, F32)
        if math.isnan(item):
            return op("ne", narrow, narrow)
        bits = (op("bitcast", each, type=ir.types.I32) for each in (narrow, ir.Const(F32, item)))
        return op("eq", *bits)

    for path in mixed.paths(number):
        flag, value, fit = path
        if fit > Fit.SPECIAL or known(value) is not None or isinstance(number.narrow, Complex):
            found.append(path)
            continue
        assert flag is not None
        for item in _SPECIALS[: 3 if fit is Fit.ZERO else None]:
            is_it = op("and", flag, holds(number.narrow, item))
            found.append(Path(is_it, mixed.constant(class_of(value)(item)), fit))
    return found


def _is_as_narrow(operation: Operation, paths: Sequence[Path], narrows: Sequence[Plain]) -> bool:
    """Whether the operands are converted to what the narrow ones are converted to."""
    kinds, own = [class_of(n) for n in narrows], [class_of(path.value) for path in paths]
    changed = [
        (path.fit, kind) for path, kind in zip(paths, kinds, strict=True) if path.flag is not None
    ]
    is_whole = all(np.dtype(kind).kind in "biu" for kind in kinds)
    if not operation.name:
        return False
    if operation.name in _COMPARISONS and is_whole:
        return all(fit <= Fit.EXACT for fit, _ in changed)
    common = mixed.common_class(*kinds)
    if common is None or mixed.common_class(*own) is not common:
        return False
    if not (operation.promotes or all(kind in (common, np.bool_, *PYTHONS) for kind in kinds)):
        return False
    return all(fit <= Fit.EXACT or (kind is common and not is_whole) for fit, kind in changed)


def _is_narrow_once_checked(
    frame: Frame, operation: Operation, way: _Way, narrows: Sequence[Plain]
) -> bool:
    """Where a Python int meets its own narrow type, checks that it fits."""
    if operation.name not in _IN_THE_INTEGERS_TYPE or not operation.promotes:
        return False
    (first, other), kinds = narrows, {class_of(value) for value in way.values}
    if not (isinstance(first, ir.Value) and first.type.is_integer and not first.type.weak):
        return False
    if class_of(other) is not class_of(first) or kinds != {int, class_of(first)}:
        return False
    if frame.checked:
        (value,) = (leaves(each)[0] for each in way.values if class_of(each) is int)
        require_fit(frame, value, first.type, way.flag())
    return True


def _side_by_side(
    frame: Frame, operation: Operation, narrows: Sequence[Plain], ways: Sequence[_Way]
) -> AnyValue | None:
    """None if some way needs a branch."""
    result, is_total = _watched(frame, operation, narrows)
    if not isinstance(result, ir.Value | Complex) or not frame.builder.reachable:
        return None
    kind, outcomes = class_of(result), []
    for way in ways:
        outcome = _folded(frame, operation, way, narrows, result)
        if outcome is None and is_total:
            outcome = _speculated(frame, operation, way, narrows, kind)
        if outcome is None:
            return None
        own = class_of(outcome.value)
        if not mixed.is_narrower(kind, than=own) and mixed.common_class(kind, own) is not kind:
            return None
        outcomes.append(outcome)
    others = []
    for way, (value, fit, is_mirrored) in zip(ways, outcomes, strict=True):
        if not is_mirrored:
            result = mixed.selected(frame, way.flag(), mixed.converted(frame, value, kind), result)
        if mixed.is_narrower(kind, than=class_of(value)):
            others.append(Path(way.flag(), value, fit))
    return mixed.make(frame, result, others)


def _watched(
    frame: Frame, operation: Operation, values: Sequence[Plain]
) -> tuple[AnyValue | None, bool]:
    """The result, and whether it took only operations that are quick and cannot fail."""
    before = len(frame.builder.statements)
    try:
        result = operation.apply(*values)
    except Unreachable:
        return None, False
    emitted = frame.builder.statements[before:]
    return result, all(isinstance(each, ir.Op) and each.name in _TOTAL for each in emitted)


def _evaluated(operation: Operation, items: Sequence[Any], *, overflow: Any) -> Any:
    """The exception, if Python raises one."""
    assert operation.python is not None
    try:
        with np.errstate(over=overflow, divide=overflow, invalid="ignore", under="ignore"):
            result = operation.python(*items)
    except (ArithmeticError, TypeError, ValueError) as error:
        return error
    result = result[()] if isinstance(result, np.ndarray) else result
    if type(result) is complex and operation.name == "pow" and complex not in map(type, items):
        return ValueError()  # a kernel's power of real numbers is real
    return result


def _folded(
    frame: Frame, operation: Operation, way: _Way, narrows: Sequence[Plain], result: Plain
) -> _Outcome | None:
    """Where all the operands are constants, and the narrow operation does not fail on them."""
    items, kind = [known(value) for value in way.values], class_of(result)
    if operation.python is None or any(item is None for item in items):
        return None
    is_whole = all(isinstance(item, int | np.integer) for item in items)
    if is_whole and operation.name in ("pow", "lshift") and abs(items[-1]) > _GREATEST_EXPONENT:
        return None
    rounded = [mixed.item_as(item, class_of(n)) for item, n in zip(items, narrows, strict=True)]
    has_floats = any(isinstance(item, np.inexact) for item in rounded)
    is_exact = all(path.flag is None or path.fit <= Fit.EXACT for path in way.paths)
    own = _evaluated(operation, items, overflow="ignore" if has_floats else "raise")
    expected = _evaluated(operation, rounded, overflow="ignore" if has_floats else "raise")
    is_float = np.dtype(kind).kind == "f"
    if isinstance(own, ArithmeticError | ValueError) and is_float and is_exact:
        return _where_python_raises(frame, result)
    if isinstance(own, Exception) or (isinstance(expected, Exception) and not is_float):
        return None
    if not isinstance(own, int | float | complex | np.number | np.bool_):
        return None
    if type(own) is int and not INT.min <= own <= INT.max:
        return None
    fit = mixed.fit_of(own, kind)
    if is_whole and operation.name == "pow" and fit is Fit.UNKNOWN:
        return None  # NumPy wraps that in silence, where overflow="raise" would not
    is_sure = operation.name in _AS_IN_NUMPY and not isinstance(result, Complex)
    is_sure |= is_exact and (fit <= Fit.SPECIAL or own == 1) and all(map(_is_trivial, items[:1]))
    is_sure |= is_exact and np.dtype(kind).kind in "biu" and not has_floats
    is_mirrored = (
        is_sure
        and not isinstance(expected, Exception)
        and repr(mixed.item_as(own, kind)) == repr(mixed.item_as(expected, kind))
    )
    return _Outcome(mixed.constant(own), fit, is_mirrored)


def _is_trivial(item: Any) -> bool:
    return bool(item in (0, 1) or not np.isfinite(complex(item)))


def _where_python_raises(frame: Frame, result: Plain) -> _Outcome:
    """A kernel gives inf or nan there, in either type."""
    kind = class_of(result)
    value = mixed.converted(frame, result, float) if mixed.is_narrower(kind, than=float) else result
    return _Outcome(value, Fit.SPECIAL, is_mirrored=True)


def _speculated(
    frame: Frame, operation: Operation, way: _Way, narrows: Sequence[Plain], kind: type
) -> _Outcome | None:
    values = way.values
    is_zero = [known(value) == 0 for value in values]
    if operation.name == "truediv" and any(is_zero):  # so two ints need no exact division
        values = [mixed.converted(frame, v, float) if class_of(v) is int else v for v in values]
    value, is_pure = _watched(frame, operation, _unless_refused(frame, values))
    if not (is_pure and isinstance(value, ir.Value | Complex)):
        return None
    narrow = mixed.common_class(*map(class_of, narrows))
    if narrow not in (np.float16, np.float32, np.float64) or isinstance(value, Complex):
        return _Outcome(value, Fit.UNKNOWN, is_mirrored=False)
    operands = [_Float.of(*pair, narrow) for pair in zip(way.paths, narrows, strict=True)]
    fit, is_mirrored = _foreseen(operation.name, operands)
    is_wide = mixed.common_class(*map(class_of, values)) in (float, np.float64)
    if operation.name in _COMPARISONS:
        return _Outcome(value, fit, is_mirrored and (is_wide or any(is_zero)))
    if not is_wide or class_of(value) not in (float, np.float64):
        return _Outcome(value, Fit.UNKNOWN, is_mirrored=False)
    return _Outcome(value, fit, is_mirrored and kind is narrow)


class _Float(NamedTuple):
    """What is known of an operand, once it is converted to the narrow operation's type."""

    fit: Fit
    is_moderate: bool
    """Whether it does not become zero or infinite by that."""
    is_unit: bool
    """Whether a product with it is exact."""
    is_rounded_once: bool

    @classmethod
    def of(cls, path: Path, own: Plain, narrow: type) -> "_Float":
        kind, item = class_of(path.value), known(path.value)
        if path.flag and path.fit is Fit.UNKNOWN and class_of(own) is not narrow:
            return cls(Fit.UNKNOWN, False, False, is_rounded_once=False)
        if item is not None:
            fit = Fit.ZERO if item == 0 else mixed.fit_of(item, narrow)
            is_moderate = fit <= Fit.EXACT or 0 < abs(mixed.item_as(item, narrow)) < math.inf
            return cls(fit, is_moderate, abs(item) == 1, True)
        is_bool = kind in (bool, np.bool_)
        is_exact = is_bool or (kind is not int and np.can_cast(kind, narrow))
        fit = path.fit if path.flag else Fit.EXACT if is_exact else Fit.UNKNOWN
        is_whole = np.dtype(kind).kind in "iu" and narrow is not np.float16 and not path.flag
        return cls(fit, fit <= Fit.EXACT or is_whole, is_bool, True)


def _foreseen(name: str, operands: Sequence[_Float]) -> tuple[Fit, bool]:
    """The fit of a float64 result, and whether the narrow result mirrors it."""
    if name in ("neg", "pos", "abs"):
        return operands[0].fit, True
    is_exact = all(operand.fit <= Fit.EXACT for operand in operands)
    if name not in (*_ROUNDED_ONCE, *_COMPARISONS):
        return Fit.UNKNOWN, False
    best, other = sorted(operands)
    is_special = best.fit <= Fit.SPECIAL
    if name in _COMPARISONS:
        return Fit.EXACT, is_exact or (is_special and other.is_moderate)
    if name in ("add", "sub"):
        is_mirrored = is_exact or (is_special and other.is_moderate)
        is_mirrored |= best.fit is Fit.ZERO and other.is_rounded_once
        return other.fit if is_special else Fit.UNKNOWN, is_mirrored
    if is_special:
        is_zero = operands[0].fit is Fit.ZERO or (name == "mul" and best.fit is Fit.ZERO)
        return Fit.ZERO if is_zero else Fit.SPECIAL, other.is_moderate
    for unit, factor in (operands[::-1], operands)[: 2 if name == "mul" else 1]:
        if unit.is_unit:
            return factor.fit, is_exact
    return Fit.UNKNOWN, is_exact


def _unless_refused(frame: Frame, values: Sequence[Plain]) -> list[Plain]:
    """A constant that does not fit the integer that it meets fails on its own path alone."""
    types = [leaves(value)[0].type for value in values]
    narrow = [type for type in types if type.is_integer and not type.weak]
    return [
        frame.builder.emit("cast", [value], [INT])[0]
        if isinstance(value, ir.Const)
        and value.type is INT
        and any(not type.min <= value.exact <= type.max for type in narrow)
        else value
        for value in values
    ]


def _in_branches(
    frame: Frame, operation: Operation, narrows: Sequence[Plain], ways: Sequence[_Way]
) -> AnyValue:
    flags, results = [way.flag() for way in ways], []

    def on_narrows() -> AnyValue:
        results.append(operation.apply(*narrows))
        return results[0]

    def on_way(at: int) -> AnyValue:
        value = operation.apply(*_unless_refused(frame, ways[at].values))
        if not (results and mixed.are_numeric(pair := [value, results[0]])):
            return value
        own, narrow = map(mixed.narrow_of, pair)
        if not mixed.is_narrower(kind := class_of(narrow), than=class_of(own)):
            return value
        path = Path(boolean(True), own, Fit.UNKNOWN)
        return mixed.make(frame, mixed.converted(frame, own, kind), [path])

    def from_way(at: int) -> AnyValue:
        if at == len(ways) - 1:
            return on_way(at)
        return choose(frame, flags[at], lambda: on_way(at), lambda: from_way(at + 1))

    is_narrow = frame.builder.op("not", _any(frame, flags))
    return choose(frame, is_narrow, on_narrows, lambda: from_way(0))
