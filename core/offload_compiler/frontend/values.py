"""What an expression evaluates to while compiling: IR scalars, and things made of them."""

from __future__ import annotations

import enum
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from offload_compiler import ir
from offload_compiler.api.classes import is_mutable_class
from offload_compiler.ir import types


@dataclass(frozen=True, eq=False)
class Composite:
    """A value made of others. Two merge item by item, if they have one class and one `kind`."""

    kind: Any
    items: tuple[AnyValue, ...]

    @property
    def is_sequence(self) -> bool:
        """Whether it is a tuple or a list."""
        return False

    def structure(self) -> Hashable:
        """What two of one class must share to merge."""
        return self.kind  # type: ignore[no-any-return]

    def generalised(self) -> AnyValue:
        return replace(self, items=tuple(map(generalised, self.items)))

    def describe(self) -> str:
        return str(self.kind)

    def cure(self) -> str:
        """For where it cannot be used."""
        return ""


@dataclass(frozen=True, eq=False)
class Struct(Composite):
    """A tuple, a NamedTuple, a dataclass, or a list that the kernel can only read."""

    kind: type

    @property
    def is_sequence(self) -> bool:
        return issubclass(self.kind, tuple | list)

    def describe(self) -> str:
        if is_mutable_class(self.kind):
            return f"a {self.kind.__name__}"
        if self.kind is list:
            return f"a list of {len(self.items)}"
        name = "" if self.kind is tuple else self.kind.__name__
        return f"{name}({', '.join(map(describe, self.items))})"

    def cure(self) -> str:
        ignored = ", ".join(name for name in _NEVER_CALLED if hasattr(self.kind, name))
        advice = "call a method of your own instead"
        return ignored and f"a kernel does not call {self.kind.__name__}'s {ignored}; {advice}"


class Form:
    """A value that stands for all those with its structure and its types."""

    def __init__(self, like: AnyValue) -> None:
        self.like = like
        self._outline = skeleton(like), *(leaf.type for leaf in leaves(like))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Form) and other._outline == self._outline

    def __hash__(self) -> int:
        return hash(self._outline)


@dataclass(frozen=True, eq=False)
class Lookup(Composite):
    """A dict whose keys are known at compile time."""

    kind: tuple[Any, ...]
    """Its keys."""

    def describe(self) -> str:
        return "a dict"


@dataclass(frozen=True, eq=False)
class Member(Composite):
    """Of an Enum. Its only item is its position."""

    kind: type[enum.Enum]
    items: tuple[ir.Value]

    def describe(self) -> str:
        return f"a {self.kind.__name__}"

    def cure(self) -> str:
        return "take its .value, or make it an IntEnum"


@dataclass(frozen=True, eq=False)
class Complex(Composite):
    """Its parts are Python floats, float32 or float64."""

    kind: None
    items: tuple[ir.Value, ir.Value]

    def describe(self) -> str:
        return complex_class(self).__name__

    def cure(self) -> str:
        return "take its .real or abs(), or use cmath's or NumPy's function"


@dataclass(frozen=True, eq=False)
class Time(Composite):
    """A datetime64 or a timedelta64. Its only item counts its units, in an int64."""

    kind: np.dtype[Any]
    items: tuple[ir.Value]

    def cure(self) -> str:
        return "divide a difference by np.timedelta64(1, unit), or use .astype(np.int64)"


class Fit(enum.IntEnum):
    """How well a narrower type holds a number. Each takes in those before it."""

    ZERO = enum.auto()
    """It is a float that is zero or nan."""
    SPECIAL = enum.auto()
    """It is that, or infinite."""
    EXACT = enum.auto()
    UNKNOWN = enum.auto()


class Case(NamedTuple):
    """What a Mixed is on some of its paths."""

    kind: type
    """The number's class."""
    fit: Fit
    constant: str = ""
    """Its repr, if it is known at compile time."""


@dataclass(frozen=True, eq=False)
class Mixed(Composite):
    """A narrow NumPy number on some paths, and a Python number on others. See `mixed`.

    Its items are the narrow number, a flag for each case, and the values that are no constants.
    """

    kind: tuple[Case, ...]

    @property
    def narrow(self) -> ir.Value | Complex:
        """Where a flag is set, it holds that case's value, converted."""
        assert isinstance(self.items[0], ir.Value | Complex)
        return self.items[0]

    @property
    def is_exact(self) -> bool:
        """Whether the narrow number has the right value on every path."""
        return all(case.fit <= Fit.EXACT for case in self.kind)

    def describe(self) -> str:
        return describe(self.narrow)

    def cure(self) -> str:
        return "it is a Python number on some paths: convert it, as with float() or ol.f32()"


@dataclass(frozen=True, eq=False)
class Field(Composite, ABC):
    """Of a mutable dataclass. Only reading it gives its value."""

    @abstractmethod
    def read(self, frame: Any) -> AnyValue: ...


@dataclass(frozen=True, eq=False)
class Range(Composite):
    """Its items are its start, its stop and its step."""

    kind: str = "a range"
    items: tuple[AnyValue, ...] = ()


