"""What reverse and forward mode share: which values are active, and what opaque code did."""

from __future__ import annotations

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

import numpy as np

from offload.runtime.array import Array
from offload.runtime.host_arrays import is_plain_array, is_writeable
from offload_compiler.gradients.buffers import ARRAYS, Buffer, Ref, is_tracked, real_parts
from offload_compiler.gradients.levels import (
    NO_KEYWORDS,
    NOWHERE,
    NUMBERS,
    PLAIN,
    SEQUENCES,
    Level,
    Refusal,
    Traced,
    current,
    is_viewing,
    like,
    make_current,
)
from offload_compiler.gradients.owners import Buffers
from offload_compiler.gradients.primitives import Rule, Scattered, Site
from offload_compiler.gradients.stores import as_number, bare, copied, dressed

INERT = frozenset([int, bool, str, type(None), type(...), slice, type, np.int64, np.bool_])
"""The commonest types that neither are active nor hold what is."""
AS_SETTING = (
    "this argument has no derivative",
    "pass it by position, or wrap it in ol.stop_gradient()",
)
INTERRUPTED = ("this launch ended in an exception", "let the exception out, or avoid it")
OVERLAPPING = ("this writes to a view whose elements overlap", "write to a copy of it")


def _item(array: Any, key: Any) -> Any:
    return array[key]


def _scattered(g: Any, wanted: Any, result: Any, array: Any, key: Any) -> tuple[Scattered]:
    return (Scattered(key, g),)


def _item_of_tangent(tangents: Any, result: Any, array: Any, key: Any) -> Any:
    return tangents[0][key]


_GET_ITEM = Rule(_item, _scattered, _item_of_tangent, lambda wanted: [1])
_CONSTANT = Rule(lambda value: value.copy() if isinstance(value, ARRAYS) else value)


