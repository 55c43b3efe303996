"""A run's accounts: every event that was read is delivered, or counted as failed."""

from collections.abc import Callable
from typing import Any

from offload.errors import describe
from offload.streams.callbacks import result_of
from offload.streams.lock import PolitelyTakenLock
from offload.streams.report import EventError, Report

_MOST_ERRORS_KEPT = 100


class LeaveAtOnce(KeyboardInterrupt):
    """A second Ctrl-C."""


class Tally:
    """Validates, counts and delivers each event's outcome, once. Any thread may call `add`."""

    def __init__(
        self,
        report: Report,
        validate: Callable[[Any, Any], object] | None = None,
        sink: Callable[[int, Any], object] | None = None,
        merge: Callable[[Any, Any], Any] | None = None,
        progress: Callable[[Report], object] | None = None,
        *,
        ordered: bool = False,
        keep_going: bool = False,
    ) -> None:
        self.report = report
        self.is_ordered = ordered and sink is not None
        self.read = 0
        """How many events were taken from the input."""
        self.delivered = 0
        """In order, the index of the next result that the sink is owed."""
        self.fatal: BaseException | None = None
        """Why no more is read. What has been read is still processed."""
        self.waits_for_input = False
        self._validate, self._sink, self._keep_going = validate, sink, keep_going
        self._merge, self._progress = merge, progress
        self._waiting: dict[int, tuple[Any, BaseException | None, bool]] = {}
        self._succeeded = 0
        self._has_merged = self._is_sink_broken = self._is_closed = False
        self._lock = PolitelyTakenLock()

    def stop(self, why: BaseException) -> None:
        if isinstance(why, LeaveAtOnce):
            raise why
        if self.fatal is None:
            self.fatal = why

    def add(
        self, index: int, backend: str, event: Any, result: Any, error: BaseException | None
    ) -> None:
        has_passed = error is None
        if has_passed and self._validate is not None:
            try:
                verdict = self._validate(event, result)
                has_passed = verdict is True or bool(result_of(verdict))
            except BaseException as raised:
                has_passed, error = False, raised
        report = self.report
        if not self._lock.acquire(False):  # `with` would cost an empty event a tenth more
            self._lock.wait_for_turn()
        try:
            if self._is_closed:
                return
            report.events += 1
            report.events_by_backend[backend] += 1
            if not has_passed:
                report.failed += 1
                if error is not None:
                    self._note(index, backend, error)
            elif self._validate is not None:
                report.validated += 1
            if self._sink is None:
                self._succeeded += has_passed
            elif not self.is_ordered:
                self._send(index, result, error, has_passed)
            elif index == self.delivered and not self._waiting:
                self.delivered += 1
                self._send(index, result, error, has_passed)
            else:
                self._waiting[index] = (result, error, has_passed)
                while self.delivered in self._waiting:
                    self._send(self.delivered, *self._waiting.pop(self.delivered))
                    self.delivered += 1
        finally:
            self._lock.release()

    def add_end(self, value: Any) -> None:
        """If a merge fails, that value and the later ones stay in `ends`."""
        if self._merge is not None:
            try:
                so_far, is_first = self.report.merged, not self._has_merged
                merged = value if is_first else result_of(self._merge(so_far, value))
                if merged is None and so_far is not None:
                    raise TypeError("merge_ends returned None; return the merged value")
                self.report.merged, self._has_merged = merged, True
                return
            except BaseException as error:
                self._merge = None
                self.stop(error)
        self.report.ends.append(value)

    def show_progress(self, seconds: float) -> None:
        self.report.seconds = seconds
        if self._progress is not None:
            try:
                result_of(self._progress(self.report))
            except BaseException as error:
                self._progress = None
                self.stop(error)

    @property
    def backlog(self) -> int:
        return len(self._waiting)

    def flush(self) -> None:
        """After a stop, the results that wait for one that never came."""
        for index in sorted(self._waiting):
            self._send(index, *self._waiting.pop(index))

    def close(self) -> None:
        """It takes no lock, since a sink that hangs may hold it."""
        self._is_closed = True
        self.report.events, self.report.failed = self.read, self.read - self._succeeded

    def _note(self, index: int, backend: str, cause: BaseException) -> None:
        # asyncio's CancelledError is no Exception, yet concerns only the event that awaited it.
        if not isinstance(cause, Exception) and type(cause).__name__ != "CancelledError":
            self.stop(cause)
        error = EventError(f"event {index} on {backend} raised {describe(cause)}")
        error.index, error.backend, error.report = index, backend, self.report
        error.__cause__ = cause
        if len(self.report.errors) < _MOST_ERRORS_KEPT:
            self.report.errors.append(error)
        if not self._keep_going:
            self.stop(error)

    def _send(self, index: int, result: Any, error: BaseException | None, has_passed: bool) -> None:
        if error is None and self._sink is not None and not self._is_sink_broken:
            try:
                if (returned := self._sink(index, result)) is not None:
                    result_of(returned)
                self._succeeded += has_passed
            except BaseException as raised:
                self._is_sink_broken = True
                self.stop(raised)
