"""Numbers that are Python's on some paths, and of a narrower NumPy type on others.

After `best = 0.1 if c else x[i]`, with `x` of float32, `best` is a Mixed: a float32, and a flag
that is set where it is really the Python float 0.1. There the float32 holds 0.1 rounded, which is
all that arithmetic with another float32 or a store to one needs. So in most kernels nothing reads
the flag, and it is dropped. `distribute` has the operations that do read it.

A case may also be a 64-bit NumPy number that an operation made of a Python one, as np.sqrt does.
In a region of `ol.jit` that hands numbers to Python, an integer that meets a float is a case too.
"""

from __future__ import annotations

import ast
import cmath
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from offload_compiler import ir
from offload_compiler.frontend.constants import from_python
from offload_compiler.frontend.frame import Frame, is_ours
from offload_compiler.frontend.refusals import dtype_of
from offload_compiler.frontend.values import (
    AnyValue,
    Case,
    Complex,
    Composite,
    Fit,
    Mixed,
    boolean,
    complex_class,
    composites,
    leaves,
    rebuild,
    transform,
)
from offload_compiler.ir import types

Plain = ir.Value | Complex
Numeric = ir.Value | Complex | Mixed

PYTHONS = (bool, int, float, complex)
MOST_CONSTANTS = 3
"""Of one class, after a merge. Any more become one case, whose value is found at run time."""

_SHORT_FLOATS = (np.float16, np.float32, np.complex64)
_DOUBLES = (float, np.float64)
_SHORT = (np.int8, np.int16, np.int32, np.uint8, np.uint16, np.uint32, np.uint64, *_SHORT_FLOATS)
_NARROWER: dict[type, tuple[type, ...]] = {
    **dict.fromkeys((bool, int, np.int64), (*_SHORT, *_DOUBLES)),
    **dict.fromkeys((float, np.float64), _SHORT_FLOATS),
    **dict.fromkeys((complex, np.complex128), (np.complex64,)),
}
_CONTAINERS = tuple(
    f"offload_compiler.stdlib.{name}" for name in ("sequences", "dicts", "sets", "heaps", "results")
)


class Path(NamedTuple):
    """One of the things that a number may be."""

    flag: ir.Value | None
    """None for a plain number, and for a Mixed where none of its flags is set."""
    value: Plain
    fit: Fit


class Deferred(ir.Value):
    """A leaf that takes code to find. That is emitted where the path arrives at the merge."""

    __slots__ = ("make",)

    def __init__(self, type: ir.Type, make: Callable[[], ir.Value]) -> None:
        super().__init__(type)
        self.make = make


def keeps_python_numbers(frame: Frame) -> bool:
    """Not in our own NumPy and math functions, whose results are never Python's numbers."""
    if frame.is_merging_items:
        return True
    if frame.unit.library_depth or frame.numba:
        return False
    return not is_ours(frame.function) or frame.function.__module__ in _CONTAINERS


def are_numeric(values: Sequence[AnyValue]) -> TypeGuard[Sequence[Numeric]]:
    return all(
        isinstance(v, Complex | Mixed) or (isinstance(v, ir.Value) and not v.type.is_pointer)
        for v in values
    )


def is_narrower(narrow: type, than: type) -> bool:
    return narrow in _NARROWER.get(than, ())


def class_of(number: Plain) -> type:
    return complex_class(number) if isinstance(number, Complex) else _class_of_type(number.type)


@functools.cache
def _class_of_type(type_: ir.Type) -> type:
    zero = type_.dtype.type(0)
    return type(zero.item() if type_.weak else zero)


@functools.cache
def common_class(*kinds: type) -> type | None:
    """None for integers that have only a float in common."""
    if all(kind in PYTHONS for kind in kinds):
        return max(kinds, key=PYTHONS.index)
    dtype: np.dtype[Any] = np.result_type(*(kind(0) for kind in kinds))
    is_exact = dtype.kind != "f" or any(np.dtype(kind).kind == "f" for kind in kinds)
    return dtype.type if is_exact else None


def constant(item: Any) -> Plain:
    value = from_python(item)
    assert isinstance(value, ir.Value | Complex)
    return value


def known(number: Plain) -> Any:
    """The Python or NumPy number that it is, or None if it is no constant."""
    parts = [leaf.exact for leaf in leaves(number) if isinstance(leaf, ir.Const)]
    if len(parts) < len(leaves(number)):
        return None
    return class_of(number)(complex(*parts) if isinstance(number, Complex) else parts[0])


