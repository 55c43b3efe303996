"""Launching compiled code: the grid, the arguments as a driver takes them, and the submission."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from offload.backend import Fault, Grid, Memory, Pointer, Stream
from offload.errors import KernelError, LaunchError
from offload.runtime import reports
from offload.runtime.array import Array
from offload.runtime.device import Device
from offload.runtime.layout import as_shape
from offload.runtime.queue import Queue
from offload.runtime.reports import Inbox, Site
from offload.runtime.submit import submit

MOST_WORK_ITEMS = 1 << 56

Runner = Callable[[Stream, Inbox | None], None]


def make_grid(shape: object, group: object) -> Grid:
    extents = as_shape(shape, "a launch's shape")
    if not 1 <= len(extents) <= 3:
        raise LaunchError(f"a launch has one to three axes, not {len(extents)}: {shape!r}")
    if max(math.prod(extents), *extents) > MOST_WORK_ITEMS:
        raise LaunchError(f"a launch has at most 2**56 work-items, not {shape!r}; split it")
    if group is None:
        return Grid(extents, None)
    sizes = as_shape(group, "group=")
    if len(sizes) != len(extents) or 0 in sizes:
        raise LaunchError(
            f"group= needs a size of at least 1 for each axis of the shape {extents}, not {group!r}"
        )
    return Grid(extents, sizes)


def check_group(grid: Grid, device: Device) -> None:
    limit = device._description.max_group_size
    if grid.group is not None and math.prod(grid.group) > limit:
        raise LaunchError(
            f"a group of {grid.group} has {math.prod(grid.group)} work-items, and {device._term} "
            f"allows {limit}; choose a smaller group"
        )


class Executable:
    """A compiled Python kernel on one device, with what its compiler said of it."""

    def __init__(
        self, handle: Any, metadata: dict[str, Any], numba_functions: Sequence[Any] = ()
    ) -> None:
        self.handle = handle
        self.sites = [Site(*site) for site in metadata["sites"]]
        self.written: frozenset[int] = frozenset(metadata["written"])
        self.uses_atomics: bool = metadata["uses_atomics"]
        self.sends_messages = any(site.kind in ("print", "host_call") for site in self.sites)
        self._numba_functions = numba_functions

    def explain(self, fault: Fault) -> KernelError:
        return reports.explain(fault, self.sites, self._numba_functions)

    def launch(self, on: Queue | Device, grid: Grid, arguments: Sequence[Any]) -> None:
        """`arguments` are scalars, NumPy arrays and Arrays."""
        platform = (on.device if isinstance(on, Queue) else on).platform
        functions = dict(platform._host_functions) if self.sends_messages else {}
        for site in self.sites if self.sends_messages else ():
            if site.kind == "host_call" and (name := site.parts[0]) not in functions:
                raise LaunchError(
                    f"{site.filename}:{site.line}: nothing is registered for host_call({name!r}); "
                    f"call device.platform.on_call({name!r}, function) first"
                )
        if 0 in grid.shape:
            return
        run = self._runner(grid, arguments)

        def task(stream: Stream) -> None:
            inbox = Inbox(self.sites, functions) if self.sends_messages else None
            try:
                run(stream, inbox)
            finally:
                if inbox is not None:
                    inbox.deliver()

        uses = [
            (argument._region.allocation, position in self.written)
            for position, argument in enumerate(arguments)
            if isinstance(argument, Array)
        ]
        submit(on, task, uses)

    def _runner(self, grid: Grid, arguments: Sequence[Any]) -> Runner:
        flat = [part for argument in arguments for part in _flatten(argument)]

        def run(stream: Stream, inbox: Inbox | None) -> None:
            try:
                stream.launch(self.handle, grid, flat if inbox is None else [*flat, inbox])
            except Fault as fault:
                raise self.explain(fault) from None

        return run


def _flatten(argument: Any) -> tuple[Any, ...]:
    if isinstance(argument, np.ndarray):
        pointer = Pointer(Memory(argument, argument.ctypes.data), 0)
        return pointer, *argument.shape, *argument.strides
    if isinstance(argument, Array):
        return argument._region.pointer, *argument.shape, *argument.strides
    if isinstance(argument, np.generic):
        return (argument,)
    return (int(argument) if isinstance(argument, int) else np.float64(argument),)
