"""A lock for sections that are short and taken very often."""

import threading
import time

_FIRST_PAUSE, _LONGEST_PAUSE = 2e-5, 2e-3


class PolitelyTakenLock:
    """A waiter sleeps and tries again, and does not queue up.

    Threads that queue on a plain lock hand it, and the GIL, to each other at every release. That
    made an empty event cost seven times as much on eight threads as on one.
    """

    def __init__(self) -> None:
        lock = threading.Lock()
        self.acquire, self.release = lock.acquire, lock.release

    def wait_for_turn(self) -> None:
        pause = _FIRST_PAUSE
        while not self.acquire(False):
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    __enter__ = wait_for_turn

    def __exit__(self, *_: object) -> None:
        self.release()
