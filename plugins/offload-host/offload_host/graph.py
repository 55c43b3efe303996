"""Launches as a list of direct calls, which native code replays."""

import ctypes
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from offload.backend import Fault, Grid, Pointer, Stream
from offload.backend.loader import Library
from offload_host import abi, skewing
from offload_host.kernel import HostKernel, failure, header, pack_arguments
from offload_host.pool import Pool

_REPORT = abi.FAULT_WORDS * abi.WORD
_Report = ctypes.c_char * (_REPORT + abi.WORD)
_TILE_CALL = struct.Struct(f"{(abi.CALL.itemsize + abi.TILE.itemsize) // abi.WORD}q")


class _Recorded(NamedTuple):
    kernel: HostKernel
    """It keeps its code loaded."""
    grid: Grid
    arguments: bytes
    call: bytes


class HostGraph(Stream):
    """While it is captured, it is the stream that records too."""

    def __init__(
        self, replay: Library, direct_calls: Callable[[Any], Any], pool: Pool, threads: int
    ) -> None:
        self._replay, self._direct_calls = replay.function("offload_replay", 4), direct_calls
        self._pool, self._threads = pool, threads
        try:
            self._run_tile = replay.address("offload_run_tile")
        except LookupError:  # it came with an earlier release's image
            self._run_tile = 0
        self._recorded: list[_Recorded] = []
        self._buffers: list[Any] = []
        self._launch_of_call: list[int] = []
        self._addresses = b""

    def write(self, destination: Pointer, host_address: int, size: int) -> None:
        raise NotImplementedError

    def read(self, host_address: int, source: Pointer, size: int) -> None:
        raise NotImplementedError

    def launch(self, kernel: Any, grid: Grid, arguments: Sequence[Any]) -> None:
        if not isinstance(kernel, HostKernel) or not (call := self._direct_calls(kernel)(grid)):
            raise NotImplementedError
        self._recorded.append(_Recorded(kernel, grid, pack_arguments(arguments), call))

    def end_capture(self) -> "HostGraph":
        sweeps = [
            each.kernel.sweep(each.grid, each.arguments, self._threads) if self._run_tile else None
            for each in self._recorded
        ]
        headers = [
            sweep and self._kept(header(each.grid, abi.STAYS_IN_CACHE) + each.arguments)
            for each, sweep in zip(self._recorded, sweeps, strict=True)
        ]
        calls = []
        for number, rows in skewing.interleaved(sweeps, self._threads):
            each = self._recorded[number]
            call = (
                each.call + each.arguments
                if rows is None
                else self._tile(each, rows, headers[number])
            )
            calls.append(self._kept(call))
            self._launch_of_call.append(number)
        self._addresses = struct.pack(f"{len(calls)}Q", *calls)
        return self

    def _kept(self, data: bytes) -> int:
        self._buffers.append(buffer := ctypes.create_string_buffer(data))
        return ctypes.addressof(buffer)

    def _tile(self, launch: _Recorded, rows: tuple[int, int], arguments: Any) -> bytes:
        entry, _, grain, scratch = launch.kernel.work(launch.grid, self._threads)
        first, end = (launch.kernel.units_before(row, launch.grid) for row in rows)
        work = self._run_tile, end - first, grain, scratch
        return _TILE_CALL.pack(*self._pool.entry, False, *work, entry, arguments, first)

    def run(self) -> None:
        """As on a queue, the launches after a fault still run. The first launch's is raised."""
        report, start, errors = _Report(), 0, dict[int, BaseException]()
        while status := self._replay(self._addresses, start, len(self._launch_of_call), report):
            error = failure(status, report.raw[:_REPORT])
            if status == abi.INTERRUPTED:
                raise error
            (call,) = struct.unpack_from("q", report, _REPORT)
            if isinstance(error, Fault):
                error.launch = self._launch_of_call[call]
            errors.setdefault(self._launch_of_call[call], error)
            start = call + 1
        if errors:
            raise errors[min(errors)]
