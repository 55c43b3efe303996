"""Submitting a launch, with its arrays where the device can reach them."""

from collections.abc import Callable, Container, Sequence
from typing import Any

import numpy as np

from offload.backend import Memory, Pointer, Stream
from offload.errors import LaunchError
from offload.runtime.allocator import Allocation
from offload.runtime.array import Array
from offload.runtime.device import Device
from offload.runtime.queue import Queue
from offload.runtime.staging import Staging
from offload.runtime.submit import submit
from offload.runtime.timeline import Task
from offload.runtime.transfer import HostArray


def device_of(place: Queue | Device) -> Device:
    return place.device if isinstance(place, Queue) else place


def pointer_to(array: Array | HostArray) -> Pointer:
    if isinstance(array, Array):
        return array._region.pointer
    return Pointer(Memory(array, array.ctypes.data), 0)


def submit_launch(
    on: Queue | Device,
    arguments: Sequence[Any],
    written: Container[int],
    prepare: Callable[[Sequence[Any]], Task],
    *,
    blocks: bool = False,
    variables: Allocation | None = None,
) -> None:
    """`prepare` makes the task from the arguments as placed. `blocks`: it waits for the device."""
    device = device_of(on)
    uses = [
        (argument._region.allocation, position in written)
        for position, argument in enumerate(arguments)
        if isinstance(argument, Array)
    ]
    # A synchronous launch does not wait for queued launches of its module, only for its arrays.
    if variables is not None and isinstance(on, Queue):
        uses.append((variables, True))
    if not (distant := _out_of_reach(device, arguments)):
        submit(on, prepare(arguments), uses, on_host=blocks)
        return
    staging = Staging(device, distant, written)
    launch = prepare([staging.placed.get(*pair) for pair in enumerate(arguments)])

    def task(stream: Stream) -> None:
        copies = staging.copy_in(stream)
        try:
            launch(stream)
        finally:
            staging.copy_back(stream)
            device._finish(stream)
            del copies

    submit(on, task, uses, on_host=True)


def _out_of_reach(device: Device, arguments: Sequence[Any]) -> dict[int, HostArray]:
    is_host, distant = device._use().context.shares_host_memory, {}
    for position, argument in enumerate(arguments):
        if isinstance(argument, Array) and argument._usable().device is not device:
            if (view := argument._region.host_view()) is None:
                raise LaunchError(
                    f"{argument!r} is out of reach of {device._term}; launch on its own device, or "
                    "copy it over with device.array()"
                )
            argument = view
        if isinstance(argument, np.ndarray) and not is_host:
            distant[position] = argument
    return distant
