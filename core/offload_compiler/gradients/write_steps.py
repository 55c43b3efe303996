"""The record of an assignment to items."""

from __future__ import annotations

from typing import Any

import numpy as np

from offload.runtime.array import Array
from offload_compiler.gradients.buffers import Ref
from offload_compiler.gradients.levels import NO_KEYWORDS, REPLACE
from offload_compiler.gradients.primitives import Rule, Scattered, Site
from offload_compiler.gradients.steps import Accesses, Step, Sweep, refs_in
from offload_compiler.gradients.stores import dressed


class Write(Step):
    """`target[key] = value`, or with a sign `+=` or `-=`. The key is `...`, or a fancy index."""

    __slots__ = ("is_wanted", "key", "sign", "site", "target", "value")

    def __init__(
        self, target: Ref, key: Any, value: Any, sign: int, is_wanted: bool, site: Site
    ) -> None:
        self.target, self.key, self.value, self.sign = target, key, value, sign
        self.is_wanted, self.site = is_wanted, site

    def back(self, sweep: Sweep) -> None:
        shadows, target = sweep.shadows, self.target
        if not shadows.has(target.buffer) or (self.sign != REPLACE and not self.is_wanted):
            return
        if self.key is ... and self.is_wanted and shadows.pass_on(target, self.value, self.sign):
            return
        if self.key is not ...:
            g = self._gathered(sweep)
        else:
            g = shadows.clear(target) if self.sign == REPLACE else shadows.keep(target)
        if self.is_wanted and g is not None:
            g = sweep.level.apply(_NEGATIVE, (g,), NO_KEYWORDS, self.site) if self.sign < 0 else g
            shadows.add(self.value, g)

    def _gathered(self, sweep: Sweep) -> Any:
        level, g = sweep.level, None
        shadow, key = sweep.shadows.view(self.target), sweep.values.of(self.key)
        if self.is_wanted:
            g = level.get_item(shadow, key, self.site)
        if self.sign != REPLACE:
            return g
        nothing = np.zeros((), shadow.dtype)
        level.set_item(shadow, key, nothing, self.site)
        if g is None or not np.ndim(g) or _is_mask(key):
            return g
        tickets: Any = np.arange(g.size).reshape(g.shape)
        tickets = shadow.device.array(tickets) if isinstance(shadow, Array) else tickets
        lost = _assigned(shadow, key, tickets) != tickets
        level.set_item(g, lost, nothing, self.site)
        is_one = type(self.value) is not Ref or not self.value.form.shape
        if is_one or isinstance(shadow, Array) or not lost.any():
            return g
        # In NumPy, which value is the last depends on how the values lie in memory.
        form = self.value.form
        backwards = tuple(axis for axis, stride in enumerate(form.strides) if stride < 0)
        sources = np.flip(np.empty_like(sweep.spare(self.value), np.int64), backwards)
        sources[...] = np.arange(sources.size).reshape(form.shape)
        return Scattered(np.unravel_index(_assigned(shadow, key, sources), form.shape), g)

    def run(self, sweep: Sweep) -> None:
        values = sweep.values
        target = dressed(values.to_write(self.target), self.target.form)
        sweep.level.write(target, values.of(self.key), values.of(self.value), self.sign, self.site)

    def accesses(self) -> Accesses:
        inputs = refs_in((self.key, self.value, None if self.sign == REPLACE else self.target))
        return Accesses(() if self.key is ... else refs_in((self.key,)), inputs, (self.target,))


def _is_mask(key: Any) -> bool:
    return isinstance(key, np.ndarray | Array) and key.dtype.kind == "b"


def _assigned(array: Any, key: Any, integers: Any) -> Any:
    """What an array like this one has at those indices, once the integers are assigned to them."""
    last = (array.device if isinstance(array, Array) else np).empty(array.shape, np.int64)
    last[key] = integers
    return last[key]


def _negated_cotangent(g: Any, *rest: Any) -> Any:
    return (-g,)


_NEGATIVE = Rule(np.negative, _negated_cotangent, None, ())