def item_as(item: Any, kind: type) -> Any:
    """Converted as `converted` does."""
    if np.dtype(kind).kind in "iu":
        return kind(ir.Builder.const(leaves(constant(kind(0)))[0].type, int(item)).value)
    if isinstance(item, int) and item.bit_length() >= 1024:
        item = np.inf if item > 0 else -np.inf
    with np.errstate(all="ignore"):
        return kind(item)


def converted(frame: Frame, number: Plain, kind: type) -> Plain:
    """With no check: an integer wraps."""
    if class_of(number) is kind:
        return number
    if (item := known(number)) is not None:
        return constant(item_as(item, kind))
    zero = constant(kind(0))
    parts = zip([*leaves(number), *leaves(zero)[1:]], leaves(zero), strict=False)
    return _like(zero, (frame.builder.cast(part, to.type) for part, to in parts))


def _like(number: Plain, parts: Iterable[ir.Value]) -> Plain:
    made = rebuild(number, iter(parts))
    assert isinstance(made, ir.Value | Complex)
    return made


def selected(frame: Frame, flag: ir.Value, first: Plain, second: Plain) -> Plain:
    """Of two numbers of one class."""
    pairs = zip(leaves(first), leaves(second), strict=True)
    return _like(first, (frame.builder.op("select", flag, *pair) for pair in pairs))


def _in_python(item: Any) -> Any:
    return item.item() if isinstance(item, np.generic) else item


def fit_of(item: Any, narrow: type) -> Fit:
    item = _in_python(item)
    if isinstance(item, float) and (item == 0 or not cmath.isfinite(item)):
        return Fit.SPECIAL if cmath.isinf(item) else Fit.ZERO
    return Fit.EXACT if _in_python(item_as(item, narrow)) == item else Fit.UNKNOWN


def paths(number: Mixed) -> list[Path]:
    """Those with a flag. At most one of these is set."""
    flags, values = (
        number.items[1 : 1 + len(number.kind)],
        iter(number.items[1 + len(number.kind) :]),
    )
    found = []
    for case, flag in zip(number.kind, flags, strict=True):
        value = constant(constant_of(case)) if case.constant else next(values)
        assert isinstance(flag, ir.Value)
        assert isinstance(value, ir.Value | Complex)
        found.append(Path(flag, value, case.fit))
    return found


def constant_of(case: Case) -> Any:
    return case.kind(ast.literal_eval(case.constant) if case.kind is bool else case.constant)


def _case(value: Plain, fit: Fit, narrow: type) -> Case:
    """A float64 counts as exact, since no type that an integer could meet it in is wider."""
    kind, item = class_of(value), known(value)
    fit = fit if item is None else fit_of(item, narrow)
    fit = min(fit, Fit.EXACT) if kind is bool or narrow in _DOUBLES else fit
    return Case(kind, fit) if item is None else Case(kind, fit, repr(_in_python(item)))


def make(frame: Frame, narrow: Plain, others: Iterable[Path]) -> Numeric:
    """`narrow` must hold each other path's value, converted, where that one's flag is set."""
    found: list[tuple[Case, ir.Value, Plain]] = []
    for flag, value, fit in others:
        assert flag is not None
        if isinstance(flag, ir.Const) and not flag.value:
            continue
        case = _case(value, fit, class_of(narrow))
        for at, (earlier, other_flag, _) in enumerate(found):
            if case.constant and case == earlier:
                flag = frame.builder.op("or", other_flag, flag)
                del found[at]
                break
        found.append((case, flag, value))
    if not found:
        return narrow
    cases, flags, _ = zip(*found, strict=True)
    made = Mixed(cases, (narrow, *flags, *(value for c, _, value in found if not c.constant)))
    if len(cases) <= 2 * MOST_CONSTANTS:
        return made
    fewer = _fitted(frame, made, class_of(narrow), _joined(cases))
    return _mixed(rebuild(fewer, map(computed, leaves(fewer))))


def _mixed(value: AnyValue) -> Mixed:
    assert isinstance(value, Mixed)
    return value


def computed(leaf: ir.Value) -> ir.Value:
    return leaf.make() if isinstance(leaf, Deferred) else leaf


def narrow_of(number: Numeric) -> Plain:
    return number.narrow if isinstance(number, Mixed) else number


