"""Running a task on a queue or a device, in the right order with the memory that it uses."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from offload.backend import AsynchronousStream
from offload.errors import LaunchError
from offload.runtime.allocator import Allocation, Loan
from offload.runtime.queue import Queue
from offload.runtime.timeline import Task

if TYPE_CHECKING:
    from offload.runtime.device import Device

Use = tuple[Allocation, bool]
"""An allocation, and whether the task writes it."""


def submit(on: Queue | Device, task: Task, uses: Sequence[Use], *, on_host: bool = False) -> None:
    """On a queue, only events order the task. On a device it waits for all that it depends on."""
    if any(write and allocation.memory.read_only for allocation, write in uses):
        raise LaunchError("cannot write to a read-only array; copy it with device.array() first")
    if isinstance(on, Queue):
        for allocation, _ in uses:
            if isinstance(allocation, Loan) and allocation.ready is not None:
                _await_owner(on, *allocation.ready)
        # The default argument ties the memory's life to the task's.
        ticket = on._submit(lambda stream, _=uses: task(stream), on_host=on_host)  # type: ignore[misc]
        for allocation, write in uses:
            allocation.note_use(on._timeline, ticket, write=write)
    else:
        for allocation, write in uses:
            allocation.await_access(write=write)
        on._run(task)


def _await_owner(queue: Queue, theirs: AsynchronousStream, marker: Any) -> None:
    if (ours := queue._timeline.device_stream) and queue.device._use().stream is theirs:
        queue._submit(lambda _: ours.wait(marker))
    else:
        queue._submit(lambda _: theirs.synchronize(marker), on_host=True)
