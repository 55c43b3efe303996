"""The engine of a queue: tasks in order, each with a ticket, and what they keep alive.

A task goes straight to an asynchronous stream when nothing is ahead of it. Otherwise a thread of
ours runs it: that makes a synchronous stream asynchronous, and keeps host functions out of the
drivers' callbacks.
"""

import threading
from collections import deque
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, NamedTuple, Protocol

from offload.backend import AsynchronousStream, Stream
from offload.errors import BackendError, LaunchError, describe

Task = Callable[[Stream], object]
Marker = tuple[Any] | tuple[()]

_TASKS_PER_MARKER = 32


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
        self._members = members
        self._in_flight: deque[tuple[Any, ...]] = deque()
        """Each starts with a ticket, and keeps alive what the task uses."""
        self.repeaters: dict[Any, Any] = {}
        """For launches that are repeated here. They go when the queue does."""
        self._markers: deque[tuple[int, Any]] = deque()
        self._failures: list[tuple[int, _Failure]] = []
        self._inherited: dict[_Failure, int] = {}
        """Other queues' failures that ours waited for, each with the first ticket it spoils."""
        self._awaited: dict[Timeline, tuple[int, int]] = {}
        self.watcher: Watcher | None = None
        self._stopping = False
        self._inert = False
        self._start_afresh()
        members.add(self)

    def _start_afresh(self) -> None:
        self._lock = threading.RLock()
        self._progress = threading.Condition(self._lock)
        self._backlog: SimpleQueue[_Job | None] = SimpleQueue()
        self._worker: threading.Thread | None = None

    def submit(self, task: Task, *, on_host: bool = False, always: bool = False) -> int:
        """Queue a task, which keeps all it refers to alive.

        `on_host`: it needs the stream idle. `always`: it runs even if the device has failed.
        """
        with self._progress:
            if self._stopping:
                raise BackendError("the queue was used after ol.shutdown(); make a new one")
            job = _Job(self.submitted + 1, task, on_host, always)
            if self.device_stream and not on_host and self.issued == self.submitted:
                task(self.stream)
                self.submitted = job.ticket
                self._note_issued(job)
                return job.ticket
            if self._worker is None:
                worker = threading.Thread(target=self._work, name="offload-queue", daemon=True)
                worker.start()
                self._worker = worker
            self.submitted = job.ticket
            self._backlog.put(job)
            return job.ticket

    def direct(
        self, shortcut: Callable[..., bool], setup: bytes, kernel: object, watcher: Watcher | None
    ) -> Callable[[tuple[Any, ...]], bool]:
        """`submit`, for a native launch that is possible only while nothing is ahead of it."""
        keep = self._in_flight.append

        def launch(args: tuple[Any, ...]) -> bool:
            with self._lock:
                ticket = self.submitted + 1
                if self.issued + 1 != ticket or self._stopping:
                    return False
                if not shortcut(setup, args, self, ticket):
                    return False
                self.submitted = self.issued = ticket
                keep((ticket, args, kernel))
                if watcher is not None:
                    watcher.latest = ticket
                if ticket % _TASKS_PER_MARKER == 0:
                    self._retire_finished()
                return True

        return launch

    def reach(self, ticket: int, marker: Marker = ()) -> None:
        """Block until the task with this ticket has ended. Its marker saves waiting for more."""
        if ticket > self.completed:
            with self._progress:
                if ticket > self.issued and self.is_running_here():
                    raise LaunchError(
                        "a host function waited for its own queue, which would never return; the "
                        "work queued before it has already ended"
                    )
                self._progress.wait_for(lambda: self.issued >= ticket)
            self._synchronize_stream(ticket, marker)
        if self.watcher is not None and not self._inert:
            for at, error in self.watcher.faults(self.completed):
                self._note_failure(at, error)
        if self._awaited:
            self._collect_awaited(ticket)

    def wait(self, ticket: int, marker: Marker = ()) -> None:
        """`reach`, then raise what failed up to there."""
        self.reach(ticket, marker)
        if (self._failures or self._inherited) and not self.is_running_here():
            self._raise_failures(ticket)

    def follow(self, other: "Timeline", ticket: int, marker: Marker = ()) -> None:
        """Within a task: wait for another timeline, whose failures spoil our results too."""
        other.reach(ticket, marker)
        self._take_failures(other, ticket, self.issued + 1)

    def inherit(self, other: "Timeline", theirs: int, ours: int) -> None:
        """The same for a wait that the device does by itself, at our ticket `ours`."""
        if other is not self:
            with self._progress:
                self._awaited[other] = (theirs, ours)

    def _collect_awaited(self, ticket: int) -> None:
        with self._progress:
            due = {line: at for line, at in self._awaited.items() if at[1] <= ticket}
            self._awaited = {line: at for line, at in self._awaited.items() if line not in due}
        for other, (theirs, ours) in due.items():
            other._retire(theirs)
            other.reach(theirs)
            self._take_failures(other, theirs, ours)

    def _take_failures(self, other: "Timeline", theirs: int, ours: int) -> None:
        with other._progress:
            failures = [f for at, f in other._failures if at <= theirs]
            failures += [f for f, at in other._inherited.items() if at <= theirs]
        with self._progress:
            own = [failure for _, failure in self._failures]
            for failure in failures:
                if not failure.reported and failure not in own:
                    self._inherited[failure] = min(ours, self._inherited.get(failure, ours))

    def is_running_here(self) -> bool:
        return self._worker is threading.current_thread()

    def is_spent(self) -> bool:
        """Whether there is nothing to wait for and nothing to report."""
        return self._is_idle() and not self._failures and not self._inherited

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
        if self._worker is not None:
            self._backlog.put(None)
        elif self._is_idle():
            self._close_stream()
        else:
            self._worker = threading.Thread(target=self._work, name="offload-queue", daemon=True)
            self._backlog.put(None)
            self._worker.start()

    def stop(self) -> list[str]:
        """Finish the work and the thread. Returns the failures that nobody has seen."""
        with self._progress:
            self._stopping = True
        if self._worker is None:
            self.drain()
            self._close_stream()
        else:
            self._backlog.put(None)
            if not self.is_running_here():
                self._worker.join()
        return [describe(failure.error) for _, failure in self._failures if not failure.reported]

    def after_fork(self) -> None:
        self._start_afresh()
        self._inert = self.device_stream is not None
        for _, failure in self._failures:
            failure.reported = True  # by the parent
        if self.completed < self.submitted:
            lost = _Failure(
                BackendError(
                    "work that was queued at os.fork() does not run in the child; synchronize the "
                    "queue before forking"
                )
            )
            lost.reported = True  # an error only if the child waits for it
            self._failures.append((self.completed + 1, lost))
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
            with self._progress:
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
        self._in_flight.append(job)
        if job.ticket % _TASKS_PER_MARKER == 0:
            self._retire_finished()

    def _retire_finished(self) -> None:
        """Frees memory even if nobody ever waits."""
        assert self.device_stream is not None
        try:
            self._markers.append((self.issued, self.device_stream.record()))
            while self._markers and self.device_stream.done(self._markers[0][1]):
                self._retire(self._markers.popleft()[0])
        except Exception as error:
            self._note_failure(self.issued, error)

    def _synchronize_stream(self, ticket: int, known: Marker = ()) -> None:
        if self.device_stream is None:
            return
        issued = ticket if known else self.issued
        try:
            with self._progress:
                if self.completed >= ticket:
                    return
                marker = known[0] if known else self.device_stream.record()
            self.device_stream.synchronize(marker)
        except Exception:
            self._retire(issued)
            raise
        self._retire(issued)

    def _retire(self, ticket: int) -> None:
        with self._progress:
            self.completed = max(self.completed, ticket)
            while self._in_flight and self._in_flight[0][0] <= ticket:
                self._in_flight.popleft()

    def _note_failure(self, ticket: int, error: BaseException) -> None:
        with self._progress:
            self._failures.append((ticket, _Failure(error)))

    def _raise_failures(self, ticket: int) -> None:
        with self._progress:
            due = [f for f, at in self._inherited.items() if at <= ticket and not f.reported]
            due += [f for at, f in self._failures if at <= ticket]
            self._inherited = {f: at for f, at in self._inherited.items() if at > ticket}
            self._failures = [(at, f) for at, f in self._failures if at > ticket]
            for failure in due:
                failure.reported = True
        if due:
            if len(due) > 1:
                due[0].error.add_note(
                    f"{len(due) - 1} more failed on this queue, next {describe(due[1].error)}"
                )
            raise due[0].error

    def _close_stream(self) -> None:
        with self._progress:
            self._stopping = True
            self.repeaters.clear()
            if not self._inert:
                self._inert = True
                try:
                    self.stream.close()
                except Exception as error:
                    self._note_failure(self.submitted, error)
            if not self._failures:
                self._members.discard(self)
