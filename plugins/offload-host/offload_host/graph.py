"""Launches as a list of direct calls, which native code replays."""

import ctypes
import struct
import threading
from collections.abc import Callable, Sequence
from typing import Any

from offload.backend import Fault, Grid, Pointer, Stream
from offload.backend.loader import Library
from offload_host import abi, skewing
from offload_host.kernel import HostKernel, failure, pack_arguments
from offload_host.pool import Pool
from offload_host.tiled_run import Recorded, TiledRun

_REPORT = abi.FAULT_WORDS * abi.WORD
_Report = ctypes.c_char * (_REPORT + abi.WORD)


class HostGraph(Stream):
    """While it is captured, it is the stream that records too."""

    def __init__(
        self, replay: Library, direct_calls: Callable[[Any], Any], pool: Pool, threads: int
    ) -> None:
        self._library, self._replay = replay, replay.function("offload_replay", 4)
        self._direct_calls, self._pool, self._threads = direct_calls, pool, threads
        self._recorded: list[Recorded] = []
        self._tiled: list[TiledRun] = []
        self._buffers: list[Any] = []
        self._launch_of_call: list[int] = []
        self._addresses, self._left = b"", ctypes.c_int64()

    def write(self, destination: Pointer, host_address: int, size: int) -> None:
        raise NotImplementedError

    def read(self, host_address: int, source: Pointer, size: int) -> None:
        raise NotImplementedError

    def launch(self, kernel: Any, grid: Grid, arguments: Sequence[Any]) -> None:
        if not isinstance(kernel, HostKernel) or not (call := self._direct_calls(kernel)(grid)):
            raise NotImplementedError
        self._recorded.append(Recorded(kernel, grid, pack_arguments(arguments), call))

    def end_capture(self) -> "HostGraph":
        recorded, calls, number = self._recorded, [], 0
        sweeps = (each.kernel.sweep(each.grid, each.arguments, self._threads) for each in recorded)
        plans = skewing.runs_of(tuple(sweeps), self._threads) if can_skew(self._library) else ()
        starts = {plan.first: plan for plan in plans}
        while number < len(recorded):
            self._launch_of_call.append(number)
            if (plan := starts.get(number)) is not None:
                self._tiled.append(TiledRun(plan, recorded, self._library, self._pool))
                calls.append(self._tiled[-1].address)
            else:
                call = recorded[number].call + recorded[number].arguments
                self._buffers.append(ctypes.create_string_buffer(call))
                calls.append(ctypes.addressof(self._buffers[-1]))
            number += 1 if plan is None else len(plan.lags)
        self._addresses = struct.pack(f"{len(calls)}Q", *calls)
        self._left.value = len(calls)
        return self

    def run(self) -> None:
        """As on a queue, the launches after a fault still run. The first launch's is raised."""
        report, start, errors = _Report(), 0, dict[int, BaseException]()
        for run in self._tiled:
            run.prepare()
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
        for run in self._tiled:
            run.note_times()

    def run_once(self) -> None:
        """For launches that cannot fail. Ctrl-C waits, so that it finds none half done."""
        if not self._left.value:
            return
        for run in self._tiled:
            run.prepare()
        is_main, report = threading.current_thread() is threading.main_thread(), _Report()
        replay = self._library.function("offload_replay_once", 4)
        pool = self._pool.address * is_main
        if status := replay(self._addresses, ctypes.byref(self._left), report, pool):
            raise failure(status, report.raw[:_REPORT])
        for run in self._tiled:
            run.note_times()


def can_skew(replay: Library) -> bool:
    try:
        return bool(replay.address("offload_run_skewed"))
    except LookupError:  # it came with an earlier release's image
        return False
