"""Ctrl-C ends a compilation, though NumPy's comparisons and finalisers discard any exception."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def keeping_interrupts() -> Iterator[None]:
    """What SIGINT's handler raises leaves this block: at its end, if it was lost on the way."""
    previous, raised = signal.getsignal(signal.SIGINT), list[BaseException]()
    if not callable(previous) or threading.current_thread() is not threading.main_thread():
        yield
        return

    def handle(number: int, frame: FrameType | None) -> None:
        try:
            previous(number, frame)
        except BaseException as error:
            raised.append(error)
            raise

    signal.signal(signal.SIGINT, handle)
    try:
        yield
    finally:
        if signal.getsignal(signal.SIGINT) is handle:
            signal.signal(signal.SIGINT, previous)
        if raised:
            raise raised[0] from None
