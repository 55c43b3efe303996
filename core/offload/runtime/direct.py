"""Launches on a GPU's queue that go from a native shortcut straight into the driver."""

from collections.abc import Callable
from typing import Any

from offload.backend import Grid, gpu_abi
from offload.backend.addresses import address_of
from offload.backend.shortcuts import FRONT_WORDS, KernelContext, Shortcut
from offload.runtime.device_executable import DeviceExecutable
from offload.runtime.fault_box import TAG_PER_TICKET, FaultBox
from offload.runtime.queue import Queue

_POSITIONS = (gpu_abi.SIZE, gpu_abi.GROUP_SIZE, gpu_abi.FIRST_GROUP)
_FRONT = [
    *(f"{name}{axis}" for name in _POSITIONS for axis in range(3)),
    gpu_abi.FAULT,
    gpu_abi.TAG,
]


def picks(executable: DeviceExecutable) -> list[int]:
    sources = (source for source, _ in executable.parameters)
    return [FRONT_WORDS + s if isinstance(s, int) else _FRONT.index(s) for s in sources]


def is_ready(executable: DeviceExecutable, queue: Queue) -> bool:
    """A queue gets its FaultBox from its first launch that may fail, which is Python's to do."""
    return not executable.can_fail or queue._timeline.watcher is not None


def bind(
    shortcut: Shortcut, executable: DeviceExecutable, grid: Grid, queue: Queue, host: KernelContext
) -> Callable[[tuple[Any, ...]], bool] | None:
    """None if the launch has several parts."""
    timeline, ((part, position), *more) = queue._timeline, executable.parts(grid, queue.device)
    if more:
        return None
    front, box = dict(position), None
    if executable.can_fail:
        box = FaultBox.of_queue(queue)
        front |= {
            gpu_abi.FAULT: address_of(box.pointer),
            gpu_abi.TAG: box.number(executable.explain),
        }
    launch = timeline.stream.direct_launch(executable.handle, part)
    setup = host.gpu_setup(launch, [front.get(name, 0) for name in _FRONT], TAG_PER_TICKET)
    return timeline.direct(shortcut, setup, executable, box)
