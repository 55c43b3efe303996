"""What a run of streams did."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from offload.errors import OffloadError, describe
from offload.streams.lock import PolitelyTakenLock

_MOST_ERRORS_KEPT = 100
_NO_RESULT = object()


class EventError(OffloadError, RuntimeError):
    """One event raised. The exception is the cause."""

    index: int
    backend: str
    report: "Report"


@dataclass
class Report:
    streams: dict[str, int]
    events_by_backend: dict[str, int]
    threads: int
    events: int = 0
    validated: int = 0
    """Those that passed `validate`."""
    failed: int = 0
    """Those that raised, or did not pass."""
    errors: list[EventError] = field(default_factory=list)
    """The first hundred."""
    lost_devices: dict[str, str] = field(default_factory=dict)
    """Each with the reason. Their events went to the others."""
    ends: list[Any] = field(default_factory=list, repr=False)
    seconds: float = 0.0
    cpu_seconds: float = 0.0

    @property
    def throughput(self) -> float:
        """Events a second."""
        return self.events / self.seconds if self.seconds else 0.0

    @property
    def cpu_per_thread(self) -> float:
        """The process's CPU time, as a percentage of the wall time of all threads."""
        return 100 * self.cpu_seconds / self.seconds / self.threads if self.seconds else 0.0


class Tally:
    """Validates, counts and delivers each event's outcome, once. Any thread may call it."""

    def __init__(
        self,
        report: Report,
        validate: Callable[[Any, Any], object] | None = None,
        sink: Callable[[int, Any], object] | None = None,
        *,
        ordered: bool = False,
        keep_going: bool = False,
    ) -> None:
        self.report = report
        self.is_ordered = ordered and sink is not None
        self.delivered = 0
        """In order, the index of the next result that the sink is owed."""
        self.fatal: BaseException | None = None
        """Why the run must stop."""
        self._validate, self._sink, self._keep_going = validate, sink, keep_going
        self._waiting: dict[int, Any] = {}
        self._lock = PolitelyTakenLock()

    def add(
        self, index: int, backend: str, event: Any, result: Any, error: Exception | None
    ) -> None:
        has_passed = None
        if error is None and self._validate is not None:
            try:
                has_passed = bool(self._validate(event, result))
            except Exception as raised:
                error = raised
        report = self.report
        with self._lock:
            report.events += 1
            report.events_by_backend[backend] += 1
            if has_passed:
                report.validated += 1
            elif error is not None or has_passed is not None:
                report.failed += 1
            if error is not None:
                self._note(index, backend, error)
            if self._sink is not None:
                self._deliver(index, result if error is None else _NO_RESULT)

    @property
    def backlog(self) -> int:
        return len(self._waiting)

    def flush(self) -> None:
        """After a stop, the results that wait for one that never came."""
        for index in sorted(self._waiting):
            self._send(index, self._waiting.pop(index))

    def _note(self, index: int, backend: str, cause: Exception) -> None:
        error = EventError(f"event {index} on {backend} raised {describe(cause)}")
        error.index, error.backend, error.report, error.__cause__ = (
            index,
            backend,
            self.report,
            cause,
        )
        if len(self.report.errors) < _MOST_ERRORS_KEPT:
            self.report.errors.append(error)
        if not self._keep_going:
            self.fatal = self.fatal or error

    def _deliver(self, index: int, result: Any) -> None:
        if not self.is_ordered:
            self._send(index, result)
            return
        self._waiting[index] = result
        while self.delivered in self._waiting:
            self._send(self.delivered, self._waiting.pop(self.delivered))
            self.delivered += 1

    def _send(self, index: int, result: Any) -> None:
        if result is not _NO_RESULT and self._sink is not None:
            try:
                self._sink(index, result)
            except Exception as error:
                self._sink, self.fatal = None, self.fatal or error
