"""What exists only while compiling: None, text, dtypes, functions, classes and generators."""

from collections.abc import Sequence

import numpy as np

from offload_compiler import ir
from offload_compiler.api.callables import builtin_name
from offload_compiler.api.classes import is_kernel_class
from offload_compiler.api.freezing import Unreadable
from offload_compiler.frontend import members
from offload_compiler.frontend.constants import from_python
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.kinds import optional, records
from offload_compiler.frontend.kinds.protocol import Keywords, Kind
from offload_compiler.frontend.loops import Generator
from offload_compiler.frontend.refusals import Refusal
from offload_compiler.frontend.values import (
    AnyValue,
    Key,
    Mixed,
    Slice,
    Static,
    as_tuple,
    boolean,
    describe,
    integer,
    is_none,
    skeleton,
)
from offload_compiler.stdlib import grids


class Facts:
    """What `np.finfo` or `np.iinfo` gave, at compile time."""

    def __init__(self, info: object) -> None:
        self.info = info


def _is_comparable(value: AnyValue) -> bool:
    """Whether the cache's key covers all that an equality test could see."""
    if not isinstance(value, Static):
        return isinstance(value, ir.Value | Mixed)
    item = value.item
    is_named = is_kernel_class(item) or builtin_name(item) is not None
    return item is None or item is NotImplemented or isinstance(item, str | np.dtype) or is_named


def _is_plain(value: Static) -> bool:
    return value.item is None or isinstance(value.item, str)


class Statics(Kind[Static], of=[Static]):
    priority = -1

    def python_class(self, value: Static) -> type:
        return type(value.item) if _is_plain(value) else super().python_class(value)

    def hash(self, frame: Frame, value: Static) -> ir.Value:
        return members.NO_HASH if _is_comparable(value) else super().hash(frame, value)

    def truth(self, frame: Frame, value: Static) -> ir.Value:
        return boolean(value.item) if _is_plain(value) else super().truth(frame, value)

    def get_attribute(self, frame: Frame, value: Static, name: str) -> AnyValue:
        if is_kernel_class(value.item):
            return records.get_member(frame, value, name)
        holder = value.item.info if isinstance(value.item, Facts) else value.item
        if isinstance(value.item, np.dtype | Facts) and hasattr(holder, name):
            return from_python(getattr(holder, name))
        is_array = isinstance(holder, np.ndarray | Unreadable) or hasattr(holder, "__dlpack__")
        if not is_array and holder is not None and builtin_name(holder) is None:
            raise Refusal(
                f"cannot read {name!r} of {describe(value)} here",
                "read it straight from the captured name, as in config.step, or use a frozen "
                "dataclass or a NamedTuple",
            )
        return super().get_attribute(frame, value, name)

    def call(
        self, frame: Frame, value: Static, args: Sequence[AnyValue], kwargs: Keywords
    ) -> AnyValue:
        return frame.unit.call(frame, value.item, args, kwargs)

    def call_method(
        self, frame: Frame, value: Static, name: str, args: Sequence[AnyValue], kwargs: Keywords
    ) -> AnyValue:
        if is_kernel_class(value.item):
            return records.call_member(frame, value, name, args, kwargs)
        return super().call_method(frame, value, name, args, kwargs)

    def get_item(self, frame: Frame, value: Static, keys: Sequence[Key]) -> AnyValue:
        if value.item is not np.mgrid and value.item is not np.ogrid:
            return super().get_item(frame, value, keys)
        spans = [
            as_tuple(key.start or integer(0), key.stop, key.step or integer(1))
            for key in keys
            if isinstance(key, Slice) and key.stop is not None
        ]
        if not spans or len(spans) < len(keys):
            raise Refusal("a grid takes slices, each with a stop", "write np.mgrid[0:n, 0:m]")
        if len(spans) == 1:
            return frame.call_unnoted(grids.of_a_slice, *spans[0].items)
        return frame.call_unnoted(grids.mgrid if value.item is np.mgrid else grids.ogrid, *spans)

    def unpack(self, frame: Frame, value: Static, count: int | None) -> Sequence[AnyValue]:
        is_generator = isinstance(value.item, Generator)
        return value.item.items() if is_generator else super().unpack(frame, value, count)

    def compare(self, frame: Frame, name: str, left: AnyValue, right: AnyValue) -> AnyValue | None:
        if name not in ("eq", "ne") or not (_is_comparable(left) and _is_comparable(right)):
            return None
        are_equal = (
            isinstance(left, Static) and isinstance(right, Static) and left.item == right.item
        )
        return boolean(are_equal == (name == "eq"))

    def is_identical(self, frame: Frame, left: AnyValue, right: AnyValue) -> ir.Value | None:
        is_known = any(isinstance(v, Static) and _is_comparable(v) for v in (left, right))
        return boolean(skeleton(left) == skeleton(right)) if is_known else None

    def lifted(self, frame: Frame, values: Sequence[AnyValue]) -> Sequence[AnyValue] | None:
        return optional.as_optional(frame, values) if any(map(is_none, values)) else None
