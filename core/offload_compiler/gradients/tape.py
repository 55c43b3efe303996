"""Reverse mode: records what a function does to active values, and then goes back through it."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from offload.errors import GradientError
from offload.runtime.array import Array
from offload_compiler.gradients.buffers import ARRAYS, Buffer, Ref, is_tracked
from offload_compiler.gradients.derivations import ZEROS, Zeros
from offload_compiler.gradients.differentiating import (
    AS_SETTING,
    INERT,
    INTERRUPTED,
    OVERLAPPING,
    Differentiating,
    check_plain,
    settings_of,
    target_of,
)
from offload_compiler.gradients.launch_plans import foreseen, planned
from offload_compiler.gradients.launch_steps import Launch, has_run, launching, refusals_of
from offload_compiler.gradients.levels import (
    NO_KEYWORDS,
    NUMBERS,
    PLAIN,
    REPLACE,
    SEQUENCES,
    Refusal,
    Traced,
    current,
    like,
    suspended,
)
from offload_compiler.gradients.primitives import NOTES, RESULT, Rule, Site
from offload_compiler.gradients.saving import frozen
from offload_compiler.gradients.segments import Log
from offload_compiler.gradients.shadows import holds_nan, nan_like
from offload_compiler.gradients.steps import (
    Activation,
    Arithmetic,
    Call,
    Element,
    Join,
    Outcome,
    Sweep,
    Taint,
)
from offload_compiler.gradients.stores import Store, as_number, copied, dressed, zeros
from offload_compiler.gradients.write_steps import Write

_CONTAINERS = (tuple, list, dict)
_PLAIN_TYPES = NUMBERS | {np.ndarray, Array}
_Arrays = list[tuple[Ref, Any]]


class Tape(Differentiating):
    def __init__(self, traced: Traced) -> None:
        super().__init__(traced)
        self.log = Log(self.outer, self.buffers)
        self._watched: list[Any] = []
        self._outputs: list[Any] = []
        self._is_finite = True
        """Whether each number among the outputs is. If not, nor need the gradient be."""

    def __exit__(self, *error: object) -> None:
        super().__exit__(*error)
        self.log.close()
        if error[0] is not None:
            self.release()

    def watch(self, value: Any) -> Any:
        """What to give the function in place of an argument whose gradient is wanted."""
        value = self._set_apart(value)
        if type(value) in NUMBERS:
            self.numbers[id(value)] = value
        self._watched.append(self.buffers.ref(value) if is_tracked(value) else value)
        return value

    def finish(self, outputs: Sequence[Any], again: bool = False) -> None:
        """With `again`, `pull` may come many times, and after the program's arrays have changed."""
        self._outputs = [
            None if not self.is_own(x) else x if type(x) in NUMBERS else self.buffers.ref(x)
            for x in outputs
        ]
        self._is_finite = all(np.ndim(x) or np.isfinite(x) for x in outputs if self.is_own(x))
        if again:
            self.log.detach()

    def pull(self, cotangents: Sequence[Any], *, zeros_are_masks: bool = True) -> list[Any]:
        """From one for each output, or None, to one for each argument that was watched.

        `zeros_are_masks`: a zero among them leaves that output out, and has not been computed.
        """
        attempt = None
        if current() is None and self._is_finite:
            with contextlib.suppress(GradientError):  # it gave up, or the cause will come again
                attempt = self._attempt(cotangents, "strict")
        gradients, has_nan = attempt or self._attempt(cotangents, "nested")
        if not (self._is_finite and has_nan):
            return gradients
        with suspended():
            probes = [_probe(g, zeros_are_masks) for g in cotangents]
            self.go_back(probes, "probing")
        return self.go_back(cotangents, "lenient")

    def _attempt(self, cotangents: Sequence[Any], zeros: Zeros) -> tuple[list[Any], bool]:
        """Looking for nans also waits for the launches, and so raises what they have."""
        gradients = self.go_back(cotangents, zeros)
        return gradients, any([*map(holds_nan, gradients)])

    def go_back(self, cotangents: Sequence[Any], zeros: Zeros) -> list[Any]:
        sweep = Sweep(current() or PLAIN, self.traced, stores := dict(self.log.stores))
        earlier, outer_zeros = NOTES.set([]), ZEROS.set(zeros)
        try:
            with np.errstate(all="ignore"):
                for place, cotangent in zip(self._outputs, cotangents, strict=True):
                    if place is not None and cotangent is not None:
                        sweep.shadows.add(place, cotangent)
                self.log.go_back(sweep)
                return [_gradient(sweep, place) for place in self._watched]
        finally:
            NOTES.reset(earlier)
            ZEROS.reset(outer_zeros)
            stores.clear()

    def release(self) -> None:
        """A traceback may hold this tape for long."""
        self.log = Log(PLAIN, self.buffers)

    def apply(self, rule: Rule, args: Any, kwargs: Mapping[str, Any], site: Site) -> Any:
        numbers, flags, are_numbers, may_hide = self.numbers, [], not kwargs, bool(kwargs)
        for value in args:
            if (kind := type(value)) in NUMBERS:
                flags.append(id(value) in numbers)
            elif kind in INERT:
                flags.append(False)
            else:
                flags.append(self.is_own(value))
                are_numbers, may_hide = False, may_hide or isinstance(value, _CONTAINERS)
        if rule.vjp is None:
            flags = [False] * len(flags)
        elif may_hide and self._has_own_within(settings_of(args, kwargs)):
            result = self.outer.apply(rule, args, kwargs, site)
            self.spoil(result, Refusal(site, *AS_SETTING))
            return result
        log, is_wanted = self.log, True in flags
        if not (is_wanted or log.replays):
            return self.outer.apply(rule, args, kwargs, site)
        wanted, needed = rule.needed(tuple(flags))
        result = self.outer.apply(rule, args, kwargs, site)
        if type(result) in NUMBERS:
            if not is_wanted:
                return result
            numbers[id(result)] = result
            if are_numbers:
                log.steps.append(Arithmetic(rule, wanted, tuple(args), result, site))
                return result
        if log.weight > log.limit:
            log.review()
        arrays: _Arrays = []
        nested: _Arrays = []
        places = tuple([self._place(value, arrays, nested) for value in args])
        keywords = frozen(dict(kwargs), self.buffers.ref, nested) if kwargs else NO_KEYWORDS
        for _, array in arrays:
            if type(array) is not np.ndarray and type(array) is not Array:
                if not is_wanted:
                    return result
                check_plain(array, site)
        if type(result) in NUMBERS:
            outcome, made = result, _Arrays()
        else:
            result, outcome, made = self._take_results(result, arrays + nested, is_wanted)
            if outcome is None:
                return result
        if log.replays and rule.replays and made:
            for ref, array in arrays + nested:
                log.need_to_replay(ref, array)
            for ref, _ in made:
                log.bear(ref)
        if is_wanted:
            for position in needed:
                if 0 <= position < len(places) and type(ref := places[position]) is Ref:
                    log.need(ref, args[position])
            for ref, array in nested + made if RESULT in needed else nested:
                log.need(ref, array)
        log.steps.append(Call(rule, wanted, places, keywords, outcome, site))
        return result

    def element(self, array: Any, key: Any) -> Any:
        number = self.outer.element(array, key)
        if (buffer := self.buffers.find(array)) is not None and buffer.is_active:
            self.numbers[id(number)] = number
            self.log.steps.append(Element(self.buffers.ref(array), key, number))
        return number

    def _place(self, value: Any, arrays: _Arrays, nested: _Arrays) -> Any:
        if isinstance(value, ARRAYS):
            if (ref := self.buffers.ref_if_tracked(value)) is None:
                return value
            arrays.append((ref, value))
            return ref
        return frozen(value, self.buffers.ref, nested) if isinstance(value, _CONTAINERS) else value

    def _take_results(
        self, result: Any, operands: _Arrays, is_wanted: bool
    ) -> tuple[Any, Any, _Arrays]:
        """The result; its place, or None if there is nothing to record; and its new arrays."""
        if type(result) is np.ndarray and (ref := self.buffers.ref_if_new(result)) is not None:
            ref.buffer.is_active = is_wanted and bool(ref.form.floats)
            return result, ref, [(ref, result)]
        result, places = self._own_results(result, [array for _, array in operands])
        is_several = isinstance(result, SEQUENCES)
        items, made = result if is_several else (result,), []
        for place, item in zip(places, items, strict=True):
            if type(place) is Ref:
                place.buffer.is_active = is_wanted and bool(place.form.floats)
                made.append((place, item))
            elif place is not None and is_wanted:
                self.numbers[id(place)] = place
        if not is_several:
            return result, places[0], made
        if not any(place is not None for place in places):
            return result, None, made
        kept = [None if is_tracked(item) else item for item in items]
        pairs = zip(places, kept, strict=True)
        return result, like(result, [item if p is None else p for p, item in pairs]), made

    def write(self, array: Any, key: Any, value: Any, sign: int, site: Site) -> None:
        arrays: _Arrays = []
        is_spoilt = False
        if (kind := type(value)) in NUMBERS:
            place, is_wanted = value, id(value) in self.numbers
        elif kind is np.ndarray and (place := self.buffers.ref_if_tracked(value)) is not None:
            arrays, is_wanted = [(place, value)], place.buffer.is_active and bool(place.form.floats)
        else:
            place = self._place(value, arrays, arrays)
            is_wanted = type(place) is Ref and place.buffer.is_active and bool(place.form.floats)
            is_spoilt = isinstance(value, SEQUENCES) and self._has_own_within(value)
        if not (is_wanted or is_spoilt) and self._may_skip(array, sign):
            return self.outer.write(array, key, value, sign, site)
        target, index = target_of(array, key)
        if (ref := self.buffers.ref_if_tracked(target)) is None:
            return self.outer.write(array, key, value, sign, site)
        log = self.log
        if log.weight > log.limit:
            log.review()
        if ref.buffer.twin is not None:
            ref = self.to_write(target)
            arrays.clear()
            place = self._place(value, arrays, arrays)
            is_wanted = self.is_own(value)
        buffer, is_wanted = ref.buffer, is_wanted and bool(ref.form.floats)
        is_undone = is_wanted or buffer.is_active
        if is_undone and not (type(array) in _PLAIN_TYPES and kind in _PLAIN_TYPES):
            check_plain(array, site)
            check_plain(value, site)
        where = index if index is ... else self._index(index, arrays, is_undone)
        if log.replays:
            for each, held in arrays if sign == REPLACE else (*arrays, (ref, target)):
                log.need_to_replay(each, held)
            if sign == REPLACE and index is ... and not buffer.is_written:
                log.cover(ref)
        # The step comes first, so that on the way back it finds an index that it overwrote.
        position, buffer.is_written = len(log.steps), True
        if buffer in log.stores or log.replays:
            log.overwrite(ref, target, index)
        self.outer.write(array, key, value, sign, site)
        if is_undone or log.replays:
            log.steps.insert(position, Write(ref, where, place, sign, is_wanted, site))
        if is_wanted and not buffer.is_active:
            self.activate(buffer, position)
        if is_spoilt or (is_wanted and ref.form.overlaps):
            self.spoil(target, Refusal(site, *(AS_SETTING if is_spoilt else OVERLAPPING)))
        return None

    def _may_skip(self, array: Any, sign: int) -> bool:
        """Whether a write of passive values needs no record."""
        if (buffer := self.buffers.find(array)) is None:
            return True
        if not self.log.ignores(buffer) or (buffer.is_active and sign == REPLACE):
            return False
        buffer.is_written = True
        return True

    def _index(self, index: Any, arrays: _Arrays, is_needed: bool) -> Any:
        """Its place. Adds its arrays to `arrays`."""
        count, place = len(arrays), self._place(index, arrays, arrays)
        for ref, array in arrays[count:] if is_needed else ():
            self.log.need(ref, array)
        return place

    def launch(
        self, launcher: Any, args: Any, kwargs: Mapping[str, Any], site: Site, eager: bool = False
    ) -> None:
        log = self.log
        if log.weight > log.limit:
            log.review()
        plan, places = (None, []) if kwargs else foreseen(self, launcher, args)
        leaves = args
        if plan is None or (step := log.repeated(plan, places, args, site)) is None:
            if plan is None or not plan.suits(args, places):
                plan, leaves, places = planned(self, launcher, args, kwargs, site)
                refusals = refusals_of(plan.tainted, site, eager) if plan.tainted else {}
            self._prepare(step := Launch(plan, places, site), leaves)
        position = len(log.steps)
        for n, ref in zip(plan.written, step.parts.written):  # noqa: B905 (a keyword is slow)
            array = leaves[n] if ref is places[n] else _narrowed(leaves[n], places[n], ref)
            log.overwrite(ref, array, ..., plan.queue)
        try:
            if plan.derivative.is_serial and not plan.derivative.may_race(leaves):
                plan.derivative.run_in_order(leaves, launching(self.outer, site))
            else:
                self.outer.launch(launcher, args, kwargs, site, eager)
            if plan.is_awaited:
                plan.wait()
        except Exception as error:
            self._keep_outcome(step, leaves)
            for n in plan.written if plan.active and has_run(error) else ():
                self.spoil(leaves[n], Refusal(site, *INTERRUPTED))
            raise
        if plan.active or log.replays:
            log.steps.insert(position, step)
        if not plan.replays:
            self._keep_outcome(step, leaves)
        if plan.tainted:
            for n, refusal in refusals.items():
                self.spoil(leaves[n], refusal)

    def _prepare(self, step: Launch, leaves: list[Any]) -> None:
        """What a segment does once for all launches on the same arrays."""
        log, plan, places = self.log, step.plan, step.places
        for n, ref in zip(plan.needed, step.parts.needed, strict=True):
            log.need(places[n], leaves[n], ref)
        if log.replays and plan.replays:
            for n, ref in zip(plan.read, step.parts.inputs, strict=True):
                log.need_to_replay(places[n], leaves[n], ref)
            for n in plan.covered:
                log.cover(places[n])
        for n in plan.activated:
            if not places[n].buffer.is_active:
                self.activate(places[n].buffer)
        for n in plan.written:
            places[n].buffer.is_written = True
        log.expect(step)

    def _keep_outcome(self, step: Launch, leaves: list[Any]) -> None:
        if not self.log.replays:
            return
        for n, ref in zip(step.plan.written, step.parts.written, strict=True):
            array = _narrowed(leaves[n], step.places[n], ref)
            self.log.steps.append(Outcome(ref, copied(self.outer, array)))

    def activate(self, buffer: Buffer, position: int | None = None) -> None:
        """From the step at that position on, or from the next."""
        if not buffer.is_active:
            buffer.is_active, steps = True, self.log.steps
            steps.insert(len(steps) if position is None else position, Activation(buffer))

    def _spoil_number(self, number: Any, refusal: Refusal) -> None:
        self.numbers[id(number)] = number
        self.log.steps.append(Taint(number, refusal))

    def _spoil_array(self, ref: Ref, refusal: Refusal) -> None:
        self.activate(ref.buffer)
        self.log.steps.append(Taint(ref, refusal))

    def _join(self, main: Buffer, aliases: list[Ref]) -> None:
        log = self.log
        for buffer in (main, *(alias.buffer for alias in aliases)):
            log.abandon(buffer)
        for alias in reversed(aliases):
            if alias.buffer.is_active:
                self.activate(main)
                log.steps.append(Join(Ref(main, alias.start, alias.form), alias))


def _narrowed(array: Any, place: Ref, part: Ref) -> Any:
    return array if part is place else Store.around(array, place).view(part)


def _probe(cotangent: Any, zeros_are_masks: bool) -> Any:
    return None if cotangent is None else nan_like(cotangent, keeps_zeros=zeros_are_masks)


def _gradient(sweep: Sweep, place: Any) -> Any:
    level = sweep.level
    if type(place) is Ref:
        form, g = place.form, sweep.shadows.read(place)
        if g is None:
            g = zeros(level, form.shape, form.dtype, form.remote)
        elif not (place.is_whole and place.buffer in sweep.shadows.stores):
            g = copied(level, g)
        return dressed(g, form)
    if type(place) not in NUMBERS:
        return np.zeros_like(place)
    return as_number(level, sweep.shadows.numbers.get(id(place), 0.0), place)