class Differentiating(Level, ABC):
    """A context manager, inside which it is `current()`."""

    def __init__(self, traced: Traced) -> None:
        self.traced = traced
        self.outer: Level = current() or PLAIN
        self.buffers: Buffers = Buffers(getattr(self.outer, "buffers", None))
        self.numbers: dict[int, Any] = {}
        """By the id of each active number, something that keeps it alive."""

    def __enter__(self) -> Self:
        make_current(self)
        return self

    def __exit__(self, *error: object) -> None:
        make_current(self.outer)
        self.buffers.close()
        self.numbers.clear()

    def is_own(self, value: Any) -> bool:
        """Whether it is active in this level."""
        if (kind := type(value)) in NUMBERS:
            return id(value) in self.numbers
        if kind is not np.ndarray and (kind in INERT or not isinstance(value, ARRAYS)):
            return False
        if (buffer := self.buffers.find(value)) is None or not buffer.is_active:
            return False
        return bool(real_parts(value.dtype)) and value.size > 0

    def is_active(self, value: object) -> bool:
        return self.is_own(value) or (self.outer is not PLAIN and self.outer.is_active(value))

    def is_tainted(self, value: object) -> bool:
        return self.outer.is_tainted(value)

    def holds_active(self, array: Any) -> bool:
        buffer = self.buffers.find(array)
        return (buffer is not None and buffer.is_active) or self.outer.holds_active(array)

    def was_written(self, array: Any) -> bool:
        buffer = self.buffers.find(array)
        return (buffer is not None and buffer.is_written) or self.outer.was_written(array)

    def follows(self, array: Any) -> bool:
        return self.buffers.find(array) is not None or self.outer.follows(array)

    def has_viewed(self, lender: object) -> bool:
        return self.buffers.has_viewed(lender) or self.outer.has_viewed(lender)

    def forget(self, array: Any) -> None:
        self.buffers.forget(array)
        self.outer.forget(array)

    def get_item(self, array: Any, key: Any, site: Site) -> Any:
        if type(array) is np.void and type(key) is int:
            key = array.dtype.names[key]  # type: ignore[index]
        if not is_viewing(key):
            return self.apply(_GET_ITEM, (array, key), NO_KEYWORDS, site)
        item = array[key]
        return self.element(array, key) if type(item) in NUMBERS else item

    def constant(self, value: Any) -> Any:
        """A copy that is passive in every level."""
        return self.apply(_CONSTANT, (value,), NO_KEYWORDS, NOWHERE)

    def taint(
        self,
        value: Any,
        site: Site,
        cause: str,
        cure: str,
        sources: Iterable[Any],
        fresh: bool = True,
    ) -> Any:
        """Says that `value` depends on `sources` in a way that is not known."""
        if type(value) in NUMBERS and fresh:
            value = as_number(self, value, value) if self.is_active(value) else -(-value)  # noqa: B002
        self.mark(value, Refusal(site, cause, cure), list(sources))
        return value

    def mark(self, value: Any, refusal: Refusal, sources: list[Any]) -> None:
        if any(map(self.is_own, sources)):
            self.spoil(value, refusal)
        self.outer.mark(value, refusal, sources)

    def spoil(self, value: Any, refusal: Refusal) -> None:
        """Taints it in this level alone."""
        if type(value) in NUMBERS:
            self._spoil_number(value, refusal)
        elif isinstance(value, SEQUENCES):
            for item in value:
                self.spoil(item, refusal)
        elif is_tracked(value) and real_parts(value.dtype):
            self._spoil_array(self.to_write(value), refusal)

    @contextlib.contextmanager
    def unseen(self, arrays: Iterable[Any]) -> Iterator[list[Any]]:
        """Around code that may write them unseen. Afterwards the list holds those that it did."""
        watched = [a for a in arrays if is_tracked(a) and _is_writable(a) and self.follows(a)]
        before = [bare(array).copy() for array in watched]
        changed: list[Any] = []
        try:
            yield changed
        finally:
            found = [
                (array, old, bare(array).copy())
                for array, old in zip(watched, before, strict=True)
                if array.shape == old.shape and _bytes_of(array) != _bytes_of(old)
            ]
            for array, old, _ in found:  # so that the levels can save what they need
                bare(array)[...] = old
            for array, _, new in found:
                self.set_item(bare(array), ..., new, NOWHERE)
                changed.append(array)

    def to_write(self, array: Any) -> Ref:
        """From a write on, arguments that share memory are one variable, as in a plain call."""
        ref = self.buffers.ref(array)
        if (main := ref.buffer.twin) is not None:
            self._join(main, self.buffers.join(ref.buffer))
            ref = self.buffers.ref(array)
        ref.buffer.is_written = True
        return ref

    def activate(self, buffer: Buffer) -> None:
        buffer.is_active = True

    def _set_apart(self, value: Any) -> Any:
        """What stands for an argument: the same value, and yet no other way leads to it."""
        if type(value) in NUMBERS:
            return as_number(self.outer, value, value)
        if not is_tracked(value):
            return value
        if (form := self.buffers.ref(value).form).overlaps:  # its elements are to be independent
            value = dressed(copied(self.outer, value), form)
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
        alias = self.buffers.set_apart(value)
        self.buffers.ref(alias).buffer.is_active = True
        return alias

    def _own_results(self, result: Any, operands: Iterable[Any]) -> tuple[Any, list[Any]]:
        """The result, with no memory in it that was known; and for each item its Ref or itself.

        That is None for a view of an operand, and for whatever can have no derivative.
        """
        is_several = isinstance(result, SEQUENCES)
        items, places = list(result) if is_several else [result], list[Any]()
        for position, item in enumerate(items):
            if not is_tracked(item):
                places.append(item if type(item) in NUMBERS else None)
                continue
            if (buffer := self.buffers.find(item)) is not None:
                if any(is_tracked(x) and self.buffers.find(x) is buffer for x in operands):
                    places.append(None)
                    continue
                item = items[position] = dressed(
                    copied(self.outer, item), self.buffers.ref(item).form
                )
            places.append(self.buffers.ref(item))
        return like(result, items) if is_several else items[0], places

    def _has_own_within(self, values: Iterable[Any]) -> bool:
        return any(map(self.is_own, leaves_in(values)))

    @abstractmethod
    def _spoil_number(self, number: Any, refusal: Refusal) -> None: ...

    @abstractmethod
    def _spoil_array(self, ref: Ref, refusal: Refusal) -> None: ...

    @abstractmethod
    def _join(self, main: Buffer, aliases: list[Ref]) -> None:
        """Their derivatives become the main buffer's. Where they overlap, the first one's do."""


def settings_of(args: Any, kwargs: Mapping[str, Any]) -> list[Any]:
    """The arguments that can have no derivative."""
    return [*kwargs.values(), *[value for value in args if isinstance(value, tuple | list | dict)]]


def leaves_in(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, SEQUENCES):
            yield from leaves_in(value)
        elif isinstance(value, dict):
            yield from leaves_in(value.values())
        else:
            yield value


def target_of(array: Any, key: Any) -> tuple[Any, Any]:
    """What a write goes to: a view and `...`, or else the array and its fancy index."""
    kind = type(key)
    if type(array) is np.void:
        array = np.asarray(array)
        key, kind = (array.dtype.names[key], str) if kind is int else (key, kind)
    if kind is int:
        return array[key, ...], ...
    if key is ... or not is_viewing(key):
        return array, key
    if kind is slice or kind is str or kind is list:
        return array[key], ...
    parts = key if isinstance(key, tuple) else (key,)
    return array[parts if ... in parts else (*parts, ...)], ...


def check_plain(array: Any, site: Site) -> None:
    if isinstance(array, np.ndarray) and not is_plain_array(array):
        raise site.error(
            f"a {type(array).__name__} computes by rules of its own, which have no derivatives",
            "use a plain NumPy array",
        )


def _is_writable(array: Any) -> bool:
    if isinstance(array, Array):
        return 0 not in array.strides or array.size == 1
    return is_writeable(array)


def _bytes_of(array: Any) -> bytes:
    return np.asarray(array).tobytes()
