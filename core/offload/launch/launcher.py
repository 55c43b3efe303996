"""From `kernel.over(shape)(arguments)` to a Launch: the general path, and when to leave it."""

from __future__ import annotations

import inspect
import operator
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from offload import trace
from offload.backend import Grid
from offload.backend.target import SMALL, GridKind, Guard
from offload.errors import LaunchError
from offload.launch.arguments import Arguments
from offload.launch.signature import Signature
from offload.launch.variant import Call, Specialisation, Variant
from offload.remembering import remember
from offload.runtime import grids
from offload.runtime import session as sessions
from offload.runtime.array import Array
from offload.runtime.device import Device
from offload.runtime.executable import Executable
from offload.runtime.host_arrays import HostArray, Table, is_swapped
from offload.runtime.places import Place, Shape, check_place
from offload.runtime.queue import Lease, Queue, launchers_of, lease_of
from offload.runtime.selection import device as find_device
from offload.runtime.state import Placed, Placement, placement_of
from offload.runtime.submit import announce_write

_MOST_KEPT = 64
_FIXED = (int, type(None), tuple, np.integer)
_LAUNCHES_BEFORE_FAST_PATH = 3


class Launchable(ABC):
    """A Python kernel, from its source or from a fat image."""

    __name__: str

    def __init__(self, stored: Mapping[str, str] | None = None) -> None:
        self._stored = stored or {}
        self._launchers: dict[Any, Launcher] = {}
        self._fast_paths: dict[Any, Any] = {}
        self._launches = 0
        self._routes: weakref.WeakSet[Route] | None = weakref.WeakSet() if stored else None
        """Known only for a kernel from a fat image, which can be unloaded."""

    def over(self, shape: Shape, *, group: Shape | None = None, on: Place = None) -> Launcher:
        """A launcher for `shape` work-items: on a Queue asynchronously, else synchronously."""
        # A queue keeps its own launchers, since remembering it here would keep it alive.
        if is_queued := type(on) is Queue:
            table, key = launchers_of(on), (self, shape, group, type(shape))
        else:
            table, key = self._launchers, (on, shape, group, type(shape))  # type: ignore[assignment]
        try:
            if (known := table.get(key)) is not None:
                return known  # type: ignore[no-any-return]
        except TypeError:  # a list is no key
            table, key = {}, (self, 0, 0, int)
        if is_queued:
            on, where = lease_of(on), placement_of(on)  # type: ignore[arg-type,assignment]
        else:
            check_place(on)
            where = placement_of(on) if isinstance(on, Placed) else on  # type: ignore[assignment]
        launcher = Launcher(Route(self, grids.make_grid(shape, group), where), on)
        if isinstance(shape, _FIXED) and isinstance(group, _FIXED):
            remember(table, key, launcher, _MOST_KEPT)
        return launcher

    @abstractmethod
    def _signature(self) -> inspect.Signature: ...

    @abstractmethod
    def _describe(self, named: Any) -> tuple[Arguments, tuple[tuple[str, Signature], ...]]:
        """`named`: each parameter's name and value."""

    @abstractmethod
    def _specialise(self, variant: Variant, arguments: Arguments, grid: Grid) -> Specialisation: ...

    @abstractmethod
    def _default_device(self) -> Device: ...

    def _split(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Arguments, Any]:
        return self._describe(self._name(args, kwargs))

    def _name(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        signature = self._signature()
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError as error:
            takes = ", ".join(signature.parameters)
            raise LaunchError(f"bad call of {self.__name__}({takes}): {error}") from None
        bound.apply_defaults()
        return bound.arguments.items()


class Route:
    """A kernel, a grid and a place. `call` launches: by the fast path, once there is one."""

    timeline: Any
    chosen: Placement | None = None
    plan: object = None
    bindings: Mapping[Any, Any] = MappingProxyType({})
    """Both are the fast path's."""

    def __init__(self, kernel: Launchable, grid: Grid, where: Any) -> None:
        self.kernel, self.grid, self.where = kernel, grid, where
        place, self.timeline = where if type(where) is Placement else (str(where), None)
        shape, group, _ = grid
        is_small = (shape[0] if len(shape) == 1 else max(shape)) <= SMALL
        self.kind = (len(shape), group, is_small, place, self.timeline is None)
        self.call: Callable[..., None] = self.launch
        if kernel._routes is not None:
            kernel._routes.add(self)
        if (fast_path := kernel._fast_paths.get(self.kind)) is not None:
            fast_path.attach(self)

    @trace.traced("launch")
    def launch(self, /, *args: Any, **kwargs: Any) -> None:
        kernel = self.kernel
        if (fast_path := kernel._fast_paths.get(self.kind)) and fast_path.serve(self, args, kwargs):
            return
        place, variant, arguments = self.prepare(args, kwargs)
        found = kernel._specialise(variant, arguments, self.grid)
        _check_written(arguments, found.executable, place)
        found.executable.launch(place, self.grid, arguments.values)
        if place.timeline is not None and (capture := place.timeline.own_capture()):
            tables = (guard.holder for guard in found.guards if isinstance(guard.holder, Table))
            capture.tables.update(dict.fromkeys(tables, kernel.__name__))
        if any(map(is_swapped, arguments.values)):  # the fast path makes no native copies
            return
        kernel._launches += 1
        if kernel._launches >= _LAUNCHES_BEFORE_FAST_PATH and not trace.enabled():
            call = Call(
                args, kwargs, kernel._signature, arguments, variant, found, place, kernel._split
            )
            try:
                from offload.fastpath.binding import FastPath

                fast_path = fast_path or remember(
                    kernel._fast_paths, self.kind, FastPath(), _MOST_KEPT
                )
                fast_path.learn(call, kernel._stored)
            except Exception as error:  # the launch has run, and the next can run the same way
                trace.log("%s has no fast path: %r", kernel.__name__, error)
                kernel._launches = -(1 << 62)

    def prepare(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Placement, Variant, Arguments]:
        arguments, signature = self.kernel._split(args, kwargs)
        place = self._place(arguments)
        place.device.check(place.device)
        grids.check_group(self.grid, place.device)
        return place, Variant(signature, GridKind(*self.kind[:3]), place.device), arguments

    def _place(self, arguments: Arguments) -> Placement:
        if isinstance(self.where, Placement):
            return self.where
        if self.where is None:
            for value in arguments.values:
                if isinstance(value, Array):
                    return placement_of(value.device)
        if self.chosen is None or self.chosen.device.session is not sessions.active():
            device = (
                self.kernel._default_device() if self.where is None else find_device(self.where)
            )
            self.chosen = placement_of(device)
        return self.chosen

    def __repr__(self) -> str:
        (shape, group, _), on = self.grid, self.where
        on = (Lease(on) if on.timeline else on.device) if isinstance(on, Placement) else on
        options = f", group={group}" * bool(group) + f", on={on!r}" * (on is not None)
        return f"{self.kernel.__name__}.over({shape}{options})"


class Launcher:
    """Made by `kernel.over(shape)`. Reusable, from any thread."""

    __slots__ = ("_on", "_route")

    def __init__(self, route: Route, on: Place) -> None:
        self._route = route
        self._on = on

    if TYPE_CHECKING:

        def __call__(self, /, *args: Any, **kwargs: Any) -> None: ...

    else:  # so that no Python runs between a call and the fast path
        __call__ = property(operator.attrgetter("_route.call"))

    def occupancy(self, /, *args: Any, **kwargs: Any) -> grids.Occupancy:
        """The groups that suit a launch with these arguments. Nothing runs."""
        route, (_, variant, arguments) = self._route, self._route.prepare(args, kwargs)
        executable = route.kernel._specialise(variant, arguments, route.grid).executable
        grid = route.grid._replace(shared_bytes=executable.shared_bytes)
        return grids.occupancy(grid, variant.device, executable.handle)

    def __del__(self) -> None:
        del self._route.call  # it refers to the route, and collecting that cycle costs more

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self._route.kernel, self._route.grid, self._on)

    def __repr__(self) -> str:
        return repr(self._route)


