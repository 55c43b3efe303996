"""Forward mode: each active number has a tangent, and each active buffer a shadow of them."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from offload.launch.launcher import described
from offload_compiler.gradients.buffers import Buffer, Ref, is_tracked, real_parts
from offload_compiler.gradients.differentiating import (
    AS_SETTING,
    INTERRUPTED,
    OVERLAPPING,
    Differentiating,
    check_plain,
    leaves_in,
    settings_of,
    target_of,
)
from offload_compiler.gradients.launch_plans import planned
from offload_compiler.gradients.launch_steps import has_run, launching, refusals_of
from offload_compiler.gradients.levels import (
    NOWHERE,
    NUMBERS,
    PLAIN,
    REPLACE,
    SEQUENCES,
    Refusal,
    Traced,
    like,
    suspended,
)
from offload_compiler.gradients.primitives import NoRule, Rule, Scattered, Site, Wanted
from offload_compiler.gradients.saving import snapshot
from offload_compiler.gradients.stores import (
    Store,
    as_number,
    bare,
    copied,
    dressed,
    fitted,
    move,
    remote_of,
    zeros,
)
from offload_compiler.gradients.tape import Tape

_FIRST_SWEEP = 4096


class Tangents(Differentiating):
    """In `numbers` it has each number with its tangent, or with the Refusal that stands for it."""

    def __init__(self, traced: Traced) -> None:
        super().__init__(traced)
        self._sweep_at = _FIRST_SWEEP

    def watch(self, value: Any, tangent: Any) -> Any:
        """What to give the function in place of an argument that has this tangent."""
        value = self._set_apart(value)
        if type(value) in NUMBERS:
            self._set(value, tangent)
        elif is_tracked(value):
            self._set(self.buffers.ref(value), tangent)
        return value

    def tangent(self, value: Any) -> Any:
        """A new number or array, like `value`."""
        if (refusal := self.refusal_of(value)) is not None:
            raise refusal.error()
        tangent = self.tangent_of(value)
        if type(value) in NUMBERS:
            return as_number(self.outer, 0.0 if tangent is None else tangent, value)
        if tangent is None:
            return np.zeros_like(value)
        return dressed(copied(self.outer, tangent), self.buffers.ref(value).form)

    def is_tainted(self, value: object) -> bool:
        return self.refusal_of(value) is not None or self.outer.is_tainted(value)

    def refusal_of(self, value: Any) -> Refusal | None:
        if not self.is_own(value):
            return None
        is_number = type(value) in NUMBERS
        found = self.numbers[id(value)][1] if is_number else self.buffers.ref(value).buffer.taint
        return found if type(found) is Refusal else None

    def tangent_of(self, value: Any) -> Any:
        """None if it is passive. An array's is a view of the shadow."""
        if not self.is_own(value):
            return None
        if type(value) in NUMBERS:
            return self.numbers[id(value)][1]
        return dressed(self.shadow(ref := self.buffers.ref(value)), ref.form)

    def shadow(self, ref: Ref) -> Any:
        """It holds until a view of the buffer is seen that reaches further than all before."""
        buffer, old = ref.buffer, ref.buffer.shadow
        if old is None:
            buffer.shadow = Store.for_view(self.outer, ref)
        elif buffer.low < old.start or buffer.high > old.start + old.form.nbytes:
            size, end = old.form.nbytes, old.start + old.form.nbytes
            low = old.start if buffer.low >= old.start else min(buffer.low, old.start - size)
            high = end if buffer.high <= end else max(buffer.high, end + size)
            buffer.shadow = Store.of_zeros(self.outer, buffer, low, high)
            move(self.outer, buffer.shadow, old, old.ref)
        return buffer.shadow.view(ref)

    def apply(self, rule: Rule, args: Any, kwargs: Mapping[str, Any], site: Site) -> Any:
        result = self.outer.apply(rule, args, kwargs, site)
        if rule.vjp is None and rule.jvp is None:
            return result
        if self._has_own_within(settings_of(args, kwargs)):
            self.spoil(result, Refusal(site, *AS_SETTING))
            return result
        wanted = tuple(map(self.is_own, args))
        if True not in wanted:
            return result
        for value in filter(is_tracked, args):
            check_plain(value, site)
            self.buffers.ref(value)
        result, places = self._own_results(result, args)
        if all(place is None for place in places):
            return result
        refusal = next(filter(None, map(self.refusal_of, args)), None)
        found: Any = refusal or self._push(rule, wanted, result, args, kwargs, site)
        if type(found) is Refusal or not isinstance(result, SEQUENCES):
            found = [found] * len(places)
        for place, tangent in zip(places, found, strict=True):
            if place is not None and tangent is not None:
                self._set(place, tangent)
        return result

    def element(self, array: Any, key: Any) -> Any:
        number = self.outer.element(array, key)
        if self.is_own(array):
            ref = self.buffers.ref(array)
            found = ref.buffer.taint or self.outer.get_item(self.shadow(ref), key, NOWHERE)
            self._set(number, found)
        return number

    def _push(
        self, rule: Rule, wanted: Wanted, result: Any, args: Any, kwargs: Any, site: Site
    ) -> Any:
        tangents = tuple(map(self.tangent_of, args))
        try:
            with suspended(self.outer), np.errstate(all="ignore"):
                if rule.jvp is None:
                    return self._transposed(rule, wanted, tangents, result, args, kwargs)
                jvp = rule.jvp if self.outer is PLAIN else self.traced(rule.jvp)
                return jvp(tangents, result, *args, **kwargs)
        except NoRule as error:
            return Refusal(site, error.cause, error.cure)

    def _transposed(
        self, rule: Rule, wanted: Wanted, tangents: Any, result: Any, args: Any, kwargs: Any
    ) -> Any:
        """A vjp is linear in the cotangent, so its own vjp by that is the jvp."""
        assert rule.vjp is not None
        is_several = isinstance(result, SEQUENCES)
        items = result if is_several else [result]
        with Tape(self.traced) as tape:
            seeds = [tape.watch(_ones_like(item)) if _is_inexact(item) else None for item in items]
            g = tuple(seeds) if is_several else seeds[0]
            cotangents = self.traced(rule.vjp)(g, wanted, result, *args, **kwargs)
            used = [
                (_shaped_as(tape, cotangent, value), tangent)
                for cotangent, value, tangent in zip(cotangents, args, tangents, strict=False)
                if cotangent is not None and tangent is not None
            ]
            tape.finish([cotangent for cotangent, _ in used])
        pulled = iter(tape.go_back([tangent for _, tangent in used], "forward"))
        found = [None if seed is None else next(pulled) for seed in seeds]
        return like(result, found) if is_several else found[0]

    def _set(self, place: Any, tangent: Any) -> None:
        """Of a new number, or of an array in a new buffer."""
        if type(place) is not Ref:
            if type(tangent) is not Refusal and type(tangent) is not type(place):
                tangent = as_number(self.outer, tangent, place)
            self._keep(place, tangent)
        elif type(tangent) is Refusal:
            self._spoil_array(place, tangent)
        elif place.form.floats:
            form, place.buffer.is_active = place.form, True
            own = fitted(self.outer, tangent, form.shape, form.dtype, form.remote)
            if place.is_whole:
                place.buffer.shadow = Store(own, place)
            else:
                self.outer.set_item(self.shadow(place), ..., own, NOWHERE)

    def _keep(self, number: Any, tangent: Any) -> None:
        """Now and then it lets go of the numbers that nothing else holds."""
        numbers = self.numbers
        numbers[id(number)] = number, tangent
        if len(numbers) > self._sweep_at:
            unheld = _holders((-(-1.5 * len(numbers)), None))
            for key in [key for key, pair in numbers.items() if _holders(pair) <= unheld]:
                del numbers[key]
            self._sweep_at = max(_FIRST_SWEEP, 2 * len(numbers))

    def write(self, array: Any, key: Any, value: Any, sign: int, site: Site) -> None:
        is_wanted = self.is_own(value)
        is_spoilt = isinstance(value, SEQUENCES) and self._has_own_within(value)
        is_known = is_tracked(array) and (is_wanted or is_spoilt or self.buffers.find(array))
        target, index = target_of(array, key) if is_known else (None, None)
        if not is_tracked(target):
            return self.outer.write(array, key, value, sign, site)
        ref = self.to_write(target)
        buffer, refusal = ref.buffer, self.refusal_of(value)
        is_wanted = self.is_own(value) and bool(ref.form.floats)  # it may have been a twin
        if buffer in map(self.buffers.find, filter(is_tracked, leaves_in([index]))):
            index = snapshot(index)
        self.outer.write(array, key, value, sign, site)
        if sign == REPLACE and index is ... and ref.is_whole:
            buffer.taint = None
        if is_spoilt:
            self.spoil(target, Refusal(site, *AS_SETTING))
        elif is_wanted and (refusal or ref.form.overlaps):
            self._spoil_array(ref, refusal or Refusal(site, *OVERLAPPING))
        elif is_wanted:
            check_plain(array, site)
            tangent, buffer.is_active = bare(self.tangent_of(value)), True
            self.outer.write(self.shadow(ref), index, tangent, sign, site)
        elif buffer.is_active and sign == REPLACE:
            self.outer.write(self.shadow(ref), index, np.zeros((), ref.form.dtype), sign, site)
        return None

    def launch(
        self, launcher: Any, args: Any, kwargs: Mapping[str, Any], site: Site, eager: bool = False
    ) -> None:
        plan, leaves, places = planned(self, launcher, args, kwargs, site)
        for n in plan.written:
            places[n].buffer.is_written = True
        if not plan.active:
            return self.outer.launch(launcher, args, kwargs, site, eager)
        if plan.derivative.may_race(leaves):
            described(launcher, tuple(args), dict(kwargs))  # which says why
        refusals = refusals_of(plan.derivative.effects.tangent_tainted, site, eager)
        read = [leaves[n] for n in plan.active if n in plan.read or n not in plan.arrays]
        if inherited := next(filter(None, map(self.refusal_of, read)), None):
            refusals = dict.fromkeys(plan.activated, inherited) | refusals
        tangents = [self._tangent_of_leaf(leaves[n], places[n]) for n in plan.shadowed]
        try:
            plan.derivative.forward(leaves, tangents, launching(self.outer, site))
            if plan.is_awaited:
                plan.wait()
        except Exception as error:
            spoilt = plan.written if has_run(error) else ()
            refusals = dict.fromkeys(spoilt, Refusal(site, *INTERRUPTED))
            raise
        finally:
            for n in plan.activated:
                self.activate(places[n].buffer)
            for n, refusal in refusals.items():
                self.spoil(leaves[n], refusal)
        return None

    def _tangent_of_leaf(self, leaf: Any, place: Any) -> Any:
        if type(place) is Ref:
            return self.shadow(place)
        if type(leaf) not in NUMBERS:  # an array with no elements
            return leaf
        tangent = self.tangent_of(leaf)
        return type(leaf)(0) if tangent is None or type(tangent) is Refusal else tangent

    def _spoil_number(self, number: Any, refusal: Refusal) -> None:
        self._keep(number, refusal)

    def _spoil_array(self, ref: Ref, refusal: Refusal) -> None:
        ref.buffer.is_active, ref.buffer.taint = True, ref.buffer.taint or refusal

    def _join(self, main: Buffer, aliases: list[Ref]) -> None:
        for alias in reversed(aliases):
            if alias.buffer.is_active:
                main.is_active = True
                joined = self.shadow(Ref(main, alias.start, alias.form))
                self.outer.set_item(joined, ..., self.shadow(alias), NOWHERE)


def _holders(pair: tuple[Any, Any]) -> int:
    return sys.getrefcount(pair[0])


def _is_inexact(value: Any) -> bool:
    return type(value) in NUMBERS or (is_tracked(value) and bool(real_parts(value.dtype)))


def _ones_like(value: Any) -> Any:
    return type(value)(1) if type(value) in NUMBERS else np.ones_like(value)


def _shaped_as(tape: Tape, cotangent: Any, value: Any) -> Any:
    if type(value) in NUMBERS:
        return as_number(tape, cotangent, value)
    if type(cotangent) is not Scattered:
        return fitted(tape, cotangent, value.shape, value.dtype, remote_of(value))
    whole = zeros(tape, value.shape, value.dtype, remote_of(value))
    tape.write(*target_of(whole, cotangent.key), cotangent.values, 1, NOWHERE)
    return whole