@dataclass(frozen=True, eq=False)
class Bounds(Composite):
    """What `slice()` gives. Its items are its start, its stop and its step."""

    kind: str = "a slice"
    items: tuple[AnyValue, ...] = ()


@dataclass(frozen=True, eq=False)
class Flat(Composite):
    """`a.flat`. Its items are the array and its size."""

    kind: str = "an array's .flat"
    items: tuple[AnyValue, ...] = ()

    def cure(self) -> str:
        return "use .ravel()"


@dataclass(frozen=True, eq=False)
class Axisless(Composite):
    """An array with no axes, which is only read. Its only item is its number."""

    kind: str = "an array with no axes"
    items: tuple[AnyValue, ...] = ()

    def cure(self) -> str:
        return "convert it, as with float()"


@dataclass(frozen=True, eq=False)
class Maybe(Composite):
    """None on some paths. Its items are whether it is not, and then its value."""

    kind: None
    items: tuple[ir.Value, AnyValue]

    def describe(self) -> str:
        return f"{describe(self.items[1])} or None"

    def cure(self) -> str:
        return "it may be None: give it a value on every path, or test it with `is None`"


@dataclass(frozen=True, eq=False)
class Jagged(Composite):
    """A list or a record of a jagged array. Its last item is the layout that it is a part of."""

    kind: str

    def generalised(self) -> AnyValue:
        return rebuild(self, (v if is_fixed(v) else ir.Value(v.type) for v in leaves(self)))

    def cure(self) -> str:
        return "loop over it, index it, or take a field"


@dataclass(frozen=True, eq=False)
class Column(Jagged):
    """A list of numbers that are not side by side. NumPy's functions and operators gather it."""


class Parameter(ir.Value):
    """Of the function that is being translated."""

    __slots__ = ("argument",)

    def __init__(self, type: ir.Type, argument: Parameter | None = None) -> None:
        super().__init__(type)
        self.argument = argument
        """The kernel's own that it is in every call, if it is one. Floats are not followed."""


def is_fixed(leaf: ir.Value) -> bool:
    """Whether it has one value, which all of the function can see."""
    return isinstance(leaf, ir.Const | Parameter)


def blank(like: AnyValue) -> AnyValue:
    """What stands in on a path that has no such value. It is never used."""
    return rebuild(like, (v if is_fixed(v) else ir.Builder.const(v.type, 0) for v in leaves(like)))


def generalised(value: AnyValue) -> AnyValue:
    """Numbers are expected to change. An array's place and extents are worth hoping to keep."""
    if isinstance(value, Composite):
        return value.generalised()
    if isinstance(value, MaybeBound):
        return MaybeBound(ir.Value(value.is_bound.type), generalised(value.value))
    keeps = not isinstance(value, ir.Value)
    return rebuild(value, (v if keeps and is_fixed(v) else ir.Value(v.type) for v in leaves(value)))


def bound_value(value: AnyValue) -> AnyValue:
    """What a variable holds on the paths that have assigned it."""
    return value.value if isinstance(value, MaybeBound) else value


def unbound(like: AnyValue) -> MaybeBound:
    """A variable that has been deleted."""
    return MaybeBound(boolean(False), bound_value(like))


def extents_in(value: AnyValue) -> list[ir.Value]:
    """Of all the arrays in it."""
    value = bound_value(value)
    parts = [value, *(item for part in composites(value) for item in part.items)]
    return [extent for part in parts for extent in shape_of(part)]


def is_none(value: object) -> bool:
    return isinstance(value, Static) and value.item is None


class Table(ir.Const):
    """The address of a captured array, whose bytes are the value."""

    __slots__ = ()


@dataclass(frozen=True, eq=False)
class View:
    """An array, or with no axes and a structured dtype, one record of it."""

    dtype: np.dtype[Any]
    base: ir.Value
    offset: ir.Value
    shape: tuple[ir.Value, ...]
    strides: tuple[ir.Value, ...]
    is_writeable: bool = True
    identity: ir.Value | None = field(default=None, init=False)
    """Tells Python's objects apart, in a region of `ol.jit`. A view that is made of it has none."""

    def identified(self, identity: ir.Value | None) -> View:
        """Python's same object, if the number is the same and not 0."""
        made = View(self.dtype, self.base, self.offset, self.shape, self.strides, self.is_writeable)
        object.__setattr__(made, "identity", identity)
        return made


@dataclass(frozen=True, eq=False)
class Static:
    """An object that exists only while compiling: None, text, a dtype, a function or a class."""

    item: Any


@dataclass(frozen=True, eq=False)
class MaybeBound:
    """A variable that only some paths have assigned."""

    is_bound: ir.Value
    value: AnyValue


AnyValue = ir.Value | Composite | View | Static | MaybeBound

Number = ir.Value | Complex | Time


class Slice(NamedTuple):
    start: AnyValue | None
    stop: AnyValue | None
    step: AnyValue | None


Key = AnyValue | Slice


