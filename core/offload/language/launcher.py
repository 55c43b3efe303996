"""A kernel bound to a shape and a place. Calling it launches."""

from __future__ import annotations

from typing import Any, Protocol

import numpy as np

from offload import trace
from offload.backend import Grid
from offload.backend.target import (
    SMALL,
    Checks,
    Expectation,
    GridKind,
    Guard,
    KernelContext,
    Parameter,
    Shortcut,
)
from offload.captures import Constant, Signature
from offload.language.arguments import Arguments, accepted_integers
from offload.language.specialise import Specialisation, Variant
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

    def _bind(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Arguments, tuple[tuple[str, Signature], ...]]: ...

    def _specialise(self, variant: Variant) -> Specialisation: ...

    def _check_backend(self, device: Device) -> None: ...

    def _default_device(self) -> Device: ...


def _no_shortcut(args: tuple[Any, ...]) -> bool:
    return False


class Launcher:
    """Made by `kernel.over(shape)`. Reusable, from any thread."""

    __slots__ = ("_chosen", "_grid", "_grid_kind", "_kernel", "_last", "_on", "_shortcut")

    def __init__(self, kernel: Launchable, grid: Grid, on: Place) -> None:
        self._kernel = kernel
        self._grid = grid
        self._grid_kind = GridKind(len(grid.shape), grid.group, max(grid.shape) <= SMALL)
        self._on = on
        self._chosen: Device | None = None
        self._last: Specialisation | None = None
        self._shortcut: Shortcut = _no_shortcut

    def __call__(self, /, *args: Any, **kwargs: Any) -> None:
        if kwargs or not self._shortcut(args):
            self._launch(*args, **kwargs)

    @trace.traced("launch")
    def _launch(self, /, *args: Any, **kwargs: Any) -> None:
        place, variant, arguments = self._prepare(args, kwargs)
        found = self._kernel._specialise(variant)
        _check_written(arguments, found.executable)
        # A shortcut takes time to build, so it waits for a launch to be repeated.
        if (
            found is self._last
            and isinstance(place, Device)
            and not (kwargs or arguments.converted)
        ):
            self._shortcut = self._make_shortcut(variant, found, args) or self._shortcut
        self._last = found
        found.executable.launch(place, self._grid, arguments.values)

    def _prepare(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Queue | Device, Variant, Arguments]:
        arguments, signature = self._kernel._bind(args, kwargs)
        place = self._place(arguments)
        device = place.device if isinstance(place, Queue) else place
        device._check(place)
        self._kernel._check_backend(device)
        check_group(self._grid, device)
        return place, Variant(signature, self._grid_kind, device), arguments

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

    def _make_shortcut(
        self, variant: Variant, found: Specialisation, args: tuple[Any, ...]
    ) -> Shortcut | None:
        executable, context = found.executable, variant.device._use().context
        if not isinstance(context, KernelContext):
            return None
        if executable.handle is None or executable.sends_messages or trace.enabled():
            return None
        if len(args) != len(variant.signature) or 0 in self._grid.shape:
            return None
        expectations: list[Expectation] = []
        position = 0
        for value, (_, part) in zip(args, variant.signature, strict=True):
            if isinstance(part, Constant):
                expectations.append(Expectation(value, None, False, (0, 0)))
            elif isinstance(part, Parameter) and _is_read_natively(value, part):
                low, high = accepted_integers(part)
                bounds = (low, min(high, (1 << 63) - 1))
                expectations.append(
                    Expectation(value, part, position in executable.written, bounds)
                )
                position += 1
            else:
                return None
        is_open = Guard(vars(variant.device._session), "closed", False, is_item=True)
        checks = Checks(expectations, [is_open, *found.guards])
        return context.shortcut(executable.handle, self._grid, checks, executable.explain)

    def __repr__(self) -> str:
        group = f", group={self._grid.group}" if self._grid.group else ""
        return f"{self._kernel.__name__}.over({self._grid.shape}{group})"


def _is_read_natively(value: Any, parameter: Parameter) -> bool:
    if parameter.rank is not None:
        return type(value) is np.ndarray
    if isinstance(value, np.generic):  # a NumPy integer's range is checked only here, in Python
        becomes = parameter.becomes
        return becomes is None or becomes[0].kind == "f" or np.can_cast(value.dtype, becomes[0])
    return isinstance(value, int) or type(value) is float


def _check_written(arguments: Arguments, executable: Executable) -> None:
    for position in executable.written:
        value, name = arguments.values[position], arguments.names[position]
        if isinstance(value, np.ndarray):
            if not value.flags.writeable:
                raise arguments.refuse(name, "is read-only, and the kernel writes it; pass a copy")
            if executable.uses_atomics and not value.flags.aligned:
                raise arguments.refuse(name, "is not aligned, as atomics need; pass a copy")
