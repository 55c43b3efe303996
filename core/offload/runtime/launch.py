"""A launch as a plain value, with its arrays where the device can reach them."""

from collections.abc import Callable, Container, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from offload.backend import Grid, Memory, Pointer, Stream
from offload.errors import LaunchError
from offload.runtime.allocator import Allocation, Loan
from offload.runtime.array import Array, region_of
from offload.runtime.byte_order import NativeCopies
from offload.runtime.elements import summary
from offload.runtime.host_arrays import HostArray, is_swapped
from offload.runtime.staging import Staging
from offload.runtime.state import DeviceState, Placement, finish
from offload.runtime.submit import Use, submit
from offload.runtime.transfer import Region


class Runnable(Protocol):
    """A kernel, ours or foreign, on one device."""

    blocks: bool
    """Whether a launch waits for the device, and so needs a thread to be asynchronous."""

    def pack(self, arguments: Sequence[Any]) -> Sequence[Any]:
        """Scalars, NumPy arrays and Regions, as `run` wants them."""

    def load_for(self, launch: "Launch") -> None:
        """Whatever `run` would load first. Older drivers load no module during a capture."""

    def run(self, stream: Stream, launch: "Launch") -> None: ...


class Launch(NamedTuple):
    kernel: Runnable
    grid: Grid
    arguments: Sequence[Any]
    on: Placement
    loans: Sequence[Loan]
    staging: Staging | None
    native_copies: NativeCopies | None = None
    arena: Pointer | None = None

    @property
    def is_plain(self) -> bool:
        """Whether the host has no part in it."""
        return self.staging is None and self.native_copies is None and not self.kernel.blocks

    def __call__(self, stream: Stream) -> None:
        if self.native_copies is None:
            return self._run_staged(stream)
        self.native_copies.copy_in()
        try:
            return self._run_staged(stream)
        finally:
            self.native_copies.copy_back()

    def _run_staged(self, stream: Stream) -> None:
        if self.staging is None:
            return self.kernel.run(stream, self)
        copies = self.staging.copy_in(stream, self.on)
        try:
            return self.kernel.run(stream, self)
        finally:
            self.staging.copy_back(stream, self.on)
            finish(stream)
            del copies

    def record(self, capturing: Stream) -> bool:
        if self.is_plain:
            self.kernel.run(capturing, self)
        return self.is_plain


def start_kernel(launch: Launch, *starts: Callable[[], None]) -> None:
    """A GPU's driver allocates the work-items' private memory at a launch, and may find none."""
    for start in starts:
        launch.on.device.use().allocator.with_room(start, "hold this kernel's private memory")


def pointer_to(array: Region | HostArray) -> Pointer:
    if isinstance(array, Region):
        return array.pointer
    return Pointer(Memory(array, array.ctypes.data), 0)


def submit_launch(
    on: Placement,
    kernel: Runnable,
    grid: Grid,
    arguments: Sequence[Any],
    written: Container[int],
    variables: Loan | None = None,
    reserve_arena: Callable[[Launch, int], Allocation] | None = None,
) -> None:
    """`arguments` are scalars, NumPy arrays and Arrays. `reserve_arena` is told their bytes."""
    placed = [region_of(a, on.timeline) if isinstance(a, Array) else a for a in arguments]
    uses: list[Use] = [
        (a.allocation, at in written) for at, a in enumerate(placed) if isinstance(a, Region)
    ]
    # A synchronous launch does not wait for queued launches of its module, only for its arrays.
    if variables is not None and on.timeline is not None:
        uses.append((variables, True))
    native = None
    if any(map(is_swapped, placed)):
        on_host = {at: a for at, a in enumerate(placed) if isinstance(a, np.ndarray)}
        native = NativeCopies(on_host, written)
        placed = [native.copies.get(*pair) for pair in enumerate(placed)]
    distant = _out_of_reach(on.device, placed)
    if staging := Staging(on.device, distant, written) if distant else None:
        placed = [staging.placed.get(*pair) for pair in enumerate(placed)]
    loans = [allocation for allocation, _ in uses if isinstance(allocation, Loan)]
    launch = Launch(kernel, grid, kernel.pack(placed), on, loans, staging, native)
    if reserve_arena is not None:
        arrays = (a.layout if isinstance(a, Region) else a for a in placed)
        arena = reserve_arena(launch, sum(getattr(array, "nbytes", 0) for array in arrays))
        launch = launch._replace(arena=Pointer(arena.memory, 0, arena.bin[0]))
        uses.append((arena, True))
    submit(on, launch, uses, on_host=not launch.is_plain)


def _out_of_reach(device: DeviceState, arguments: Sequence[Any]) -> dict[int, HostArray]:
    is_host, distant = device.context.shares_host_memory, {}
    for position, argument in enumerate(arguments):
        if isinstance(argument, Region) and argument.device is not device:
            if (view := argument.host_view()) is None:
                raise LaunchError(
                    f"{summary(Array(argument))} is out of reach of {device.term}; launch on its "
                    "own device, or copy it over with device.array()"
                )
            argument = view
        if isinstance(argument, np.ndarray) and not is_host:
            distant[position] = argument
    return distant
