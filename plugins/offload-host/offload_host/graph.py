"""Launches as a list of direct calls, which native code replays."""

import ctypes
import struct
from collections.abc import Callable, Sequence
from typing import Any

from offload.backend import Fault, Grid, Pointer, Stream
from offload.backend.loader import Library
from offload_host import abi
from offload_host.kernel import HostKernel, failure, pack_arguments

_REPORT = abi.FAULT_WORDS * abi.WORD
_Report = ctypes.c_char * (_REPORT + abi.WORD)


class HostGraph(Stream):
    """While it is captured, it is the stream that records too."""

    def __init__(self, replay: Library, direct_calls: Callable[[Any], Any]) -> None:
        self._replay, self._direct_calls = replay.function("offload_replay", 4), direct_calls
        self._calls: list[Any] = []
        self._kernels: list[HostKernel] = []
        self._addresses = b""

    def write(self, destination: Pointer, host_address: int, size: int) -> None:
        raise NotImplementedError

    def read(self, host_address: int, source: Pointer, size: int) -> None:
        raise NotImplementedError

    def launch(self, kernel: Any, grid: Grid, arguments: Sequence[Any]) -> None:
        if not isinstance(kernel, HostKernel) or not (call := self._direct_calls(kernel)(grid)):
            raise NotImplementedError
        self._calls.append(ctypes.create_string_buffer(call + pack_arguments(arguments)))
        self._kernels.append(kernel)  # keeps its code loaded

    def end_capture(self) -> "HostGraph":
        self._addresses = struct.pack(f"{len(self._calls)}Q", *map(ctypes.addressof, self._calls))
        return self

    def run(self) -> None:
        """As on a queue, the launches after a fault still run. The first is raised."""
        report, start, first = _Report(), 0, None
        while status := self._replay(self._addresses, start, len(self._calls), report):
            error, (number,) = (
                failure(status, report.raw[:_REPORT]),
                struct.unpack_from("q", report, _REPORT),
            )
            if status == abi.INTERRUPTED:
                raise error
            if isinstance(error, Fault):
                error.launch = number
            start, first = number + 1, first or error
        if first is not None:
            raise first
