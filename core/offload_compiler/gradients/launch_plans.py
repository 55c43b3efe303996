"""A launch's arguments as places, and what was worked out for the last one like it."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from offload.launch.arguments import Arguments
from offload.launch.launcher import arguments_of, finish_work_of, queue_of
from offload.launch.signature import contents, field_names
from offload.remembering import remember
from offload.runtime import session as sessions
from offload.runtime.array import Array
from offload_compiler.api.freezing import are_same
from offload_compiler.gradients.buffers import Buffer, Ref, form_of, is_tracked
from offload_compiler.gradients.differentiating import Differentiating
from offload_compiler.gradients.kernels import LaunchDerivative
from offload_compiler.gradients.levels import NO_KEYWORDS, NUMBERS
from offload_compiler.gradients.primitives import Rule, Site
from offload_compiler.gradients.stores import as_number

Sharing = tuple[int, ...]
"""Which arrays lie in the memory of an earlier one, and how far from it."""

_MOST_KEYS, _PLANS_PER_KEY, _MOST_SHARINGS = 256, 4, 64
_SCALARS = NUMBERS | {int, bool, *(np.dtype(code).type for code in "?bBhHiIlLqQ")}
_ARRAYS = frozenset([np.ndarray, Array])
READ, WRITTEN = False, True


def _imaginary_cotangent(g: Any, *rest: Any) -> tuple[Any]:
    return (g * 1j,)


_IMAGINARY = Rule(lambda number: number.imag, _imaginary_cotangent, None, ())


class Plan:
    """For launches of one launcher whose arguments agree in their forms and their activity."""

    def __init__(
        self,
        launcher: Any,
        derivative: LaunchDerivative,
        places: list[Any],
        active: frozenset[int],
        held: object,
    ) -> None:
        """`held`: the objects whose ids it is found by."""
        self._launcher, self._held = launcher, held
        self.derivative, effects = derivative, derivative.effects
        self.active = active
        self.arrays = [n for n, place in enumerate(places) if type(place) is Ref]
        self.scalars = [n for n, place in enumerate(places) if type(place) is not Ref]
        self.read, self.written, self.needed, self.activated = (
            [n for n in self.arrays if n in positions]
            for positions in (effects.read, effects.written, effects.needed, effects.activated)
        )
        self.spoiled = [n for n in self.arrays if n in derivative.spoiled]
        self.shadowed: tuple[int, ...] = effects.shadowed
        self.seeded = [n for n in self.written if n in self.shadowed]
        """Those whose cotangents it passes on."""
        self.viewed = sorted({*self.needed, *self.spoiled})
        self.unused = sorted({*self.arrays} - {*self.read, *self.written})
        self.only_read = sorted({*self.read} - {*self.written})
        self.idle = sorted({*self.arrays} - {*self.viewed, *self.shadowed})
        """Those that the adjoint takes, and has no use for."""
        self.windows, self.tainted = effects.windows, effects.tainted
        self.replays: bool = effects.replays
        self.is_flat = False
        """Whether it is remembered, for arguments that are its leaves."""
        self.repeats = all(window.leaf is None for window in self.windows.values())
        """Whether launches on the same arrays touch the same rows."""
        self.refs_among = operator.itemgetter(*self.arrays) if self.arrays else len
        self._session, self._count = sessions.active(), len(places)
        self._forms = [(n, places[n].form, places[n].buffer.is_active) for n in self.arrays]
        self._kinds = [(n, type(places[n]), n in active) for n in self.scalars]
        self.remote = next(filter(None, (places[n].form.remote for n in self.arrays)), None)
        self._sharings: set[Sharing] = set()
        self.covered = [n for n in self.arrays if n in effects.covered]
        is_on_device = all(places[n].form.remote for n in self.arrays)
        queue = queue_of(launcher)
        self.is_awaited = queue is not None and not is_on_device
        """The host is to see what a queued launch did, wherever it can read the memory itself."""
        self.queue = queue if is_on_device else None

    def places_of(self, level: Differentiating, args: Sequence[Any]) -> list[Any] | None:
        """None unless the arguments agree with its own in their forms and their activity."""
        if len(args) != self._count or self._session is not sessions.active():
            return None
        places, ref_of = [*args], level.buffers.ref_if_tracked
        for n, form, is_active in self._forms:
            if type(args[n]) not in _ARRAYS:
                return None
            places[n] = ref = ref_of(args[n])
            if ref is None or ref.form is not form or ref.buffer.is_active is not is_active:
                return None
        for n, kind, is_active in self._kinds:
            if type(args[n]) is not kind or (id(args[n]) in level.numbers) is not is_active:
                return None
        return places

    def suits(self, leaves: Sequence[Any], places: list[Any]) -> bool:
        for n in self.written:
            if places[n].buffer.twin is not None:
                return False
        if (sharing := _sharing(self.arrays, places)) in self._sharings:
            return self.derivative.holds(leaves, overlap_alike=True)
        if not self.derivative.holds(leaves) or self.woken(places):
            return False
        if len(self._sharings) < _MOST_SHARINGS:
            self._sharings.add(sharing)
        return True

    def woken(self, places: list[Any]) -> list[Ref]:
        """Passive arrays into which the kernel writes active values through another argument."""
        return [
            places[n]
            for n in self.activated
            if not places[n].buffer.is_active
            and any(m != n and places[m].meets(places[n]) for m in self.arrays)
        ]

    def wait(self) -> None:
        finish_work_of(self._launcher)

    def parts(self, places: Any, positions: list[int], is_written: bool) -> list[Ref]:
        """The rows of those arrays that a launch may read, or write."""
        if not self.windows:
            return [places[n] for n in positions]
        return [self._part(places, n, is_written) for n in positions]

    def _part(self, places: Any, position: int, is_written: bool) -> Ref:
        ref: Ref = places[position]
        window = self.windows.get(position)
        if window is None or not (rows := window.written if is_written else window.read):
            return ref
        axis, form = window.axis, ref.form
        base = 0 if window.leaf is None else int(places[window.leaf])
        first, last = base + rows[0], base + rows[-1]
        if last < 0:
            first, last = first + form.shape[axis], last + form.shape[axis]
        length = min(last + 1, form.shape[axis]) - first
        if first < 0 or not 0 < length < form.shape[axis]:
            return ref
        shape = (*form.shape[:axis], length, *form.shape[axis + 1 :])
        start = ref.start + first * form.strides[axis]
        return Ref(ref.buffer, start, form_of(form.dtype, shape, form.strides, form.device))


_plans: dict[tuple[Any, ...], list[Plan]] = {}
"""For each key, the latest few."""
_latest: dict[Any, list[Plan]] = {}
"""For each launcher, the flat ones that served last."""


def foreseen(level: Differentiating, launcher: Any, args: Any) -> tuple[Plan | None, list[Any]]:
    """A plan that may suit, and the places. It is far quicker than a key."""
    for plan in (plans := _latest.get(launcher, [])):
        if (places := plan.places_of(level, args)) is not None:
            if plan is not plans[0]:
                _foresee(launcher, plan)
            return plan, places
    return None, []


def _foresee(launcher: Any, plan: Plan) -> None:
    if plan.is_flat:
        others = [each for each in _latest.get(launcher, ()) if each is not plan]
        remember(_latest, launcher, [plan, *others][:_PLANS_PER_KEY], _MOST_KEYS)


def planned(
    level: Differentiating, launcher: Any, args: Any, kwargs: Mapping[str, Any], site: Site
) -> tuple[Plan, Any, list[Any]]:
    """The plan, the launch's leaves, and their places. It joins the twins that are written."""
    key: list[Any] = [launcher, sessions.active(), *kwargs]
    leaves: list[Any] = []
    places: list[Any] = []
    others: list[Any] = []
    _describe(level, (*args, *kwargs.values()) if kwargs else args, key, leaves, places, others)
    for plan in _plans.get(known := tuple(key), ()):
        if plan.suits(leaves, places):
            _foresee(launcher, plan)
            return plan, leaves, places

    arguments = arguments_of(launcher, tuple(args), dict(kwargs))
    is_direct = not kwargs and are_same(leaves, arguments.values)
    if not is_direct:
        leaves = _with_active_parts(level, arguments, site)
        places = [level.buffers.ref(leaf) if is_tracked(leaf) else leaf for leaf in leaves]
    active = frozenset(n for n, leaf in enumerate(leaves) if level.is_own(leaf))
    if not is_direct:
        for plan in _plans.get(known := (known, active), ()):
            if plan.suits(leaves, places):
                return plan, leaves, places

    derivative = LaunchDerivative(launcher, tuple(args), dict(kwargs), active)
    plan = Plan(launcher, derivative, places, active, others)
    twins = [leaves[n] for n in plan.written if places[n].buffer.twin is not None]
    woken = [] if twins else plan.woken(places)
    for leaf in twins:
        level.to_write(leaf)
    for ref in woken:
        level.activate(ref.buffer)
    if twins or woken:
        return planned(level, launcher, args, kwargs, site)
    if not arguments.adapted and not any(hasattr(other, "dtype") for other in others):
        remember(_plans, known, [plan, *_plans.get(known, ())][:_PLANS_PER_KEY], _MOST_KEYS)
        are_data = all(type(place) is Ref or type(place) in _SCALARS for place in places)
        plan.is_flat = is_direct and are_data and are_same(args, leaves) and not plan.tainted
        _foresee(launcher, plan)
    return plan, leaves, places


