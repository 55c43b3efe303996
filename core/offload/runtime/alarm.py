"""One thread for the whole process, which starts deferred work that nobody has come to wait for."""

import threading
import time
from collections.abc import Callable
from queue import Empty, SimpleQueue

from offload import system

_PERIOD = 1e-3
_IDLE_SECONDS = 0.05
"""After so long with nothing to watch, the thread ends."""

Check = Callable[[], bool]
"""Returns whether it wants to be called again."""

_new: SimpleQueue[Check] = SimpleQueue()
_running = threading.Lock()


def watch(check: Check) -> None:
    """Safe in a finaliser."""
    _new.put(check)
    if _running.acquire(blocking=False):
        try:
            threading.Thread(target=_tick, name="offload-alarm", daemon=True).start()
        except RuntimeError:  # there is no thread to be had; a wait still runs the work
            _running.release()


def _tick() -> None:
    checks: list[Check] = []
    while True:
        try:
            while not (checks and _new.empty()):
                checks.append(_new.get(timeout=_IDLE_SECONDS))
        except Empty:
            _running.release()
            if _new.empty() or not _running.acquire(blocking=False):
                return
        time.sleep(_PERIOD)
        checks = [check for check in checks if check()]


def _after_fork() -> None:
    global _new, _running
    _new, _running = SimpleQueue(), threading.Lock()


system.at_fork(after_in_child=_after_fork)
