"""A forked child has only the thread that forked, so no other may be inside a lazy step then.

This may be imported as a fork begins, so it needs only modules that Python has loaded already.
"""

import _imp
import _thread
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from functools import cached_property as cached_property
    from types import FrameType
else:

    class cached_property:
        """With no lock, as `functools` has it from Python 3.12 on."""

        def __init__(self, compute):
            self._compute, self.__doc__ = compute, compute.__doc__

        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            return vars(instance).setdefault(self._compute.__name__, self._compute(instance))


_PATIENCE_SECONDS = 30
"""An import may itself be waiting for the thread that forks."""
_PAUSE_SECONDS = 0.002

_awaited: list[_thread.RLock] = []
_releases: "list[Callable[[], None]]" = []
"""Of the locks that the forking thread holds. Python's import lock guards it."""


def awaited_lock() -> _thread.RLock:
    """For work that a child could neither take up nor begin again. A fork waits for it."""
    _awaited.append(lock := _thread.RLock())
    return lock


class RenewedLock:
    """For work that a child can begin again. Take `current`."""

    def __init__(self) -> None:
        self._locks: dict[int, _thread.RLock] = {}

    @property
    def current(self) -> _thread.RLock:
        return self._locks.get(process := os.getpid()) or self._locks.setdefault(
            process, _thread.RLock()
        )


def _is_in_late_import(frame: "FrameType | None") -> bool:
    is_importing = False
    while frame is not None:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if is_importing and package.partition("_")[0] == "offload":
            return True
        is_importing |= frame.f_code.co_filename == "<frozen importlib._bootstrap>"
        frame = frame.f_back
    return False


def _others_are_importing() -> bool:
    frames = sys._current_frames()
    return any(_is_in_late_import(frames[key]) for key in frames.keys() - {_thread.get_ident()})


def hold_lazy_steps() -> None:
    """Python renews its global import lock in a child, but not the lock of each module."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        for lock in (locks := list(_awaited)):
            lock.acquire()
        _imp.acquire_lock()  # no import can begin now
        _releases[:] = [*(lock.release for lock in locks), _imp.release_lock]
        if locks == _awaited and (time.monotonic() > deadline or not _others_are_importing()):
            return
        release_lazy_steps()
        time.sleep(_PAUSE_SECONDS)


def release_lazy_steps() -> None:
    releases, _releases[:] = _releases[:], []
    for release in releases:
        release()
