"""The cotangents of one backward sweep: of numbers by their identity, of arrays by their memory."""

from __future__ import annotations

from typing import Any

import numpy as np

from offload.runtime.array import Array
from offload.runtime.device import Device
from offload_compiler.gradients.buffers import ARRAYS, Buffer, Form, Ref, form_of, real_parts
from offload_compiler.gradients.differentiating import target_of
from offload_compiler.gradients.levels import (
    NO_KEYWORDS,
    NOWHERE,
    PLAIN,
    REPLACE,
    Level,
    is_viewing,
)
from offload_compiler.gradients.primitives import Scattered, Wanted
from offload_compiler.gradients.stores import (
    ADD,
    Store,
    as_number,
    bare,
    copied,
    fitted,
    remote_of,
    zeros,
)

_DOUBLES = frozenset([float, np.float64])


class Shadows:
    def __init__(self, level: Level) -> None:
        self._level = level
        self.numbers: dict[int, Any] = {}
        self.stores: dict[Buffer, Store] = {}
        self._lent: dict[Buffer, tuple[Ref, Any]] = {}
        """Where all that came so far is for one view, it is kept as it came, and never written."""
        self.bound: dict[object, Any] = {}
        """What repeated steps have made of views of these stores."""

    def has(self, buffer: Buffer) -> bool:
        return buffer in self.stores or buffer in self._lent

    def drop(self, buffer: Buffer) -> None:
        if self.stores.pop(buffer, None) is not None:
            self.bound.clear()
        self._lent.pop(buffer, None)

    def view(self, ref: Ref) -> Any:
        """To be written."""
        store = self.stores.get(ref.buffer) or self._open(ref)
        return store.array if ref is store.ref else store.view(ref)

    def read(self, ref: Ref) -> Any:
        """None for zero. It holds until the buffer's shadow is next written."""
        if (lent := self._lent.get(ref.buffer)) is not None and _is_same(lent[0], ref):
            return lent[1]
        return self.view(ref) if lent is not None or ref.buffer in self.stores else None

    def take(self, place: Any) -> Any:
        """The cotangent of a result, before which neither it nor its buffer existed."""
        if type(place) is not Ref:
            return self.numbers.pop(id(place), None)
        g = self.read(place)
        self.drop(place.buffer)
        return g

    def keep(self, ref: Ref) -> Any:
        """Like `read`, but it holds for good."""
        g = self.read(ref)
        return g if g is None or ref.buffer in self._lent else copied(self._level, g)

    def clear(self, ref: Ref) -> Any:
        """Gives the cotangent, and leaves zero."""
        lent = self._lent.get(ref.buffer)
        if ref.is_whole or (lent is not None and _is_same(lent[0], ref)):
            return self.take(ref)
        if not self.has(ref.buffer):
            return None
        view, form = self.view(ref), ref.form
        if self._level is PLAIN and form.remote is None and not form.dtype.names:
            g = view.copy() if form.shape else view[()]
            view.fill(0)
        else:
            g = copied(self._level, view)
            self._level.set_item(view, ..., np.zeros((), form.dtype), NOWHERE)
        return g

    def pass_on(self, target: Ref, source: Any, sign: int) -> bool:
        """The way back of a write from one open shadow to another, with no copy. Or else False."""
        if type(source) is not Ref or self._level is not PLAIN or source.buffer is target.buffer:
            return False
        given, taking = self.stores.get(target.buffer), self.stores.get(source.buffer)
        form, other = target.form, source.form
        if given is None or taking is None or form.shape != other.shape:
            return False
        if form.dtype is not other.dtype or not (form.is_simple and other.is_simple):
            return False
        g, total = given.view(target), taking.view(source)
        if sign < 0:
            total -= g
        else:
            total += g
        if sign == REPLACE:
            g.fill(0)
        return True

    def add(self, place: Any, cotangent: Any) -> None:
        """It may be kept, and must not change afterwards."""
        if type(place) is not Ref:
            self._add_to_number(place, cotangent)
        elif type(cotangent) is Scattered:
            self._scatter(place, *cotangent)
        else:
            form, buffer = place.form, place.buffer
            is_alike = type(cotangent) is np.ndarray and cotangent.shape == form.shape
            if not (is_alike and cotangent.dtype == form.dtype and form.remote is None):
                cotangent = self._conformed(cotangent, form.shape, form.dtype, form.remote)
            if form.overlaps:
                self._add_overlapping(place, cotangent)
            elif buffer in self.stores or form.dtype.names:
                self._add_into(self.view(place), cotangent, form)
            elif (lent := self._lent.get(buffer)) is None:
                self._lent[buffer] = place, cotangent
            elif _is_same(lent[0], place):
                total = self._level.apply(ADD, (lent[1], cotangent), NO_KEYWORDS, NOWHERE)
                self._lent[buffer] = place, total if form.shape else self._of_no_axes(total, form)
            else:
                self._add_into(self.view(place), cotangent, form)

    def add_each(self, places: Any, wanted: Wanted, cotangents: Any) -> None:
        for place, is_wanted, cotangent in zip(places, wanted, cotangents, strict=False):
            if is_wanted and cotangent is not None:
                self.add(place, cotangent)

    def _of_no_axes(self, number: Any, form: Form) -> Any:
        return fitted(self._level, number, (), form.dtype, form.remote)

    def _add_to_number(self, number: Any, cotangent: Any) -> None:
        level = self._level
        if type(cotangent) is Scattered:
            cotangent = cotangent.values
        if type(cotangent) not in _DOUBLES:
            cotangent = as_number(level, cotangent, number)
        if (before := self.numbers.get(id(number))) is None:
            self.numbers[id(number)] = cotangent
        elif level is PLAIN:
            self.numbers[id(number)] = before + cotangent
        else:
            self.numbers[id(number)] = level.apply(ADD, (before, cotangent), NO_KEYWORDS, NOWHERE)

    def _conformed(
        self, value: Any, shape: tuple[int, ...], dtype: np.dtype[Any], remote: Device | None
    ) -> Any:
        value, given = bare(value), np.shape(value)
        is_there = isinstance(value, ARRAYS) and remote_of(value) is remote and value.dtype == dtype
        if is_there and given == shape:
            return value
        pairs = zip(given[::-1], shape[::-1], strict=False)
        if len(given) > len(shape) or given == shape or any(n not in (1, m) for n, m in pairs):
            return fitted(self._level, value, shape, dtype, remote)
        small = value if is_there else fitted(self._level, value, given, dtype, remote)
        if given or remote:
            return np.broadcast_to(small, shape)
        return np.ndarray(shape, dtype, small, 0, (0,) * len(shape))

    def _add_into(self, target: Any, cotangent: Any, form: Form) -> None:
        if form.dtype.names:
            for part, value in _float_fields(target, cotangent):
                self._level.add_into(part, value, 1, NOWHERE)
        elif self._level is PLAIN:
            target += cotangent
        else:
            self._level.add_into(target, cotangent, 1, NOWHERE)

    def _add_overlapping(self, ref: Ref, cotangent: Any) -> None:
        """Several elements are one, so the view is taken apart until none are."""
        form = ref.form
        lengths = [1 if s == 0 else n for n, s in zip(form.shape, form.strides, strict=True)]
        if (shape := tuple(lengths)) != form.shape:
            once = form_of(form.dtype, shape, form.strides, form.device)
            self.add(Ref(ref.buffer, ref.start, once), cotangent)
            return
        length, axis = min((n, axis) for axis, n in enumerate(shape) if n > 1)
        shape = (*shape[:axis], 1, *shape[axis + 1 :])
        part = form_of(form.dtype, shape, form.strides, form.device)
        for n in range(length):
            key = (*[slice(None)] * axis, slice(n, n + 1))
            self.add(Ref(ref.buffer, ref.start + n * form.strides[axis], part), cotangent[key])

    def _scatter(self, ref: Ref, key: Any, values: Any) -> None:
        level, form = self._level, ref.form
        is_apart = form.overlaps and not (is_viewing(key) and not np.ndim(form.stand_in[key]))
        whole = zeros(level, form.shape, form.dtype, form.remote) if is_apart else self.view(ref)
        if level is PLAIN and type(values) in _DOUBLES and form.remote is None and is_viewing(key):
            whole[key] += values
            return
        target, key = target_of(whole, key)
        for part, value in _float_fields(target, bare(values)):
            if np.iscomplexobj(value) and part.dtype.kind == "f":
                value = fitted(level, value, np.shape(value), part.dtype, form.remote)
            level.write(part, key, value, 1, NOWHERE)
        if is_apart:
            self.add(ref, whole)

    def _open(self, ref: Ref) -> Store:
        lent = self._lent.pop(ref.buffer, None)
        if lent is not None and lent[0].is_whole:
            store = Store(copied(self._level, lent[1]), lent[0])
        else:
            store = Store.for_view(self._level, ref)
            if lent is not None:
                self._level.set_item(store.view(lent[0]), ..., lent[1], NOWHERE)
        self.stores[ref.buffer] = store
        return store