def forget_code(kernel: Launchable) -> None:
    """Send all of a stored kernel's launchers back to the general path."""
    kernel._fast_paths.clear()
    for route in list(kernel._routes or ()):
        route.call, route.plan, route.bindings = route.launch, None, Route.bindings


def variant_for(
    launcher: Launcher, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Variant, list[Any]]:
    _, variant, arguments = launcher._route.prepare(args, kwargs)
    return variant, arguments.values


def arguments_of(launcher: Launcher, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
    return launcher._route.kernel._split(args, kwargs)[0]


def queue_of(launcher: Launcher) -> Place:
    """None if its launches are synchronous."""
    return None if launcher._route.timeline is None else launcher._on


def finish_work_of(launcher: Launcher) -> None:
    """Waits for its queue."""
    (timeline := launcher._route.timeline).run_deferred()
    if not timeline.is_spent():
        timeline.wait(timeline.submitted)


def kernel_of(launcher: Launcher) -> Launchable:
    return launcher._route.kernel


def written_by(launcher: Launcher, args: tuple[Any, ...]) -> tuple[list[Any], list[Guard]]:
    """The arrays that such a launch may write, for as long as the guards hold. Nothing runs."""
    route, (_, variant, arguments) = launcher._route, launcher._route.prepare(args, {})
    found = route.kernel._specialise(variant, arguments, route.grid)
    return [arguments.values[position] for position in found.executable.written], found.guards


def route_of(launcher: Launcher) -> Route:
    """Its `call` launches soonest, for as long as the launcher lives."""
    return launcher._route


def checked_launch(
    launcher: Launcher, args: tuple[Any, ...]
) -> tuple[Specialisation, Grid, list[Any]]:
    """The code, the grid and the arguments of a launch that is not refused. Nothing runs."""
    route, (place, variant, arguments) = launcher._route, launcher._route.prepare(args, {})
    found = route.kernel._specialise(variant, arguments, route.grid)
    _check_written(arguments, found.executable, place)
    return found, route.grid, arguments.values


class Described(NamedTuple):
    kernel: Launchable
    grid: Grid
    on: Place
    variant: Variant
    values: list[Any]
    found: Specialisation


def described(launcher: Launcher, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Described:
    """All that is known of a launch before it starts. Nothing runs."""
    route, (_, variant, arguments) = launcher._route, launcher._route.prepare(args, kwargs)
    found = route.kernel._specialise(variant, arguments, route.grid)
    return Described(route.kernel, route.grid, launcher._on, variant, arguments.values, found)


def _restore(kernel: Launchable, grid: Grid, on: Place) -> Launcher:
    return kernel.over(grid.shape, group=grid.group, on=on)


def _check_written(arguments: Arguments, executable: Executable, on: Placement) -> None:
    for position in executable.written:
        value, name = arguments.values[position], arguments.names[position]
        if isinstance(value, np.ndarray):
            if not value.flags.writeable:
                raise arguments.refuse(name, "is read-only, and the kernel writes it; pass a copy")
            if executable.uses_atomics and not (value.flags.aligned or _aligns_by_copy(value)):
                raise arguments.refuse(name, "is not aligned, as atomics need; pass a copy")
        if position in arguments.adapted:
            announce_write(arguments.adapted[position], on)


def _aligns_by_copy(array: HostArray) -> bool:
    return is_swapped(array) and array.dtype.names is None
