"""A session: the span from the first `init`, or first use, to the last `shutdown`, or exit."""

import atexit
import threading
import warnings
from collections.abc import Callable

from offload import system, trace
from offload.discovery.filters import parse_filter
from offload.discovery.registry import installed
from offload.errors import BackendError, describe
from offload.runtime.timeline import Timeline
from offload.settings import Settings, read_settings

_lock = threading.RLock()
_current: "Session | None" = None


class Session:
    def __init__(self, settings: Settings, excluded: dict[str, str]) -> None:
        self.settings = settings
        self.excluded = excluded
        """Each backend that may not be used, with what excluded it."""
        self.closed = False
        self.forked = False
        self.epoch = object()
        """Replaced as it closes, or a profile begins or ends. Native launches are for one."""
        self.lock = threading.RLock()
        """Held while something is initialised, so that racing threads do it once."""
        self.timelines: set[Timeline] = set()
        self._references = 0
        self._held_until_exit = False
        self._teardowns: list[tuple[str, Callable[[], None]]] = []

    def check_open(self, handle: object) -> None:
        if self.closed:
            raise BackendError(
                f"{handle!r} was used after ol.shutdown(); get a new device, and make its queues "
                "and arrays again"
            )

    def on_close(self, backend: str, teardown: Callable[[], None]) -> None:
        self._teardowns.append((backend, teardown))
        # Exit handlers run last first: ours must be newer than any that the vendor just added.
        atexit.unregister(_close_at_exit)
        atexit.register(_close_at_exit)

    def _finish_work(self) -> None:
        # A host function may queue more work.
        while busy := [line for line in list(self.timelines) if line.can_drain()]:
            for timeline in busy:
                timeline.drain()

    def _close(self) -> None:
        with self.lock:
            self.closed, self.epoch = True, object()
        problems = []
        for timeline in list(self.timelines):
            problems += [f"nothing waited for queued work that raised {e}" for e in timeline.stop()]
        while self._teardowns:
            backend, teardown = self._teardowns.pop()
            try:
                teardown()
            except Exception as error:
                problems.append(f"shutting {backend} down raised {describe(error)}")
        for problem in problems:
            warnings.warn(problem, RuntimeWarning, stacklevel=4)


def excluded_by_settings(settings: Settings) -> dict[str, str]:
    if settings.platforms is None:
        return {}
    origin = settings.origins["platforms"]
    chosen = parse_filter(settings.platforms, origin)
    return {
        name: f"the filter {chosen.text!r} from {origin}"
        for name, plugin in installed().items()
        if name != "host" and not chosen.admits(plugin)
    }


def active() -> Session | None:
    return _current


def finish_queued_work() -> None:
    """What is queued now. Its failures are left for whoever waits."""
    for timeline in list(_current.timelines) if _current else ():
        if timeline.can_drain():
            timeline.drain()


def current() -> Session:
    """The session, started if need be, in which case it lasts until exit."""
    if (session := _current) is not None:
        return session
    with _lock:
        if _current is not None:
            return _current
        session = _start(None)
        session._held_until_exit = True
        return session


def acquire(excluded: dict[str, str] | None) -> Session:
    """Add a reference. `excluded` counts only if this starts the session; None asks settings."""
    with _lock:
        session = _current or _start(excluded)
        session._references += 1
        return session


def release(session: Session) -> None:
    global _current
    if session._references == 1 and not session._held_until_exit:
        session._finish_work()  # outside the lock, which a host function may need
    with _lock:
        if session is not _current or session._references == 0:
            return
        session._references -= 1
        if session._references or session._held_until_exit:
            return
        _current = None
    session._close()


def _start(excluded: dict[str, str] | None) -> Session:
    global _current
    settings = read_settings()
    trace.configure(settings.trace)
    _current = Session(settings, excluded_by_settings(settings) if excluded is None else excluded)
    return _current


def _close_at_exit() -> None:
    if (session := _current) is not None:
        session._references, session._held_until_exit = 1, False
        release(session)


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()
    if _current is not None:
        _current.forked = True
        _current.lock = threading.RLock()
        for timeline in _current.timelines:
            timeline.after_fork()


system.at_fork(after_in_child=_after_fork)