def as_class(frame: Frame, number: Numeric, kind: type) -> Plain:
    """Each path's own value, converted once."""
    result = converted(frame, narrow_of(number), kind)
    if isinstance(number, Mixed) and class_of(number.narrow) is not kind:
        for flag, value, fit in paths(number):
            if flag is not None and fit is Fit.UNKNOWN:
                result = selected(frame, flag, converted(frame, value, kind), result)
    return result


def exact(frame: Frame, number: Mixed) -> Plain:
    """For a use that takes one type: the narrow one if no value is lost, and else a wide one."""
    if class_of(number.narrow) is float:
        return number.narrow
    return _checked(frame, number, dtype_of(number).type)


def _checked(frame: Frame, number: Mixed, kind: type) -> Plain:
    """As `as_class`, but a Python int must fit."""
    type, op = leaves(constant(kind(0)))[0].type, frame.builder.op
    for flag, value, fit in paths(number) if type.is_integer else ():
        if flag is not None and isinstance(value, ir.Value) and fit is Fit.UNKNOWN:
            item, bounds = known(value), ir.Bounds(type.min, type.max)
            if item is not None:
                failed: ir.Value = boolean(not type.min <= item <= type.max)
            elif bounds != (value.type.min, value.type.max):
                failed = op("lies_outside", value, type=types.WEAK_BOOL, info=bounds)
            else:
                continue
            parts = ("the Python integer ", value if item is None else str(item))
            frame.fail_if(op("and", flag, failed), "OverflowError", *parts, f" does not fit {type}")
    return as_class(frame, number, kind)


def for_dtype(frame: Frame, number: Mixed, dtype: np.dtype[Any]) -> Plain:
    """A plain number that converts to `dtype` as this one does."""
    is_rounded = dtype.kind == "c" or (dtype.kind == "f" and not isinstance(number.narrow, Complex))
    return as_class(frame, number, dtype.type) if is_rounded else exact(frame, number)


def beside(frame: Frame, number: Mixed, dtypes: Sequence[np.dtype[Any]]) -> Plain:
    """As an operand among arrays, which have one dtype on all paths."""
    narrow = dtype_of(number.narrow)
    is_met = narrow in dtypes and all(np.can_cast(dtype, narrow) for dtype in dtypes)
    return number.narrow if is_met and narrow.kind in "fc" else exact(frame, number)


def plain(frame: Frame, value: AnyValue) -> AnyValue:
    """With each Mixed in it made `exact`."""
    return transform(value, lambda part: exact(frame, part) if isinstance(part, Mixed) else part)


def truth(frame: Frame, number: Mixed, test: Callable[[Frame, Plain], ir.Value]) -> ir.Value:
    narrow, result = class_of(number.narrow), test(frame, number.narrow)
    for flag, value, fit in paths(number):
        item = known(value)
        is_kept = fit <= Fit.EXACT or (item is not None and item_as(item, narrow))
        if flag is not None and not is_kept:
            own = frame.builder.cast(test(frame, value), result.type)
            result = frame.builder.op("select", flag, own, result)
    return result


def usual(number: Mixed) -> Plain:
    """A sample of the type for an array of these: the narrow one, unless an integer needs more."""
    lost = [case for case in number.kind if case.constant and case.fit is Fit.UNKNOWN]
    is_whole = dtype_of(number.narrow).kind in "iu"
    return constant(dtype_of(number).type(0)) if lost and is_whole else number.narrow


def count_in(value: AnyValue) -> int:
    return sum(isinstance(part, Mixed) for part in composites(value))


def part(frame: Frame, number: Mixed, at: int) -> Numeric:
    """The real one, or the imaginary one."""

    def of(value: Plain) -> ir.Value:
        return [*leaves(value), ir.Builder.const(leaves(value)[0].type, 0)][at]

    return make(frame, of(number.narrow), (p._replace(value=of(p.value)) for p in paths(number)))


def with_constants_only(value: AnyValue) -> AnyValue:
    """A sample for a guess: a number that is not yet known to be Mixed hides its constants."""

    def change(part: Composite) -> AnyValue:
        if not isinstance(part, Mixed):
            return part
        cases = tuple(case for case in part.kind if case.constant)
        return Mixed(cases, part.items[: 1 + len(cases)]) if cases else part.narrow

    return transform(value, change)


