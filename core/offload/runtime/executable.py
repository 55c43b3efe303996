"""A compiled Python kernel on one device."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from offload.backend import Fault, Grid, Stream
from offload.backend.in_process import Traffic
from offload.errors import CompileError, KernelError, LaunchError
from offload.runtime import reports, timing
from offload.runtime.allocator import Allocation
from offload.runtime.launch import Launch, pointer_to, submit_launch
from offload.runtime.reports import Inbox, Site
from offload.runtime.state import DeviceState, Placement
from offload.runtime.transfer import Region

_CURES = {
    "float64": "use float32 arrays, and ol.f32() where two Python floats meet",
    "int64 atomics": "use an array of 32-bit numbers",
    "subgroups": "use shared memory or group operations",
    "exact float32": 'its division, square root or subnormals are inexact; use math="default"',
    "float32 subnormals": 'it flushes them to zero; use math="default"',
    "infinities and nan": 'its driver may lose them; use math="fast", or another driver',
}


class Executable:
    """As the host runs it: a launch raises its own faults, and sends messages as they come."""

    shared_bytes = 0
    reserve_arena: Callable[[Launch, int], Allocation] | None = None
    """Set if it allocates from a buffer that each launch must bring."""
    subject = timing.Subject("kernel")
    """What traces and profiles call it."""
    without_premises: Callable[[frozenset[str]], Any]
    """Set if its code has premises: gives the Executable for a launch that breaks these."""

    def __init__(
        self, handle: Any, metadata: dict[str, Any], numba_functions: Sequence[Any] = ()
    ) -> None:
        self.handle = handle
        self.sites = [Site(*site) for site in metadata["sites"]]
        self.written: frozenset[int] = frozenset(metadata["written"])
        self.uses_atomics: bool = metadata["uses_atomics"]
        self.traffic = [Traffic(*row) for row in metadata.get("traffic", ())]
        self.sends_messages = any(site.kind in ("print", "host_call") for site in self.sites)
        self.blocks = self.sends_messages
        self._numba_functions = numba_functions

    def explain(self, fault: Fault) -> KernelError:
        return reports.explain(fault, self.sites, self._numba_functions)

    def launch(self, on: Placement, grid: Grid, arguments: Sequence[Any]) -> None:
        """`arguments` are scalars, NumPy arrays and Arrays."""
        functions = on.device.backend.host_functions
        for site in self.sites if self.sends_messages else ():
            if site.kind == "host_call" and (name := site.parts[0]) not in functions:
                raise LaunchError(
                    f"{site.filename}:{site.line}: nothing is registered for host_call({name!r}); "
                    f"call device.platform.on_call({name!r}, function) first"
                )
        if 0 not in grid.shape:
            kernel = _Sending(self, dict(functions)) if self.sends_messages else self
            submit_launch(on, kernel, grid, arguments, self.written, None, self.reserve_arena)

    def pack(self, arguments: Sequence[Any]) -> Sequence[Any]:
        """As the parameters of the kernel's IR."""
        flat: list[Any] = []
        for argument in arguments:
            if isinstance(argument, np.ndarray | Region):
                layout = argument.layout if isinstance(argument, Region) else argument
                flat += pointer_to(argument), *layout.shape, *layout.strides
            elif isinstance(argument, np.generic):
                flat.append(argument)
            else:
                flat.append(int(argument) if isinstance(argument, int) else np.float64(argument))
        return flat

    def load_for(self, launch: Launch) -> None:
        timing.meter(self.subject, launch.on.device, self.handle, self.traffic)

    def timed(self, stream: Stream, launch: Launch, start: Callable[[Stream], None]) -> None:
        if not timing.is_on():
            return start(stream)
        size = timing.bytes_moved(self.traffic, launch.arguments, launch.grid.shape)
        return timing.run(self.subject, size, launch.on, start, stream)

    def run(self, stream: Stream, launch: Launch, inbox: Inbox | None = None) -> None:
        flat = launch.arguments if inbox is None else [*launch.arguments, inbox]
        try:
            self.timed(stream, launch, lambda _: stream.launch(self.handle, launch.grid, flat))
        except Fault as fault:
            raise self.explain(fault) from None


class _Sending:
    """A kernel that prints or calls the host, with the functions registered at its launch."""

    blocks = True

    def __init__(self, executable: Executable, functions: dict[str, Any]) -> None:
        self._executable, self._functions = executable, functions

    def pack(self, arguments: Sequence[Any]) -> Sequence[Any]:
        return self._executable.pack(arguments)

    def load_for(self, launch: Launch) -> None:
        self._executable.load_for(launch)

    def run(self, stream: Stream, launch: Launch) -> None:
        inbox = Inbox(self._executable.sites, self._functions)
        try:
            self._executable.run(stream, launch, inbox)
        finally:
            inbox.deliver()


def check_needs(name: str, facts: dict[str, Any], device: DeviceState) -> None:
    description = device.description
    for need in facts.get("needs", ()):
        if need in description.lacks:
            lines = facts.get("float64_lines") if need == "float64" else None
            where = f"{', '.join(lines)}: " if lines else ""
            raise CompileError(
                f"{where}{name} needs {need}, which {device.term} lacks; {_CURES[need]}"
            )
    if (size := facts.get("shared_bytes", 0)) > description.max_shared_bytes:
        raise CompileError(
            f"{name} needs {size:,} bytes of shared memory, and {device.term} has "
            f"{description.max_shared_bytes:,}; use smaller arrays or groups"
        )


def make_executable(
    subject: timing.Subject,
    device: DeviceState,
    module: Any,
    symbol: str,
    facts: dict[str, Any],
    numba: Sequence[Any] = (),
) -> Executable:
    kind: type[Executable] = Executable
    if facts["convention"] == "device":
        from offload.runtime.gpu_executable import DeviceExecutable

        kind = DeviceExecutable
    made = kind(device.context.find_kernel(module, symbol), facts, numba)
    made.subject = subject
    return made
