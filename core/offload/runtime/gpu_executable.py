"""A Python kernel from the shared GPU lowering. It reports through buffers on the device."""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from offload.backend import Grid, Pointer, Stream, gpu_abi
from offload.errors import KernelError
from offload.runtime import arenas, grids
from offload.runtime.allocator import Allocation
from offload.runtime.executable import Executable
from offload.runtime.fault_box import FaultBox
from offload.runtime.launch import Launch, start_kernel
from offload.runtime.prologue import Prologue, as_number
from offload.runtime.reports import Inbox
from offload.runtime.state import DeviceState, Placement, finish
from offload.runtime.transfer import scratch

_NO_MESSAGES = np.zeros(gpu_abi.FIRST_MESSAGE, np.int64)


class DeviceExecutable(Executable):
    def __init__(self, handle: Any, facts: dict[str, Any], numba: Sequence[Any] = ()) -> None:
        super().__init__(handle, facts, numba)
        self.parameters: list[tuple[int | str, str]] = [tuple(p) for p in facts["parameters"]]
        self.can_fail = any(source == gpu_abi.FAULT for source, _ in self.parameters)
        self.signals: bool = facts.get("signals", False)
        self.narrowed = frozenset(s for s, f in self.parameters if f == "f" and isinstance(s, int))
        """The parameters of its IR that it takes as float32, whatever float they are."""
        self._axes: Sequence[int] = facts.get("axes", ())
        self._sizes: tuple[int, int] | None = None
        self.shared_bytes = facts["dynamic_shared_bytes"]
        self._parts: dict[Grid, list[tuple[Grid, dict[str, int]]]] = {}
        self.prologue = Prologue(facts.get("prologue", ()))
        self.premises: dict[str, int] = facts.get("premises", {})
        """What its code takes for granted, each with the word that says whether that holds."""
        self._weaker: DeviceExecutable | None = None
        self._has_declined = False
        self._forecast: Mapping[str, Any] = facts.get("arena", {})
        if self._forecast:
            self.reserve_arena = self._reserve_arena

    @property
    def latest(self) -> "DeviceExecutable":
        """The version that ran the last launch."""
        return self._weaker.latest if self._weaker and self._has_declined else self

    def parts(self, grid: Grid, device: DeviceState) -> list[tuple[Grid, dict[str, int]]]:
        """The launches that make up one, each with what it is told of the whole."""
        if (parts := self._parts.get(grid)) is None:
            whole = self._as_compiled(grid)
            self._sizes = self._sizes or grids.group_sizes(device, self.handle, self.shared_bytes)
            parts = list(_split(grids.with_group(whole, device, self._sizes), device))
            self._parts = {grid: parts} if len(self._parts) > 64 else {**self._parts, grid: parts}
        return parts

    def _as_compiled(self, grid: Grid) -> Grid:
        shape = tuple([grid.shape[axis] for axis in self._axes]) or grid.shape
        return grid._replace(shape=shape, shared_bytes=self.shared_bytes)

    def launch(self, on: Placement, grid: Grid, arguments: Sequence[Any]) -> None:
        if 0 not in grid.shape:
            self.parts(grid, on.device)  # so that a bad group is refused here, and not at a wait
        super().launch(on, grid, arguments)

    def _run_prologue(self, launch: Launch) -> "tuple[Mapping[Any, int], DeviceExecutable | None]":
        """Its words; and the version that takes the launch instead, if that breaks a premise."""
        words = self.prologue.run(launch.arguments, self.parts(launch.grid, launch.on.device)[0][1])
        if not (broken := frozenset(name for name, at in self.premises.items() if not words[at])):
            return words, None
        self._weaker = self._weaker or self.without_premises(broken)
        return words, self._weaker

    def _need(self, launch: Launch) -> arenas.Need:
        device = launch.on.device
        words = self.prologue.run(launch.arguments, self.parts(launch.grid, device)[0][1])
        return arenas.Need.of(self._forecast, words, device)

    def _reserve_arena(self, launch: Launch, given: int) -> Allocation:
        group = math.prod(launch.grid.group or ())
        work_items = math.prod(launch.grid.group_counts) * group
        return arenas.reserve(launch.on, self._need(launch), work_items, group, given)

    def _parts_with_room(self, launch: Launch) -> list[tuple[Grid, dict[str, int]]]:
        """So few work-items in each that the arena would suffice if all were resident."""
        grid, device = self._as_compiled(launch.grid), launch.on.device
        assert launch.arena is not None
        assert self._sizes is not None
        most = self._need(launch).most_at_once(launch.arena, math.prod(grid.shape))
        grid = grids.with_group(grid, device, (min(self._sizes[0], most), self._sizes[1]))
        return list(_split(grid, device, most))

    def load_for(self, launch: Launch) -> None:
        if self.prologue.steps and (weaker := self._run_prologue(launch)[1]):
            weaker.load_for(launch)
        elif self.can_fail and launch.on.timeline is not None:
            FaultBox.of_queue(launch.on.device, launch.on.timeline)

    def run(self, stream: Stream, launch: Launch, inbox: Inbox | None = None) -> None:
        (device, timeline), given = launch.on, dict[Any, Any](enumerate(launch.arguments))
        box = messages = None
        parts = self.parts(launch.grid, device)
        if self.prologue.steps:
            words, weaker = self._run_prologue(launch)
            self._has_declined = weaker is not None
            if weaker is not None:
                weaker.run(stream, launch, inbox)
                return
            given = {s: as_number(words[s], f) for s, f in self.parameters if s in words} | given
        if launch.arena is not None:
            given |= {gpu_abi.ARENA: launch.arena, gpu_abi.ARENA_SIZE: launch.arena.size}
            parts = self._parts_with_room(launch)
        if self.can_fail:
            box, ticket = _fault_box(launch.on, stream)
            tag = box.tag(ticket, self.explain, signals=self.signals)
            given |= {gpu_abi.FAULT: box.pointer, gpu_abi.TAG: tag}
        if inbox is not None:
            messages = scratch(device, (gpu_abi.MESSAGE_WORDS,), np.dtype(np.int64))
            given[gpu_abi.MESSAGES] = messages.pointer
            stream.write(messages.pointer, _NO_MESSAGES.ctypes.data, _NO_MESSAGES.nbytes)
        starts = []
        for part, position in parts:
            if launch.arena is not None:
                arenas.clear(stream, launch.arena)
            values = given | position
            arguments = [_as(f, values[s]) for s, f in self.parameters]
            starts.append(functools.partial(stream.launch, self.handle, part, arguments))
        self.timed(stream, launch, lambda _: start_kernel(launch, *starts))
        faults = []
        if box is not None and timeline is None:
            faults = box.take()
            box.forget()
            device.idle_fault_boxes.append(box)
        dropped = messages and inbox and _deliver(stream, messages.pointer, inbox)
        for _, error in faults:
            raise error
        if dropped:
            raise KernelError(
                f"{dropped:,} prints and host calls did not fit the "
                f"{gpu_abi.MESSAGE_WORDS * gpu_abi.WORD >> 20} MiB that a launch has for them; "
                "send fewer, or split the launch"
            )


