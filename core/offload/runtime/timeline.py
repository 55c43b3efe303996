"""The engine of a queue: tasks in order, each with a ticket, and what they keep alive.

A task goes straight to an asynchronous stream when nothing is ahead of it. Otherwise a thread of
ours runs it: that makes a synchronous stream asynchronous, and keeps host functions out of the
drivers' callbacks.

Waking that thread costs more than a brief task does. So on a synchronous stream such tasks are
deferred: whoever waits for them runs them, and the thread gets those that add up or are left.
"""

import contextlib
import math
import threading
from collections import deque
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, NamedTuple, NoReturn, Protocol

from offload import system
from offload.backend import AsynchronousStream, Stream
from offload.errors import BackendError, LaunchError, describe
from offload.runtime import alarm

Task = Any
"""Is called with the stream. Most are plain values: a Launch, a Copy or a Fill."""
Marker = tuple[Any] | tuple[()]

TASKS_PER_MARKER = 64
_MOST_SECONDS_DEFERRED = 5e-4
_SECONDS_PER_TASK = 1e-6


def refuse_wait() -> NoReturn:
    raise LaunchError(
        "a queue that is capturing runs nothing, and takes only launches, fills and copies; wait, "
        "record events and read results after its `with` block"
    )


class Watcher(Protocol):
    """Knows of faults that kernels leave in the device's memory."""

    latest: int
    """The ticket of the last launch that could leave one."""

    def is_due(self) -> bool: ...

    def faults(self, completed: int) -> list[tuple[int, Exception]]: ...


class _Job(NamedTuple):
    ticket: int
    task: Task
    on_host: bool
    always: bool = False


class _Failure:
    def __init__(self, error: BaseException) -> None:
        self.error = error
        self.reported = False