def in_one_form(frame: Frame, numbers: Sequence[Numeric]) -> Sequence[AnyValue]:
    """For a merge: all Mixed with the same cases, or none Mixed. Some leaves may be Deferred."""
    kinds = [class_of(narrow_of(number)) for number in numbers]
    owns = [number.kind if isinstance(number, Mixed) else () for number in numbers]
    if len(set(kinds)) == len(set(owns)) == 1:
        return numbers
    pythons = [case.kind for cases in owns for case in cases if case.kind in PYTHONS]
    if (narrow := common_class(*dict.fromkeys([*kinds, *pythons]))) is None:
        return numbers
    if narrow not in _DOUBLES:
        pairs = zip(numbers, kinds, strict=True)
        numbers = [narrow_of(number) if kind in _DOUBLES else number for number, kind in pairs]
    are_kept = keeps_python_numbers(frame) and (frame.unit.keeps_integers or narrow not in _DOUBLES)
    cases = [
        _case(path.value, path.fit, narrow)
        for number in (numbers if are_kept else ())
        for path in _arriving(number, narrow)
    ]
    if not cases:
        return [
            _deferred(narrow, functools.partial(_checked, frame, v, narrow))
            if isinstance(v, Mixed)
            else v
            for v in numbers
        ]
    return [_fitted(frame, number, narrow, _joined(cases)) for number in numbers]


def _arriving(number: Numeric, narrow: type) -> list[Path]:
    """The paths on which it must not become `narrow`."""
    found = paths(number) if isinstance(number, Mixed) else []
    if not isinstance(number, Mixed) and (class_of(number) in PYTHONS or narrow in _DOUBLES):
        found = [Path(boolean(True), number, Fit.UNKNOWN)]
    return [path for path in found if is_narrower(narrow, than=class_of(path.value))]


def _is_within(case: Case, wider: Case) -> bool:
    """An int that is written with over 64 bits stays a constant."""
    if wider.constant or case.kind is not wider.kind:
        return case == wider
    is_too_long = case.kind is int and not types.INT.min <= int(case.constant or 0) <= types.INT.max
    return case.fit <= wider.fit and not is_too_long


def _joined(cases: Sequence[Case]) -> tuple[Case, ...]:
    """Joining more never gives less, so a loop's cases settle."""
    found = []
    for kind in sorted({case.kind for case in cases}, key=repr):
        own = {case for case in cases if case.kind is kind}
        if len(own) > MOST_CONSTANTS or not all(case.constant for case in own):
            found.append(general := Case(kind, max(case.fit for case in own)))
            own = {case for case in own if not _is_within(case, general)}
        found += sorted(own, key=lambda case: case.constant)
    return tuple(found)


def _deferred(kind: type, make: Callable[[], Plain]) -> Plain:
    like = constant(kind(0))
    return _like(
        like,
        (
            Deferred(leaf.type, functools.partial(lambda at: leaves(make())[at], at))
            for at, leaf in enumerate(leaves(like))
        ),
    )


def _later(frame: Frame, number: Numeric, kind: type) -> Plain:
    if class_of(narrow_of(number)) is kind:
        return narrow_of(number)
    if not isinstance(number, Mixed) and known(number) is not None:
        return converted(frame, number, kind)
    return _deferred(kind, lambda: as_class(frame, number, kind))


def _fitted(frame: Frame, number: Numeric, narrow: type, cases: Sequence[Case]) -> Mixed:
    def any_flag(group: Sequence[Path]) -> ir.Value:
        flags = [path.flag for path in group if path.flag is not None]
        return functools.reduce(functools.partial(frame.builder.op, "or"), flags)

    def value_of(group: Sequence[Path]) -> Plain:
        value = group[0].value
        for path in group[1:]:
            value = selected(frame, any_flag([path]), path.value, value)
        return value

    flags, values, arriving = [], [], _arriving(number, narrow)
    for case in cases:
        group = [p for p in arriving if _is_within(_case(p.value, p.fit, narrow), case)]
        if len(group) > 1:
            flags.append(_deferred(bool, functools.partial(any_flag, group)))
            value = _deferred(case.kind, functools.partial(value_of, group))
        else:
            flags.append(any_flag(group) if group else boolean(False))
            value = value_of(group) if group else constant(case.kind(0))
        values += [] if case.constant else [value]
    return Mixed(tuple(cases), (_later(frame, number, narrow), *flags, *values))
