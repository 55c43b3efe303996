"""Code for a graph, which is compiled meanwhile once its runs would repay that."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from offload import system
from offload.trace import log

T = TypeVar("T")

_WORTH_COMPILING = 100_000_000
"""In nanoseconds."""
_one_at_a_time = threading.Lock()


class Background(Generic[T]):
    def __init__(self, make: Callable[[], T], result: T | None = None) -> None:
        self._make, self._left = make, _WORTH_COMPILING
        self.result, self.has_failed = result, False

    def note(self, nanoseconds: int) -> None:
        """Of a run that had to do without it."""
        if 0 < self._left <= nanoseconds and self.result is None:
            threading.Thread(target=self._run, daemon=True).start()
        self._left -= nanoseconds

    def _run(self) -> None:
        try:
            with _one_at_a_time:
                self.result = self._make()
        except Exception as error:  # the launches stay as they are
            log("compiling for a graph failed: %r", error)
            self.has_failed = True


def _after_fork() -> None:
    global _one_at_a_time
    _one_at_a_time = threading.Lock()


system.at_fork(after_in_child=_after_fork)