class Timeline:
    def __init__(self, stream: Stream, members: set["Timeline"]) -> None:
        self.stream = stream
        self.device_stream = stream if isinstance(stream, AsynchronousStream) else None
        self.submitted = 0
        self.issued = 0
        """Tasks up to this ticket have been given to the stream."""
        self.completed = 0
        self.failures: list[tuple[int, _Failure]] = []
        self.inherited: dict[_Failure, int] = {}
        """Other queues' failures that ours waited for, each with the first ticket it spoils."""
        self.watcher: Watcher | None = None
        self.capture: Any = None
        """Takes one thread's commands instead, while it records a graph."""
        self.is_stopping = False
        self.kept: list[object] = []
        """What the tasks issued since the last marker need alive."""
        self.run_packed: Callable[[list[Any]], BaseException | None] = lambda _: None
        """The fast path's tasks are tuples. This takes those that lead a list, until one fails."""
        self.core: Callable[[], contextlib.AbstractContextManager[object]] = contextlib.nullcontext
        self._members = members
        self._in_flight: deque[tuple[int, list[object]]] = deque()
        self._markers: deque[tuple[int, Any]] = deque()
        self._awaited: dict[Timeline, tuple[int, int]] = {}
        self._inert = False
        self._start_afresh()
        members.add(self)

    def _start_afresh(self) -> None:
        self.lock = threading.RLock()
        self._progress = threading.Condition(self.lock)
        self._backlog: SimpleQueue[_Job | None] = SimpleQueue()
        self._worker: threading.Thread | None = None
        self._deferred: list[Any] = []
        self._deferred_seconds = 0.0
        self._at_last_alarm: int | None = None
        """None unless the alarm is watching."""

    def own_capture(self) -> Any:
        """The capture, if it is the caller's. Others' work runs as ever."""
        capture = self.capture
        return capture if capture is not None and capture.is_callers() else None

    def submit(
        self, task: Task, seconds: float = math.inf, on_host: bool = False, always: bool = False
    ) -> int:
        """Queue a task, which keeps all it refers to alive. It should take about so many `seconds`.

        `on_host`: it needs the stream idle. `always`: it runs even if the device has failed.
        """
        with self.lock:
            if self.is_stopping:
                raise BackendError("the queue was used after ol.shutdown(); make a new one")
            if self.capture is not None and self.own_capture():
                refuse_wait()
            ticket = self.submitted + 1
            if self.device_stream is None and seconds < _MOST_SECONDS_DEFERRED:
                if self._at_last_alarm is None:
                    alarm.watch(self._on_alarm)
                    self._at_last_alarm = -1
                # One statement, so that no signal's handler runs between the two.
                self.submitted, self._deferred[ticket:] = ticket, (task,)
                self._deferred_seconds += seconds + _SECONDS_PER_TASK
                if self._deferred_seconds > _MOST_SECONDS_DEFERRED:
                    self._hand_over()
            elif self.device_stream and not on_host and self.issued == self.submitted:
                task(self.stream)
                self.submitted = ticket
                self._note_issued(_Job(ticket, task, on_host))
            else:
                self._hand_over()
                self._start_worker()
                task = self._batch([task], ticket) if type(task) is tuple else task
                job = _Job(ticket, task, on_host, always)
                self.submitted = ticket
                self._backlog.put(job)
            return ticket

    def _start_worker(self) -> None:
        if self._worker is None:
            worker = threading.Thread(target=self._work, name="offload-queue", daemon=True)
            worker.start()
            self._worker = worker

    def _hand_over(self) -> None:
        if self._deferred:
            self._start_worker()
            job = _Job(self.submitted, self._batch(self._deferred, self.submitted), on_host=False)
            self._deferred, self._deferred_seconds = [], 0.0
            self._backlog.put(job)

    def _batch(self, tasks: list[Any], last: int) -> Task:
        def run(_: Stream) -> None:
            with self.core():
                self._run(tasks, last)

        return run

    def _run(self, tasks: list[Any], last: int) -> None:
        while tasks:
            if type(tasks[0]) is tuple:
                error = self.run_packed(tasks)
            else:
                try:
                    error = tasks.pop(0)(self.stream)
                except BaseException as raised:
                    error = raised
            if isinstance(error, Exception):
                self._note_failure(last - len(tasks), error)
            elif error is not None:
                cut = LaunchError(f"{type(error).__name__} cut queued work short; queue it again")
                self._note_failure(last - len(tasks), cut)
                raise error

    def _on_alarm(self) -> bool:
        if not self.lock.acquire(blocking=False):
            return True
        try:
            before, self._at_last_alarm = self._at_last_alarm or 0, self.submitted
            if self.submitted - len(self._deferred) < before:  # the oldest was there last time
                self._hand_over()
            if not (is_watching := before != self.submitted):
                self._at_last_alarm = None
        except RuntimeError:  # there is no thread to be had; a wait will run them
            is_watching = True
        finally:
            self.lock.release()
        return is_watching

    def run_deferred(self) -> None:
        """On this thread, unless other work is ahead of them."""
        if not self._deferred:
            return
        with self.lock:
            tasks, last = self._deferred, self.submitted
            if self.issued + len(tasks) != last:
                self._hand_over()
            elif tasks:
                try:
                    self._run(tasks, last)
                finally:
                    self.issued = self.completed = self.submitted - len(tasks)
                    self._deferred_seconds = 0.0

    def reach(self, ticket: int, marker: Marker = ()) -> None:
        """Block until the task with this ticket has ended. Its marker saves waiting for more."""
        if ticket > self.issued:
            self.run_deferred()
        if ticket > self.completed:
            with self.lock:
                if ticket > self.issued and self.is_running_here():
                    raise LaunchError(
                        "a host function waited for its own queue, which would never return; the "
                        "work queued before it has already ended"
                    )
                while self.issued < ticket:
                    self._progress.wait(system.LONGEST_WAIT)
            self._synchronize_stream(ticket, marker)
        if self.watcher is not None and not self._inert:
            for at, error in self.watcher.faults(self.completed):
                self._note_failure(at, error)
        if self._awaited:
            self._collect_awaited(ticket)

    def reach_if_issued(self, ticket: int) -> None:
        """What has not reached the device may be waiting for the caller."""
        if ticket <= self.issued:
            self._synchronize_stream(ticket)

    def wait(self, ticket: int, marker: Marker = ()) -> None:
        """`reach`, then raise what failed up to there."""
        self.reach(ticket, marker)
        if (self.failures or self.inherited) and not self.is_running_here():
            self._raise_failures(ticket)

    def wait_for_memory(self, ticket: int) -> None:
        if ticket <= self.issued or not self.is_running_here():  # a host function is in its turn
            self.wait(ticket)

    def forget_if_spent(self, notes: dict["Timeline", int]) -> None:
        if self.lock.acquire(blocking=False):
            try:
                if self.is_spent():
                    notes.pop(self, None)
            finally:
                self.lock.release()

    def follow(self, other: "Timeline", ticket: int, marker: Marker = ()) -> None:
        """Within a task: wait for another timeline, whose failures spoil our results too."""
        other.reach(ticket, marker)
        self._take_failures(other, ticket, self.issued + 1)

    def inherit(self, other: "Timeline", theirs: int, ours: int) -> None:
        """The same for a wait that the device does by itself, at our ticket `ours`."""
        if other is not self:
            with self.lock:
                self._awaited[other] = (theirs, ours)

    def _collect_awaited(self, ticket: int) -> None:
        with self.lock:
            due = {line: at for line, at in self._awaited.items() if at[1] <= ticket}
            self._awaited = {line: at for line, at in self._awaited.items() if line not in due}
        for other, (theirs, ours) in due.items():
            other._retire(theirs)
            other.reach(theirs)
            self._take_failures(other, theirs, ours)

    def _take_failures(self, other: "Timeline", theirs: int, ours: int) -> None:
        with other.lock:
            failures = [f for at, f in other.failures if at <= theirs]
            failures += [f for f, at in other.inherited.items() if at <= theirs]
        with self.lock:
            own = [failure for _, failure in self.failures]
            for failure in failures:
                if not failure.reported and failure not in own:
                    self.inherited[failure] = min(ours, self.inherited.get(failure, ours))

    def is_running_here(self) -> bool:
        return self._worker is threading.current_thread()

    def is_spent(self) -> bool:
        """Whether there is nothing to wait for and nothing to report."""
        is_idle = self._is_idle() if self.watcher else self.completed == self.submitted
        return is_idle and not (self.failures or self.inherited or self._awaited)

    def _is_idle(self) -> bool:
        return self.completed == self.submitted and not (self.watcher and self.watcher.is_due())

    def can_drain(self) -> bool:
        return not (self._is_idle() or self._inert or self.is_running_here())

    def drain(self) -> None:
        ticket = self.submitted
        try:
            self.reach(ticket)
        except Exception as error:
            self._note_failure(ticket, error)

    def abandon(self) -> None:
        """The queue is gone: finish its work, then free the stream. Safe in a finaliser."""
        if self._deferred:  # handing them over takes the lock
            alarm.watch(self._abandon_later)
        elif self._worker is not None:
            self._backlog.put(None)
        elif self._is_idle():
            self._close_stream()
        else:
            self._worker = threading.Thread(target=self._work, name="offload-queue", daemon=True)
            self._backlog.put(None)
            self._worker.start()

    def _abandon_later(self) -> bool:
        if not (is_early := bool(self._deferred)):
            with contextlib.suppress(RuntimeError):  # with no thread, the shutdown frees it
                self.abandon()
        return is_early

    def stop(self) -> list[str]:
        """Finish the work and the thread. Returns the failures that nobody has seen."""
        with self.lock:
            self.is_stopping = True
        self.run_deferred()
        if self._worker is None:
            self.drain()
            self._close_stream()
        else:
            self._backlog.put(None)
            if not self.is_running_here():
                self._worker.join()
        return [describe(failure.error) for _, failure in self.failures if not failure.reported]

    def after_fork(self) -> None:
        self._start_afresh()
        self._inert = self.device_stream is not None
        self.is_stopping |= self._inert
        for _, failure in self.failures:
            failure.reported = True  # by the parent
        if self.completed < self.submitted:
            lost = _Failure(
                BackendError(
                    "work that was queued at os.fork() does not run in the child; synchronize the "
                    "queue before forking"
                )
            )
            lost.reported = True  # an error only if the child waits for it
            self.failures.append((self.completed + 1, lost))
        self.issued = self.completed = self.submitted

    def _work(self) -> None:
        while (job := self._backlog.get()) is not None:
            try:
                try:
                    if job.on_host:
                        self._synchronize_stream(self.issued)
                except Exception:
                    if job.always:
                        job.task(self.stream)
                    raise
                job.task(self.stream)
            except BaseException as error:
                self._note_failure(job.ticket, error)
            # Let go before anyone hears that the task ended, so that its memory is free by then.
            job = job if self.device_stream else _Job(job.ticket, id, job.on_host)
            with self.lock:
                self._note_issued(job)
                self._progress.notify_all()
            del job
        self.drain()
        self._close_stream()

    def _note_issued(self, job: _Job) -> None:
        self.issued = job.ticket
        if self.device_stream is None:
            self.completed = job.ticket
            return
        self.kept.append(job)
        if job.ticket % TASKS_PER_MARKER == 0:
            self.retire_finished()

    def _mark(self) -> Any:
        assert self.device_stream is not None
        self._in_flight.append((self.issued, self.kept))
        self.kept = []
        return self.device_stream.record()

    def retire_finished(self) -> None:
        """Frees memory even if nobody ever waits."""
        assert self.device_stream is not None
        try:
            with self.lock:
                if self._inert:  # a shutdown has come between
                    return
                self._markers.append((self.issued, self._mark()))
                while self._markers and self.device_stream.done(self._markers[0][1]):
                    self._retire(self._markers.popleft()[0])
        except Exception as error:
            self._note_failure(self.issued, error)

    def _synchronize_stream(self, ticket: int, known: Marker = ()) -> None:
        if self.device_stream is None:
            return
        issued = ticket
        try:
            with self.lock:
                if self.completed >= ticket:
                    return
                issued = ticket if known else self.issued
                marker = known[0] if known else self._mark()
            self.device_stream.synchronize(marker)
        except Exception:
            self._retire(issued)
            raise
        self._retire(issued)

    def _retire(self, ticket: int) -> None:
        with self.lock:
            self.completed = max(self.completed, ticket)
            while self._in_flight and self._in_flight[0][0] <= ticket:
                self._in_flight.popleft()
            if self.completed == self.issued:
                self.kept = []

    def _note_failure(self, ticket: int, error: BaseException) -> None:
        with self.lock:
            self.failures.append((ticket, _Failure(error)))

    def _raise_failures(self, ticket: int) -> None:
        with self.lock:
            due = [f for f, at in self.inherited.items() if at <= ticket and not f.reported]
            due += [f for at, f in self.failures if at <= ticket]
            self.inherited = {f: at for f, at in self.inherited.items() if at > ticket}
            self.failures = [(at, f) for at, f in self.failures if at > ticket]
            for failure in due:
                failure.reported = True
            self._leave_if_over()
        if due:
            if len(due) > 1:
                due[0].error.add_note(
                    f"{len(due) - 1} more failed on this queue, next {describe(due[1].error)}"
                )
            raise due[0].error

    def _close_stream(self) -> None:
        with self.lock:
            self.is_stopping = True
            if not self._inert:
                self._inert = True
                try:
                    self.stream.close()
                except Exception as error:
                    self._note_failure(self.submitted, error)
            self._leave_if_over()

    def _leave_if_over(self) -> None:
        """The session keeps a closed queue only to warn of the failures that nobody has seen."""
        if self._inert and all(failure.reported for _, failure in self.failures):
            self._members.discard(self)