NONE = Static(None)

_NEVER_CALLED = (
    *("__index__", "__float__", "__round__", "__floor__", "__ceil__", "__trunc__", "__divmod__"),
    *("__array__", "__array_ufunc__", "__array_function__"),
)


def integer(value: int) -> ir.Const:
    return ir.Const(types.INT, ir.Builder.const(types.INT, value).value, exact=value)


def boolean(value: object) -> ir.Const:
    return ir.Const(types.WEAK_BOOL, bool(value))


def as_tuple(*items: AnyValue) -> Struct:
    return Struct(tuple, items)


def complex_class(value: Complex) -> type:
    part = value.items[0].type
    return complex if part.weak else np.complex64 if part is types.F32 else np.complex128


def shape_of(value: AnyValue) -> tuple[ir.Value, ...]:
    """Empty for what is no array."""
    return value.shape if isinstance(value, View) else ()


def is_sequence(value: AnyValue) -> bool:
    """Whether it is a tuple or a list."""
    return isinstance(value, Composite) and value.is_sequence


def composites(value: AnyValue) -> Iterator[Composite]:
    """Those in the value, at any depth."""
    if isinstance(value, MaybeBound):
        yield from composites(value.value)
    elif isinstance(value, Composite):
        yield value
        for item in value.items:
            yield from composites(item)


def transform(value: AnyValue, change: Callable[[Composite], AnyValue]) -> AnyValue:
    """With each composite changed, from the inside out."""
    if isinstance(value, MaybeBound):
        return replace(value, value=transform(value.value, change))
    if not isinstance(value, Composite):
        return value
    return change(replace(value, items=tuple([transform(item, change) for item in value.items])))


def leaves(value: AnyValue) -> list[ir.Value]:
    match value:
        case Composite():
            return [leaf for item in value.items for leaf in leaves(item)]
        case View():
            parts = [value.base, value.offset, *value.shape, *value.strides]
            return parts if value.identity is None else [*parts, value.identity]
        case MaybeBound():
            return [value.is_bound, *leaves(value.value)]
        case Static():
            return []
    return [value]


def rebuild(like: AnyValue, parts: Iterator[ir.Value]) -> AnyValue:
    """The inverse of `leaves`."""
    match like:
        case Composite():
            return replace(like, items=tuple([rebuild(item, parts) for item in like.items]))
        case View():
            base, offset = next(parts), next(parts)
            shape = tuple([next(parts) for _ in like.shape])
            strides = tuple([next(parts) for _ in like.shape])
            view = View(like.dtype, base, offset, shape, strides, like.is_writeable)
            return view if like.identity is None else view.identified(next(parts))
        case MaybeBound():
            return MaybeBound(next(parts), rebuild(like.value, parts))
        case Static():
            return like
    return next(parts)


def skeleton(value: AnyValue) -> object:
    """All of a value but its leaves, in a form that can be hashed."""
    match value:
        case Composite():
            return type(value), value.structure(), tuple(map(skeleton, value.items))
        case View():
            return "view", value.dtype, len(value.shape), value.is_writeable, not value.identity
        case MaybeBound():
            return "maybe", skeleton(value.value)
        case Static():
            # A key holds on to what the compiler has made, or a later object could get its id.
            kind: Any = type(value.item)
            is_key = issubclass(kind, str | np.dtype) or kind.__hash__ is object.__hash__
            return "static", kind, value.item if is_key else id(value.item)
    return "scalar"


def rough_outline(value: AnyValue) -> object:
    """Its skeleton, with its leaves' types and which of them are fixed."""
    return skeleton(value), [(leaf.type, is_fixed(leaf)) for leaf in leaves(value)]


def outline(value: AnyValue) -> Hashable:
    """Its skeleton, with its leaves' types and which of them are fixed at what."""
    parts = (
        (v.type, repr(v.exact) if isinstance(v, ir.Const) else v if is_fixed(v) else None)
        for v in leaves(value)
    )
    return skeleton(value), *parts


def describe(value: AnyValue) -> str:
    """A value's type, for messages."""
    match value:
        case Composite():
            return value.describe()
        case View():
            space = "" if value.base.type is types.GLOBAL else value.base.type.name.split()[0] + " "
            if value.dtype.names and not value.shape:
                return "a record"
            return f"a {len(value.shape)}-D {space}array of {value.dtype}"
        case MaybeBound():
            return describe(value.value)
        case Static(item=item):
            if item is None or hasattr(item, "__name__"):
                return str(getattr(item, "__name__", None))
            return (
                "a captured array" if isinstance(item, np.ndarray) else f"a {type(item).__name__}"
            )
    return value.type.name


Holds = Callable[[ir.Value], ir.Value | None]


class Iteration(NamedTuple):
    start: ir.Value
    stop: ir.Value
    step: ir.Value
    item: Callable[[ir.Value], AnyValue | Iteration]
    """For a value of the counter: the item, or a loop within this one."""
    holds: Holds | None = None
    """Whether it has an item there, if the loop itself can move the stop. None if it has not."""
