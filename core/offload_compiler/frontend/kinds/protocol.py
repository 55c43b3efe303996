"""What a kernel can ask of a value. Each kind of value answers in a subclass of `Kind`.

The rest of the front end finds it with `kind_of`, and so names no kind itself.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, ClassVar, Generic, TypeVar

from offload_compiler import ir
from offload_compiler.frontend import signatures
from offload_compiler.frontend.frame import Frame, Handler
from offload_compiler.frontend.refusals import Refusal, unusable
from offload_compiler.frontend.values import AnyValue, Iteration, Key, Struct, describe

V = TypeVar("V", bound=AnyValue)
Keywords = Mapping[str, AnyValue]

_KINDS: dict[type, Kind[Any]] = {}


class Kind(Generic[V]):
    """`class Ranges(Kind[Range], of=[Range])` serves those classes and their subclasses.

    What a kind leaves out is refused, or declined where the answer may be None.
    """

    priority: ClassVar[int] = 0
    """Of an operator's two operands, the kind with the higher one is asked first."""
    methods: ClassVar[Mapping[str, Handler]] = MappingProxyType({})
    """Each takes the Frame, the value, and then the call's own arguments."""
    takes_one_key: ClassVar[bool] = False
    """Whether `value[a, b]` has one key, which is a tuple."""
    holds_lists: ClassVar[bool] = False
    """Whether it takes a list as itself. Otherwise one whose items are known comes as a Struct."""

    def __init_subclass__(cls, of: Sequence[type] = ()) -> None:
        super().__init_subclass__()
        _KINDS.update(dict.fromkeys(of, cls()))

    def python_class(self, value: V) -> type:
        raise unusable(value, f"cannot take the type of {describe(value)}")

    def truth(self, frame: Frame, value: V) -> ir.Value:
        raise unusable(value, f"{describe(value)} cannot be a condition")

    # Attributes and calls

    def get_attribute(self, frame: Frame, value: V, name: str) -> AnyValue:
        raise unusable(value, f"{describe(value)} has no attribute {name!r} in a kernel")

    def set_attribute(self, frame: Frame, value: V, name: str, new: AnyValue) -> None:
        raise Refusal(f"cannot assign to an attribute of {describe(value)}", "build a new value")

    def call(self, frame: Frame, value: V, args: Sequence[AnyValue], kwargs: Keywords) -> AnyValue:
        raise Refusal(f"{describe(value)} cannot be called")

    def call_method(
        self, frame: Frame, value: V, name: str, args: Sequence[AnyValue], kwargs: Keywords
    ) -> AnyValue:
        if name in self.methods:
            return signatures.apply(frame, self.methods[name], name, [value, *args], kwargs)
        found = self.get_attribute(frame, value, name)
        return kind_of(found).call(frame, found, args, kwargs)

    # Items

    def length(self, frame: Frame, value: V) -> ir.Value:
        raise unusable(value, f"{describe(value)} has no length")

    def get_item(self, frame: Frame, value: V, keys: Sequence[Key]) -> AnyValue:
        raise unusable(value, f"{describe(value)} cannot be indexed")

    def set_item(self, frame: Frame, value: V, keys: Sequence[Key], new: AnyValue) -> None:
        raise unusable(value, f"cannot assign to an item of {describe(value)}")

    def delete_item(self, frame: Frame, value: V, keys: Sequence[Key]) -> None:
        raise Refusal(
            f"cannot delete that from {describe(value)}",
            "del takes one item of a list or a dict that the kernel has made",
        )

    def is_part_of(self, value: V, item: AnyValue) -> bool:
        """Whether what `get_item` gave is the value's own memory, so that `+=` has set it."""
        return False

    def contains(self, frame: Frame, value: V, item: AnyValue) -> ir.Value:
        raise unusable(value, f"`in` takes a tuple, a list or a dict, not {describe(value)}")

    def iterate(self, frame: Frame, value: V) -> Iteration | None:
        return None

    def iterate_for_reversal(self, frame: Frame, value: V) -> Iteration | None:
        return self.iterate(frame, value)

    def has_fixed_items(self, value: V) -> bool:
        """Whether `unpack` is the better way to them, since each may have a type of its own."""
        return False

    def unpack(self, frame: Frame, value: V, count: int | None) -> Sequence[AnyValue]:
        """All its items. `count` is how many the caller needs, if it knows."""
        raise unusable(value, f"cannot unpack {describe(value)}")

    def snapshot(self, frame: Frame, value: V) -> AnyValue:
        """A sequence of its items, which later writes cannot change."""
        return value

    def in_any_order(self, frame: Frame, value: V) -> AnyValue:
        """Something to loop over, for a use to which the order makes no difference."""
        return value

    # As an item of a container, which stores its leaves

    def check_item(self, value: V) -> None:
        """Refuse it if its leaves are not all there is to it."""

    def hash(self, frame: Frame, value: V) -> ir.Value:
        """A uint64, which is the same for all values that equal it, of any kind."""
        raise Refusal(f"{describe(value)} cannot be a key, or in a set", "use numbers or tuples")

    # Operators, by their names in the module `operator`. With None, the other operand is asked.

    def unary(self, frame: Frame, name: str, value: V) -> AnyValue | None:
        return None

    def binary(self, frame: Frame, name: str, left: AnyValue, right: AnyValue) -> AnyValue | None:
        """Either operand may be the one of this kind."""
        return None

    def compare(self, frame: Frame, name: str, left: AnyValue, right: AnyValue) -> AnyValue | None:
        return None

    def in_place(self, frame: Frame, name: str, left: V, right: AnyValue) -> AnyValue | None:
        """With None, `a += b` is `a = a + b`."""
        return None

    def is_identical(self, frame: Frame, left: AnyValue, right: AnyValue) -> ir.Value | None:
        return None

    # Where paths meet

    def lifted(self, frame: Frame, values: Sequence[AnyValue]) -> Sequence[AnyValue] | None:
        """Each in one structure that can hold them all. At least one is of this kind."""
        return None


def kind_of(value: AnyValue) -> Kind[Any]:
    """A plain tuple's and a plain list's go by Python's own classes."""
    key = value.kind if type(value) is Struct and value.kind in (tuple, list) else type(value)
    if key not in _KINDS:
        _KINDS[key] = next((_KINDS[base] for base in key.__mro__ if base in _KINDS), _NO_KIND)
    return _KINDS[key]


def kinds_of(*values: AnyValue) -> Iterator[Kind[Any]]:
    """Each once, in the order in which they are asked."""
    return iter(sorted(dict.fromkeys(map(kind_of, values)), key=lambda kind: -kind.priority))


_NO_KIND: Kind[Any] = Kind()
