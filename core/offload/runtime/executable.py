"""A compiled Python kernel on one device."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from offload.backend import Fault, Grid, Stream
from offload.errors import KernelError, LaunchError
from offload.runtime import reports
from offload.runtime.array import Array
from offload.runtime.device import Device
from offload.runtime.launch import device_of, pointer_to, submit_launch
from offload.runtime.queue import Queue
from offload.runtime.reports import Inbox, Site
from offload.runtime.timeline import Task

Runner = Callable[[Stream, Inbox | None], None]


class Executable:
    """As the host runs it: a launch raises its own faults, and sends messages as they come."""

    narrowed: frozenset[int] = frozenset()
    """The parameters of its IR that it takes as float32, whatever float they are."""

    def __init__(
        self, handle: Any, metadata: dict[str, Any], numba_functions: Sequence[Any] = ()
    ) -> None:
        self.handle = handle
        self.sites = [Site(*site) for site in metadata["sites"]]
        self.written: frozenset[int] = frozenset(metadata["written"])
        self.uses_atomics: bool = metadata["uses_atomics"]
        self.sends_messages = any(site.kind in ("print", "host_call") for site in self.sites)
        self.blocks = self.sends_messages
        """Whether a launch waits for the device, and so needs a thread to be asynchronous."""
        self._numba_functions = numba_functions

    def explain(self, fault: Fault) -> KernelError:
        return reports.explain(fault, self.sites, self._numba_functions)

    def launch(self, on: Queue | Device, grid: Grid, arguments: Sequence[Any]) -> None:
        """`arguments` are scalars, NumPy arrays and Arrays."""
        functions = self._host_functions(device_of(on)) if self.sends_messages else None

        def prepare(placed: Sequence[Any]) -> Task:
            run = self._runner(on, grid, placed)
            if functions is None:
                return lambda stream: run(stream, None)

            def task(stream: Stream) -> None:
                inbox = Inbox(self.sites, functions)
                try:
                    run(stream, inbox)
                finally:
                    inbox.deliver()

            return task

        if 0 not in grid.shape:
            submit_launch(on, arguments, self.written, prepare, blocks=self.blocks)

    def _host_functions(self, device: Device) -> dict[str, Any]:
        functions = dict(device.platform._host_functions)
        for site in self.sites:
            if site.kind == "host_call" and (name := site.parts[0]) not in functions:
                raise LaunchError(
                    f"{site.filename}:{site.line}: nothing is registered for host_call({name!r}); "
                    f"call device.platform.on_call({name!r}, function) first"
                )
        return functions

    def _runner(self, on: Queue | Device, grid: Grid, arguments: Sequence[Any]) -> Runner:
        flat = [part for argument in arguments for part in flatten(argument)]

        def run(stream: Stream, inbox: Inbox | None) -> None:
            try:
                stream.launch(self.handle, grid, flat if inbox is None else [*flat, inbox])
            except Fault as fault:
                raise self.explain(fault) from None

        return run


def flatten(argument: Any) -> tuple[Any, ...]:
    """An argument as the parameters of the kernel's IR."""
    if isinstance(argument, np.ndarray | Array):
        return pointer_to(argument), *argument.shape, *argument.strides
    if isinstance(argument, np.generic):
        return (argument,)
    return (int(argument) if isinstance(argument, int) else np.float64(argument),)