def _is_same(first: Ref, second: Ref) -> bool:
    return first.start == second.start and first.form is second.form


def _float_fields(target: Any, value: Any) -> list[tuple[Any, Any]]:
    if not (names := target.dtype.names):
        return [(target, value)] if real_parts(target.dtype) else []
    return [pair for name in names for pair in _float_fields(target[name], value[name])]


def is_zero(level: Level, g: Any) -> bool:
    """Whether a cotangent is zero, and so are its own derivatives."""
    if g is None or isinstance(g, tuple):
        return g is None or all(is_zero(level, part) for part in g)
    if level.is_active(g):
        return False
    parts = _float_fields(g, g) if isinstance(g, np.ndarray | Array) else [(g, g)]
    return not any(np.any(part != 0) for part, _ in parts)


def holds_nan(g: Any) -> bool:
    if not isinstance(g, ARRAYS):
        return bool(g != g)
    return any(np.isnan(part).any() for part, _ in _float_fields(g, g))


def nan_like(g: Any, *, keeps_zeros: bool = False) -> Any:
    """A cotangent that no slope of zero clears."""
    found: Any = g.copy() if isinstance(g, ARRAYS) else np.array(g)
    found = found if real_parts(found.dtype) else found.astype(float)
    for part, _ in _float_fields(found, found):
        nan = complex(np.nan, np.nan) if part.dtype.kind == "c" else np.nan
        part[...] = np.where(part == 0, 0, nan) if keeps_zeros else nan
    return found if isinstance(g, ARRAYS) else found[()]
