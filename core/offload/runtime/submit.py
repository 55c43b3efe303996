"""Running a task on a queue or a device, in the right order with the memory that it uses."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from offload.backend import AsynchronousStream
from offload.discovery.adapters import mark_written
from offload.errors import LaunchError
from offload.runtime import timing
from offload.runtime.allocator import Allocation, Loan
from offload.runtime.state import DeviceState, Placement, placement_of
from offload.runtime.timeline import Task, Timeline

Use = tuple[Allocation, bool]
"""An allocation, and whether the task writes it."""

capturing: list[Any] = []
"""The queues on which some thread is capturing a graph."""


def recording_queue(device: DeviceState) -> Any:
    """The queue that takes the caller's operations on this device's arrays, or None."""
    for queue in capturing[::-1]:
        owner, timeline = placement_of(queue)
        if owner is device and timeline is not None and timeline.own_capture() is not None:
            return queue
    return None


def note_host_read(allocation: Allocation) -> None:
    """The caller's captures may not write it from now on: a replay would not read it again."""
    for queue in capturing[:]:
        if (timeline := placement_of(queue).timeline) and (capture := timeline.own_capture()):
            capture.read_by_host.add(allocation)


def submit(
    on: Placement, task: Task, uses: Sequence[Use], on_host: bool = False, seconds: float = math.inf
) -> None:
    """On a device the task waits for all that it depends on.

    On a queue only events order it with other queues. But it comes between the earlier and the
    later work of any other library that shares its memory.
    """
    if any(write and allocation.memory.read_only for allocation, write in uses):
        raise LaunchError("cannot write to a read-only array; copy it with device.array() first")
    device, timeline = on
    capture = None if timeline is None else timeline.own_capture()
    if timing.is_on() and capture is None and hasattr(task, "transfer"):
        name, size = task.transfer()
        task = functools.partial(timing.run, timing.Subject(name, is_kernel=False), size, on, task)
    if timeline is None:
        for allocation, write in uses:
            allocation.await_access(write)
        device.run(task)
    elif capture is not None:
        capture.add(task, uses, on_host)
    else:
        device.check(device.public)
        peers: dict[object, AsynchronousStream] = {}
        for allocation, _ in uses:
            _await_others(device, timeline, allocation)
            for peer in allocation.peers():
                peers[peer.context, peer.handle] = peer
        for peer in peers.values():
            _follow(timeline, peer)
        with timeline.lock:  # or an earlier ticket might be noted over a later one
            ticket = timeline.submit(task, on_host=on_host, seconds=seconds)
            for allocation, write in uses:
                allocation.note_use(timeline, ticket, write=write)
        for peer in peers.values():
            _lead(timeline, ticket, peer)


def announce_write(value: object, on: Placement) -> None:
    """Tell another library that its value is to be written: now, or at each replay of a graph."""
    if on.timeline is not None and (capture := on.timeline.own_capture()) is not None:
        capture.written[id(value)] = value
    else:
        mark_written(value)


def _await_others(device: DeviceState, timeline: Timeline, allocation: Allocation) -> None:
    """For work that no event of the user's could name."""
    for other, ticket in (allocation.earlier or {}).items():
        if other is not timeline:
            timeline.submit(lambda _, o=other, t=ticket: o.reach(t), on_host=True)
    if isinstance(allocation, Loan) and allocation.ready is not None:
        theirs, marker = allocation.ready
        if (ours := timeline.device_stream) and device.use().stream is theirs:
            timeline.submit(lambda _: ours.wait(marker))
        else:
            timeline.submit(lambda _: theirs.synchronize(marker), on_host=True)


def _follow(timeline: Timeline, peer: AsynchronousStream) -> None:
    ours = timeline.device_stream
    if ours is None or ours.context != peer.context:
        peer.finish()
    elif ours.handle != peer.handle:
        marker = peer.record()
        timeline.submit(lambda _: ours.wait(marker))


def _lead(timeline: Timeline, ticket: int, peer: AsynchronousStream) -> None:
    """No stream can wait for a task that has yet to reach one, so then the caller does."""
    ours = timeline.device_stream
    if ours is None or ours.context != peer.context or ticket > timeline.issued:
        if not timeline.is_running_here():
            timeline.reach(ticket)
    elif ours.handle != peer.handle:
        peer.wait(ours.record())
