"""OFFLOAD_TRACE: each runtime call as a line on standard error, or on a Perfetto timeline."""

import functools
import json
import os
import reprlib
import sys
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any, ParamSpec, Protocol, TypeVar

from offload import system
from offload.errors import SettingsError, describe
from offload.forks import RenewedLock
from offload.settings import read_settings

P = ParamSpec("P")
R = TypeVar("R")
Lane = tuple[int, str] | None
"""A row of the timeline, with its name, in place of the thread's own."""


class _Sink(Protocol):
    def write(
        self, name: str, details: str, start_ns: int, end_ns: int, lane: Lane = None
    ) -> None: ...


class _Log:
    def write(self, name: str, details: str, start_ns: int, end_ns: int, lane: Lane = None) -> None:
        sys.stderr.write(f"offload: {name}{details} [{(end_ns - start_ns) / 1e3:.1f} us]\n")


class _Timeline:
    """Chrome's trace format. The file is valid after every event, so a crash loses nothing."""

    END = b"\n]}\n"

    def __init__(self, path: str) -> None:
        try:
            self._descriptor = os.open(path, system.OVERWRITE, 0o666)
        except OSError as error:
            raise SettingsError(
                f"cannot write the trace to {path}: {error.strerror}; name another file"
            ) from None
        self._process = os.getpid()
        self._lock = RenewedLock()
        self._size = 0
        self._lanes: set[Lane] = set()
        self._append(b'{"traceEvents": [')
        self._separator = b"\n"

    def write(self, name: str, details: str, start_ns: int, end_ns: int, lane: Lane = None) -> None:
        if os.getpid() != self._process:  # a forked child would write over its parent's events
            return
        event = {
            "name": name,
            "ph": "X",
            "ts": start_ns / 1e3,
            "dur": (end_ns - start_ns) / 1e3,
            "pid": self._process,
            "tid": lane[0] if lane else threading.get_native_id(),
            "args": {"call": details},
        }
        with self._lock.current:
            events = [event]
            if lane and lane not in self._lanes:
                self._lanes.add(lane)
                events.append(event | {"name": "thread_name", "ph": "M", "args": {"name": lane[1]}})
            self._append(self._separator + ",\n".join(map(json.dumps, events)).encode())
            self._separator = b",\n"

    def _append(self, data: bytes) -> None:
        os.lseek(self._descriptor, self._size, os.SEEK_SET)
        os.write(self._descriptor, data + self.END)
        self._size += len(data)


_FIRST_LANE = 1 << 30  # above any thread's id

_sink: _Sink | None = None
_is_configured = False


@functools.cache
def _open(destination: str) -> _Sink:
    return _Log() if destination == "1" else _Timeline(destination)


def configure(destination: str | None) -> None:
    global _sink, _is_configured
    _sink, _is_configured = _open(destination) if destination else None, True


def log(message: str, *values: object) -> None:
    """To the logger "offload", for debugging. A program that has not imported logging has none."""
    if (logging := sys.modules.get("logging")) is not None and hasattr(logging, "getLogger"):
        logging.getLogger("offload").debug(message, *values)


def enabled() -> bool:
    return _sink is not None


def span(name: str, start: float, end: float, place: str, number: int | None = None) -> None:
    """The times are `perf_counter`'s. A place with a number has a lane of its own."""
    if _sink is not None:
        lane = None if number is None else (_FIRST_LANE + number, place)
        _sink.write(name, f" in {place}", int(start * 1e9), int(end * 1e9), lane)


def traced(name: str) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Report each call of the function under `name`, with its arguments and outcome."""

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        @functools.wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> R:
            if not _is_configured:  # the very first call comes before any session
                configure(read_settings().trace)
            if _sink is None:
                return function(*args, **kwargs)
            sink, outcome, start = _sink, "", time.perf_counter_ns()
            try:
                result = function(*args, **kwargs)
                outcome = "" if result is None else f" -> {_brief(result)}"
                return result
            except BaseException as error:
                outcome = f" raised {describe(error).splitlines()[0]}"
                raise
            finally:
                end = time.perf_counter_ns()
                sink.write(name, f"({_arguments(args, kwargs)}){outcome}", start, end)

        return call

    return decorate


def _arguments(args: Iterable[object], kwargs: dict[str, Any]) -> str:
    return ", ".join([*map(_brief, args), *(f"{k}={_brief(v)}" for k, v in kwargs.items())])


class _Brief(reprlib.Repr):
    """Its methods go by the names of types. None reads an array's elements."""

    def repr_ndarray(self, array: Any, level: int) -> str:
        return f"ndarray({array.dtype}, shape={array.shape})"

    def repr_Array(self, array: Any, level: int) -> str:
        if type(array).__module__ != "offload.runtime.array":
            return self.repr_instance(array, level)
        return f"<Array {array.dtype} {array.shape} on {array.device.info['filter']}>"

    def repr_instance(self, value: Any, level: int) -> str:
        if type(value).__module__.startswith("offload"):
            return repr(value)
        is_function = callable(value) and hasattr(value, "__name__")
        return value.__name__ if is_function else super().repr_instance(value, level)


_brief = _Brief().repr
