"""Keeps a kernel's shortcuts, and binds them to grids and places."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

from offload import trace
from offload.backend import Grid
from offload.backend.shortcuts import Checks, KernelContext, Shortcut
from offload.backend.target import SMALL, GridKind, Guard
from offload.launch.arguments import Arguments
from offload.launch.expectations import expect
from offload.launch.variant import Specialisation, Variant
from offload.runtime import direct
from offload.runtime.array import await_access, describe
from offload.runtime.device import Device
from offload.runtime.device_executable import DeviceExecutable
from offload.runtime.places import Place
from offload.runtime.queue import Queue
from offload.runtime.selection import device as find_device

_MOST_KEPT = 64
_MOST_SIGNATURES = 8

T = TypeVar("T")
Launch = Callable[[tuple[Any, ...]], bool]


def _declined(args: tuple[Any, ...]) -> bool:
    return False


class _Repeat(NamedTuple):
    """For one signature, on any grid of one kind."""

    shortcut: Shortcut
    found: Specialisation
    device: Device
    host: KernelContext
    types: Hashable


class Repeats:
    """All of one kernel's."""

    def __init__(self) -> None:
        self._by_kind: dict[Hashable, list[_Repeat]] = {}
        self._repeaters: dict[Hashable, Repeater] = {}
        self.seen: dict[int, Specialisation] = {}

    def repeater(self, grid: Grid, on: Place) -> Repeater:
        """A queue keeps its own, which must not outlive it, nor keep it alive."""
        key: Hashable = (grid, tuple(on) if isinstance(on, list) else on)
        table, place = self._repeaters, key[1]  # type: ignore[index]
        if isinstance(on, Queue):
            table, key, place = on._timeline.repeaters, (self, grid), (Queue, on.device)
        if (found := table.get(key)) is None:
            kind = GridKind(len(grid.shape), grid.group, max(grid.shape) <= SMALL)
            known = _keep(self._by_kind, (kind, place), self._by_kind.get((kind, place), []))
            found = _keep(table, key, Repeater(self, grid, kind, known))
        return found


class Repeater:
    """For one grid and place. `launch` is the shortcut that served last."""

    __slots__ = ("_bound", "_known", "_repeats", "grid", "grid_kind", "launch")

    def __init__(self, repeats: Repeats, grid: Grid, kind: GridKind, known: list[_Repeat]) -> None:
        self.grid, self.grid_kind = grid, kind
        self.launch: Launch = _declined
        self._repeats, self._known = repeats, known
        self._bound: dict[Shortcut, Launch] = {}

    def try_others(self, args: tuple[Any, ...], on: Place) -> bool:
        for repeat in self._known if 0 not in self.grid.shape else ():
            launch = self._bound.get(repeat.shortcut) or self._bind(repeat, on)
            if launch is not self.launch and launch(args):
                self.launch = launch
                return True
        return False

    def note(
        self,
        args: tuple[Any, ...],
        arguments: Arguments,
        variant: Variant,
        found: Specialisation,
        on: Place,
    ) -> None:
        """Of a launch that passed the checks. A shortcut is built at the second of a kind."""
        if id(found) not in self._repeats.seen:
            _keep(self._repeats.seen, id(found), found)
            return
        types = (
            *map(type, args),
            *map(type, arguments.values),
            *(id(g.expected) for g in arguments.guards),
        )
        if any(repeat.found is found and repeat.types == types for repeat in self._known):
            return
        if (made := _make(args, arguments, variant, found, isinstance(on, Queue))) is not None:
            live = [repeat for repeat in self._known if not repeat.device._session.closed]
            newest = _Repeat(made[0], found, variant.device, made[1], types)
            self._known[:] = [newest, *live[: _MOST_SIGNATURES - 1]]
            self._bound.clear()

    def _bind(self, repeat: _Repeat, on: Place) -> Launch:
        shortcut, found, device, host, _ = repeat
        executable = found.executable
        launch: Launch | None = None
        if not isinstance(on, Queue):
            launch = functools.partial(shortcut, host.setup(executable.handle, self.grid))
        elif not (device._session.closed or device._session.forked):
            assert isinstance(executable, DeviceExecutable)
            if not direct.is_ready(executable, on):
                return _declined
            launch = direct.bind(shortcut, executable, self.grid, on, host)
        return _keep(self._bound, shortcut, launch or _declined)


def _make(
    args: tuple[Any, ...],
    arguments: Arguments,
    variant: Variant,
    found: Specialisation,
    is_queued: bool,
) -> tuple[Shortcut, KernelContext] | None:
    executable, (context, _, stream) = found.executable, variant.device._use()
    if executable.handle is None or executable.sends_messages or trace.enabled():
        return None
    is_direct = isinstance(executable, DeviceExecutable) and stream.has_direct_launch
    if not (is_direct if is_queued else isinstance(context, KernelContext)):
        return None
    if (expected := expect(args, variant, arguments.values, executable)) is None:
        return None
    host = find_device("host")._use().context if is_queued else context
    assert isinstance(host, KernelContext)
    session = vars(variant.device._session)
    states = ("closed", "forked") if is_queued else ("closed",)
    guards = [*(Guard(session, state, False, is_item=True) for state in states), *found.guards]
    checks = Checks(expected, guards + arguments.guards, describe, await_access)
    if isinstance(executable, DeviceExecutable):
        shortcut = host.gpu_shortcut(checks, direct.picks(executable))
    else:
        shortcut = host.shortcut(checks, executable.explain)
    return None if shortcut is None else (shortcut, host)


def _keep(table: dict[Any, Any], key: Hashable, value: T) -> T:
    if len(table) >= _MOST_KEPT and key not in table:
        table.clear()
    table[key] = value
    return value