def _fault_box(on: Placement, stream: Stream) -> tuple[FaultBox, int]:
    """Within a task: the box for its launch, and the task's ticket. A capture has none."""
    device, timeline = on
    if timeline is not None:
        return FaultBox.of_queue(device, timeline), (timeline.issued + 1) * (
            stream is timeline.stream
        )
    try:
        return device.idle_fault_boxes.pop(), 0
    except IndexError:
        return FaultBox(device, stream), 0


def _as(format: str, value: Any) -> Any:
    if format == "i":
        return np.int32(value)
    if format == "P" or type(value) is int:
        return value
    if format == "q":  # a narrower number travels in the low bits
        return int.from_bytes(value.tobytes(), "little", signed=True)
    with np.errstate(over="ignore"):
        return np.float32(value) if format == "f" else value


def _split(
    grid: Grid, device: DeviceState, most_work_items: int = grids.MOST_WORK_ITEMS
) -> Iterator[tuple[Grid, dict[str, int]]]:
    assert grid.group is not None
    counts, limits = grid.group_counts, list(grids.most_groups(grid, device))
    most_groups = most_work_items // math.prod(grid.group)
    for axis in reversed(range(len(limits))):
        limits[axis] = max(min(limits[axis], counts[axis], most_groups), 1)
        most_groups //= limits[axis]
    for firsts in itertools.product(*map(range, [0] * len(counts), counts, limits)):
        position, shape = {}, []
        for axis, size in enumerate(grid.group):
            position[f"{gpu_abi.SIZE}{axis}"] = grid.shape[axis]
            position[f"{gpu_abi.GROUP_SIZE}{axis}"] = size
            position[f"{gpu_abi.FIRST_GROUP}{axis}"] = firsts[axis]
            shape.append(min(limits[axis], counts[axis] - firsts[axis]) * size)
        yield grid._replace(shape=tuple(shape)), position


def _deliver(stream: Stream, buffer: Pointer, inbox: Inbox) -> int:
    """Returns the number of messages that did not fit."""

    def read(count: int) -> list[int]:
        words = np.empty(min(count, gpu_abi.MESSAGE_WORDS), np.int64)
        stream.read(words.ctypes.data, buffer, words.nbytes)
        finish(stream)
        return list(words.tolist())

    words = read(gpu_abi.FIRST_MESSAGE + read(gpu_abi.FIRST_MESSAGE)[gpu_abi.CURSOR])
    at = gpu_abi.FIRST_MESSAGE
    while at < len(words) and words[at] >= 0:
        end = at + 2 + words[at + 1]
        inbox(words[at], words[at + 2 : end])
        at = end
    return words[gpu_abi.DROPPED]
