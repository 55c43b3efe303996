"""Keeps a kernel's plans, and binds them to grids and queues."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from types import MethodType
from typing import TYPE_CHECKING, Any

from offload import trace
from offload.backend import DirectEnqueue, DirectLaunch, Grid, gpu_abi
from offload.backend.addresses import address_of
from offload.fastpath import layout, library
from offload.fastpath.plan import FRONT, Plan, Unsuitable, place_of, version_of
from offload.launch.variant import Call
from offload.runtime.fault_box import FaultBox
from offload.runtime.timeline import Timeline

if TYPE_CHECKING:
    from offload.launch.launcher import Route

_MOST_PLANS = 8

Binding = tuple[Any, ...]
"""A layout.BINDING, and then what it needs alive."""


def _decline(*args: object, **kwargs: object) -> bool:
    return False


class FastPath:
    """For one kernel, kind of grid and place."""

    def __init__(self) -> None:
        self._plans: dict[tuple[Hashable, ...], tuple[Plan | None, object]] = {}
        """The newest first, each with what keeps the id in its key from being reused."""
        self._latest: Plan | None = None
        self._native: Any = None

    def attach(self, route: Route) -> None:
        """Start a new route on the plan that served last."""
        if (plan := self._latest) and (binding := self._bind(plan, route, route.call)):
            route.plan, route.call = plan, MethodType(self._native.launch, binding)

    def serve(self, route: Route, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        """Launch a call that the route's own plan has declined, if another takes it."""
        for plan, _ in self._plans.values():
            if plan is None or plan is route.plan:
                continue
            binding = route.bindings.get(plan) or self._bind(plan, route, _decline)
            route.bindings = {
                **(route.bindings if len(route.bindings) < _MOST_PLANS else {}),
                plan: binding,
            }
            if binding and self._native.launch(binding, *args, **kwargs) is None:
                binding = (*binding[:3], route.launch, *binding[4:])
                route.call = MethodType(self._native.launch, binding)
                route.plan = self._latest = plan
                return True
        return False

    def learn(self, call: Call, stored: Mapping[str, str]) -> None:
        """`stored`: the details of the fat image that the kernel is from."""
        if (place := place_of(call)) is None:
            return
        native = self._native or library.find(stored, call.on.device.session.settings.cache)
        if native is None:  # not kept, since another thread may have found it meanwhile
            return
        self._native = native
        found, arguments = call.found, call.arguments
        given = (*call.args, *call.kwargs.values(), *arguments.values, *arguments.adapted.values())
        names = tuple(guard.expected for guard in arguments.guards)
        code = id(found.guards), id(version_of(call))
        epoch = call.on.device.session.epoch
        key = (epoch, *code, tuple(map(type, given)), tuple(call.kwargs), names)
        if key in self._plans:
            return
        try:
            plan = Plan(call, place)
        except Unsuitable:
            plan = None
        live = [(k, v) for k, v in self._plans.items() if k[0] is epoch]
        self._plans = dict([(key, (plan, found)), *live[: _MOST_PLANS - 1]])

    def _bind(self, plan: Plan, route: Route, otherwise: object) -> Binding | None:
        """None where only the general path can launch, or say what is wrong."""
        grid, timeline = route.grid, route.timeline
        if 0 in grid[0]:
            return None
        if plan.direct_call is not None:
            setup = plan.direct_call(grid)
            if timeline is not None and timeline.run_packed is not self._native.run_packed:
                timeline.core, timeline.run_packed = plan.context.core, self._native.run_packed  # type: ignore[attr-defined]
            return setup and (plan.record, setup, timeline, otherwise, grid, plan)
        if timeline is None or plan.device.session.closed or plan.device.session.forked:
            return None
        try:
            return _on_gpu(plan, grid, timeline, otherwise)
        except Exception as error:
            trace.log("no fast path on %s: %s", grid, error)
            return None


def _on_gpu(plan: Plan, grid: Grid, timeline: Timeline, otherwise: object) -> Binding | None:
    executable: Any = plan.executable
    (part, position), *more = executable.parts(grid, plan.device)
    if more:
        return None
    direct = timeline.stream.direct_launch(executable.handle, part)
    box = FaultBox.of_queue(plan.device, timeline) if executable.can_fail else None
    front, buffer = dict(position), 0
    if box is not None:
        front[gpu_abi.TAG] = box.tag(0, executable.explain, signals=executable.signals)
        if not isinstance(direct, DirectEnqueue):
            front[gpu_abi.FAULT] = address_of(box.pointer)
        else:
            front[gpu_abi.FAULT], buffer = box.pointer.offset, box.pointer.memory.handle.int_ptr
    if isinstance(direct, DirectLaunch):
        words = [*direct[:4], *direct.leading]
    elif not isinstance(direct, DirectEnqueue):
        words = [id(direct)]
    else:
        sizes = [n for axes in (part.shape, part.group) for n in (*axes[::-1], 1, 1)[:3]]
        words = [*direct[:5], len(part.shape), buffer, *sizes]
    setup = layout.pack([*words, *(front.get(name, 0) for name in FRONT)])
    return (plan.record, setup, timeline, otherwise, grid, box, plan, direct)
