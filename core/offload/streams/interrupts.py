"""Ctrl-C asks a run to drain, so it must not land in the middle of the run's accounts."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from offload.streams.tally import LeaveAtOnce, Tally


@contextmanager
def draining_at_ctrl_c(tally: Tally) -> Iterator[None]:
    """The first Ctrl-C stops the tally, and the second raises LeaveAtOnce."""
    previous, is_second = signal.getsignal(signal.SIGINT), False
    if threading.current_thread() is not threading.main_thread() or not callable(previous):
        yield
        return

    def handle(number: int, frame: FrameType | None) -> None:
        nonlocal is_second
        try:
            previous(number, frame)
        except KeyboardInterrupt as interrupt:
            if is_second:
                raise LeaveAtOnce from None
            is_second = True
            tally.stop(interrupt)
            if tally.waits_for_input:  # which may never come
                raise

    signal.signal(signal.SIGINT, handle)
    try:
        yield
    finally:
        if signal.getsignal(signal.SIGINT) is handle:
            signal.signal(signal.SIGINT, previous)
