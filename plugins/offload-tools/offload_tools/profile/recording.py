"""Adds up what the runtime reports while a block of code runs."""

import contextlib
import functools
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from offload.errors import CompileError, LaunchError
from offload.runtime import timing
from offload.runtime.timing import Subject, Work
from offload_tools.profile import tables

_MOST_INTERVALS = 1 << 16


@contextlib.contextmanager
def profile() -> Iterator["Profile"]:
    """Measure a `with` block. Both of its ends wait for the work on every queue."""
    recorder = _Recorder()
    try:
        with timing.listening(recorder):
            recorder.start = time.perf_counter()
            yield Profile(recorder)
    finally:
        recorder.end = time.perf_counter()


class Profile:
    """What `ol.profile()` gives. Print it, or let a notebook show it."""

    def __init__(self, recorder: "_Recorder") -> None:
        self._recorder = recorder

    def as_dict(self) -> dict[str, Any]:
        """What `offload profile --json` prints."""
        if self._recorder.end is None:
            raise LaunchError("this profile is still being taken; read it after its `with` block")
        return self._recorder.summary

    def __repr__(self) -> str:
        is_running = self._recorder.end is None
        return "<Profile, being taken>" if is_running else tables.as_text(self.as_dict())

    def _repr_html_(self) -> str | None:
        return None if self._recorder.end is None else tables.as_html(self.as_dict())


@dataclass
class _Row:
    times: int = 0
    seconds: float = 0.0
    size: int = 0
    subjects: set[Subject] = field(default_factory=set)
    """A kernel has one for each version of its code."""


class _Recorder:
    def __init__(self) -> None:
        self.start = time.perf_counter()
        self.end: float | None = None
        self._rows: defaultdict[tuple[bool, str, str, str], _Row] = defaultdict(_Row)
        self._compiling: defaultdict[tuple[str, str], float] = defaultdict(float)
        self._busy = _Union()
        self._lock = threading.RLock()  # the collector may end a queue at any moment

    def ran(self, work: Work, start: float) -> None:
        with self._lock:
            self._add(work)
            self._busy.add(start, start + work.seconds)

    def metered(self, work: Work, busy_seconds: float) -> None:
        with self._lock:
            self._add(work)
            self._busy.settled += busy_seconds

    def compiled(self, subject: Subject, start: float, end: float) -> None:
        with self._lock:
            self._compiling[subject.name, subject.where] += end - start
            self._busy.add(start, end)

    def _add(self, work: Work) -> None:
        subject = work.subject
        row = self._rows[subject.is_kernel, subject.name, subject.where, work.device.term]
        row.times += work.times
        row.seconds += work.seconds
        row.size += work.size
        row.subjects.add(subject)

    @functools.cached_property
    def summary(self) -> dict[str, Any]:
        assert self.end is not None
        kernels, copies, seconds = [], [], self.end - self.start
        rows = sorted(self._rows.items(), key=lambda item: -item[1].seconds)
        devices = Counter(key[1:3] for key, _ in rows)
        for (is_kernel, name, where, device), row in rows:
            rate = row.size / row.seconds if row.size and row.seconds else None
            figures = {"seconds": row.seconds, "bytes": row.size, "bytes_per_second": rate}
            if not is_kernel:
                copies.append({"name": name, "device": device, "count": row.times, **figures})
                continue
            kernels.append(
                {"name": name, "where": where, "device": device, "launches": row.times, **figures}
                | {"compile_seconds": self._compiling.get((name, where), 0) / devices[name, where]}
                | _irregular_lines(row.subjects)
            )
        return {
            "seconds": seconds,
            "kernel_seconds": sum(kernel["seconds"] for kernel in kernels),
            "copy_seconds": sum(copy["seconds"] for copy in copies),
            "compile_seconds": sum(self._compiling.values()),
            "python_seconds": max(seconds - self._busy.total(), 0.0),
            "kernels": kernels,
            "copies": copies,
        }


def _irregular_lines(subjects: set[Subject]) -> dict[str, list[str]]:
    found: dict[str, set[tuple[str, int]]] = {kind: set() for kind in tables.IRREGULAR}
    for subject in subjects:
        if subject.analyse is not None:
            from offload_host.explain import irregular_lines

            with contextlib.suppress(CompileError):  # what it captured has changed since
                for kind, places in irregular_lines(subject.analyse().kernel).items():
                    found[kind] |= places
    return {kind: [f"{file}:{line}" for file, line in sorted(found[kind])] for kind in found}


class _Union:
    """The length of a union of intervals, which come roughly in order."""

    def __init__(self) -> None:
        self.settled = 0.0
        self._intervals: list[tuple[float, float]] = []

    def add(self, start: float, end: float) -> None:
        self._intervals.append((start, end))
        if len(self._intervals) > _MOST_INTERVALS:
            self._settle(keep=_MOST_INTERVALS // 2)

    def total(self) -> float:
        self._settle(keep=0)
        return self.settled

    def _settle(self, keep: int) -> None:
        merged: list[tuple[float, float]] = []
        for start, end in sorted(self._intervals):
            if merged and start <= merged[-1][1]:
                merged[-1] = merged[-1][0], max(merged[-1][1], end)
            else:
                merged.append((start, end))
        count = max(len(merged) - keep, 0)
        self.settled += sum(end - start for start, end in merged[:count])
        self._intervals = merged[count:]
