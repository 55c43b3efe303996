"""A kernel bound to a shape and a place. Calling it launches."""

from __future__ import annotations

from typing import Any, Protocol

import numpy as np

from offload import trace
from offload.backend import Grid
from offload.discovery.adapters import mark_written
from offload.launch.arguments import Arguments
from offload.launch.repeats import Repeats
from offload.launch.signature import Signature
from offload.launch.variant import Specialisation, Variant
from offload.runtime import session as sessions
from offload.runtime.array import Array
from offload.runtime.device import Device
from offload.runtime.executable import Executable
from offload.runtime.grids import check_group
from offload.runtime.places import Place
from offload.runtime.queue import Queue
from offload.runtime.selection import device as find_device


class Launchable(Protocol):
    __name__: str
    _repeats: Repeats

    def _bind(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Arguments, tuple[tuple[str, Signature], ...]]: ...

    def _specialise(self, variant: Variant) -> Specialisation: ...

    def _check_backend(self, device: Device) -> None: ...

    def _default_device(self) -> Device: ...


class Launcher:
    """Made by `kernel.over(shape)`. Reusable, from any thread."""

    __slots__ = ("_chosen", "_grid", "_kernel", "_on", "_repeater")

    def __init__(self, kernel: Launchable, grid: Grid, on: Place) -> None:
        self._kernel = kernel
        self._grid = grid
        self._on = on
        self._chosen: Device | None = None
        self._repeater = kernel._repeats.repeater(grid, on)

    def __call__(self, /, *args: Any, **kwargs: Any) -> None:
        repeater = self._repeater
        if kwargs or not (repeater.launch(args) or repeater.try_others(args, self._on)):
            self._launch(*args, **kwargs)

    @trace.traced("launch")
    def _launch(self, /, *args: Any, **kwargs: Any) -> None:
        place, variant, arguments = self._prepare(args, kwargs)
        found = self._kernel._specialise(variant)
        _check_written(arguments, found.executable)
        found.executable.launch(place, self._grid, arguments.values)
        if not (kwargs or arguments.adapted):
            self._repeater.note(args, arguments, variant, found, self._on)

    def _prepare(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Queue | Device, Variant, Arguments]:
        arguments, signature = self._kernel._bind(args, kwargs)
        place = self._place(arguments)
        device = place.device if isinstance(place, Queue) else place
        device._check(place)
        self._kernel._check_backend(device)
        check_group(self._grid, device)
        return place, Variant(signature, self._repeater.grid_kind, device), arguments

    def _place(self, arguments: Arguments) -> Queue | Device:
        if isinstance(self._on, Queue | Device):
            return self._on
        if self._on is None:
            for value in arguments.values:
                if isinstance(value, Array):
                    return value.device
        if self._chosen is None or self._chosen._session is not sessions.active():
            self._chosen = (
                self._kernel._default_device() if self._on is None else find_device(self._on)
            )
        return self._chosen

    def __reduce__(self) -> tuple[Any, ...]:
        return Launcher, (self._kernel, self._grid, self._on)

    def __repr__(self) -> str:
        group = f", group={self._grid.group}" if self._grid.group else ""
        on = "" if self._on is None else f", on={self._on!r}"
        return f"{self._kernel.__name__}.over({self._grid.shape}{group}{on})"


def _check_written(arguments: Arguments, executable: Executable) -> None:
    for position in executable.written:
        value, name = arguments.values[position], arguments.names[position]
        if isinstance(value, np.ndarray):
            if not value.flags.writeable:
                raise arguments.refuse(name, "is read-only, and the kernel writes it; pass a copy")
            if executable.uses_atomics and not value.flags.aligned:
                raise arguments.refuse(name, "is not aligned, as atomics need; pass a copy")
        if position in arguments.adapted:
            mark_written(arguments.adapted[position])
