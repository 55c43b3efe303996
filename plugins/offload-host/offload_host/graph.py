"""Launches as a list of direct calls, which native code replays.

Those that go together are fused, once that code is ready. Of what is left, large launches in a
row run tile by tile.
"""

import ctypes
import struct
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from offload.backend import Fault, Grid, Pointer, Stream
from offload.backend.loader import Library
from offload_host import abi, chains, skewing
from offload_host.kernel import HostKernel, failure, pack_arguments
from offload_host.pool import Pool
from offload_host.tiled_run import Recorded, TiledRun

if TYPE_CHECKING:
    from offload_host.tuning.fusions import Fusion

_REPORT = abi.FAULT_WORDS * abi.WORD
_Report = ctypes.c_char * (_REPORT + abi.WORD)


class HostGraph(Stream):
    """While it is captured, it is the stream that records too."""

    def __init__(
        self,
        replay: Library,
        direct_calls: Callable[[Any], Any],
        pool: Pool,
        threads: int,
        fusion_of: "Callable[[chains.Chain], Fusion] | None",
        cannot_fail: bool,
    ) -> None:
        self._library, self._replay = replay, replay.function("offload_replay", 4)
        self._direct_calls, self._pool, self._threads = direct_calls, pool, threads
        self._fusion_of, self._has_passed = fusion_of, cannot_fail
        self._recorded: list[Recorded] = []
        self._chains: dict[int, tuple[int, Fusion]] = {}
        """By their first launches, each with its length."""
        self._awaited: set[Fusion] = set()
        self._tiled: list[TiledRun] = []
        self._kept: list[object] = []
        self._launch_of_call: list[int] = []
        self._addresses, self._left = b"", ctypes.c_int64()

    def write(self, destination: Pointer, host_address: int, size: int) -> None:
        raise NotImplementedError

    def read(self, host_address: int, source: Pointer, size: int) -> None:
        raise NotImplementedError

    def launch(self, kernel: Any, grid: Grid, arguments: Sequence[Any]) -> None:
        if not isinstance(kernel, HostKernel) or not (call := self._direct_calls(kernel)(grid)):
            raise NotImplementedError
        number = len(self._recorded)
        self._recorded.append(Recorded(kernel, grid, pack_arguments(arguments), call, number))

    def end_capture(self) -> "HostGraph":
        if self._fusion_of is not None:
            for start, chain in chains.chains_of(tuple(map(self._link, self._recorded))).items():
                self._chains[start] = len(chain.kernels), self._fusion_of(chain)
        self._plan()
        self._left.value = len(self._launch_of_call)
        return self

    def run(self) -> None:
        """As on a queue, the launches after a fault still run. The first launch's is raised."""
        if any(each.result or each.has_failed for each in self._awaited) and self._has_passed:
            self._plan()
        report, start, errors = _Report(), 0, dict[int, BaseException]()
        began = self._prepare()
        try:
            while status := self._replay(self._addresses, start, len(self._launch_of_call), report):
                error = failure(status, report.raw[:_REPORT])
                if status == abi.INTERRUPTED:
                    raise error
                (call,) = struct.unpack_from("q", report, _REPORT)
                errors[self._launch_of_call[call]], start = error, call + 1
        finally:
            for run in self._tiled:
                errors |= {number: failure(abi.FAULTED, told) for number, told in run.take_faults()}
        if errors:
            if isinstance(error := errors[min(errors)], Fault):
                error.launch = min(errors)
            raise error
        self._has_passed = True
        self._note_times(began)

    def run_once(self) -> None:
        """For launches that cannot fail. Ctrl-C waits, so that it finds none half done."""
        if not self._left.value:
            return
        is_main, report = threading.current_thread() is threading.main_thread(), _Report()
        replay = self._library.function("offload_replay_once", 4)
        pool, began = self._pool.address * is_main, self._prepare()
        if status := replay(self._addresses, ctypes.byref(self._left), report, pool):
            raise failure(status, report.raw[:_REPORT])
        self._note_times(began)

    def _prepare(self) -> int:
        for run in self._tiled:
            run.prepare()
        return time.perf_counter_ns()

    def _note_times(self, began: int) -> None:
        for run in self._tiled:
            run.note_times()
        for fusion in self._awaited:
            fusion.note(time.perf_counter_ns() - began)

    def _sweep(self, launch: Recorded) -> skewing.Sweep | None:
        return launch.kernel.sweep(launch.grid, launch.arguments, self._threads)

    def _link(self, launch: Recorded) -> chains.Link | None:
        """Fused code checks nothing. So it is for launches that, having passed, cannot fail."""
        kernel, grid, arguments, *_ = launch
        sweep = self._sweep(launch) if kernel.family and kernel.fate(grid, arguments) else None
        return sweep and chains.Link(kernel, grid.shape, sweep, len(arguments) // abi.WORD)

    def _fused(self, awaited: "set[Fusion]") -> Iterator[Recorded]:
        start = 0
        while start < len(self._recorded):
            length, fusion = self._chains.get(start, (1, None))
            members = self._recorded[start : start + length]
            if fusion is None or fusion.has_failed:
                yield from members
            elif (kernel := fusion.result) is not None and self._has_passed:
                grid, arguments = members[0].grid, b"".join(each.arguments for each in members)
                yield Recorded(kernel, grid, arguments, self._direct_calls(kernel)(grid), start)
            else:
                awaited.add(fusion)
                yield from (each._replace(awaits_fusion=True) for each in members)
            start += length

    def _plan(self) -> None:
        awaited: set[Fusion] = set()
        launches, number = list(self._fused(awaited)), 0
        sweeps = tuple(map(self._sweep, launches)) if can_skew(self._library) else ()
        starts = {plan.first: plan for plan in skewing.runs_of(sweeps, self._threads)}
        tiled, kept, numbers, calls = list[TiledRun](), list[object](launches), [], []
        while number < len(launches):
            numbers.append(launches[number].number)
            if (plan := starts.get(number)) is not None:
                tiled.append(TiledRun(plan, launches, self._library, self._pool))
                calls.append(tiled[-1].address)
            else:
                call = ctypes.create_string_buffer(
                    launches[number].call + launches[number].arguments
                )
                kept.append(call)
                calls.append(ctypes.addressof(call))
            number += 1 if plan is None else len(plan.lags)
        addresses = struct.pack(f"{len(calls)}Q", *calls)
        self._tiled, self._kept, self._awaited = tiled, kept, awaited
        self._launch_of_call, self._addresses = numbers, addresses


def can_skew(replay: Library) -> bool:
    try:
        return bool(replay.address("offload_run_skewed"))
    except LookupError:  # it came with an earlier release's image
        return False