def _describe(
    level: Differentiating,
    values: Any,
    key: list[Any],
    leaves: list[Any],
    places: list[Any],
    others: list[Any],
) -> None:
    """Adds to the lists."""
    numbers, ref_of = level.numbers, level.buffers.ref_if_tracked
    for value in values:
        kind, place = type(value), value
        if kind in _ARRAYS:
            if (place := ref_of(value)) is None:
                key += value.dtype, value.shape
                place = value
            else:
                key += place.form, place.buffer.is_active
        elif kind in _SCALARS:
            key += kind, id(value) in numbers
        else:
            if isinstance(value, tuple) or field_names(kind) is not None:
                key += kind, len(inside := contents(value))
                _describe(level, inside, key, leaves, places, others)
            else:
                key += None, id(value)
                others.append(value)
            continue
        leaves.append(value)
        places.append(place)


def _sharing(positions: list[int], places: list[Any]) -> Sharing:
    firsts: dict[Buffer, int] = {}
    found: list[int] = []
    for n in positions:
        buffer = places[n].buffer
        if (first := firsts.setdefault(buffer.twin or buffer, n)) != n:
            found += n, first, places[n].start - places[first].start
    return tuple(found)


def _with_active_parts(level: Differentiating, arguments: Arguments, site: Site) -> list[Any]:
    """A complex number is two leaves, which are new objects."""
    leaves = list(arguments.values)
    for position, number in arguments.split.items():
        if level.is_active(number):
            leaves[position] = as_number(level, number, leaves[position])
            if isinstance(number, complex | np.complexfloating):
                part = level.apply(_IMAGINARY, (number,), NO_KEYWORDS, site)
                leaves[position + 1] = as_number(level, part, leaves[position + 1])
    return leaves
