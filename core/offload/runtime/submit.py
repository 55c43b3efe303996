"""Running a task on a queue or a device, in the right order with the memory that it uses."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from offload.runtime.allocator import Allocation
from offload.runtime.queue import Queue
from offload.runtime.timeline import Task

if TYPE_CHECKING:
    from offload.runtime.device import Device

Use = tuple[Allocation, bool]
"""An allocation, and whether the task writes it."""


def submit(on: Queue | Device, task: Task, uses: Sequence[Use], *, on_host: bool = False) -> None:
    """On a queue, only events order the task. On a device it waits for all that it depends on."""
    if isinstance(on, Queue):
        # The default argument ties the memory's life to the task's.
        ticket = on._submit(lambda stream, _=uses: task(stream), on_host=on_host)  # type: ignore[misc]
        for allocation, write in uses:
            allocation.note_use(on._timeline, ticket, write=write)
    else:
        for allocation, write in uses:
            allocation.await_access(write=write)
        on._run(task)
