from contextlib import AbstractContextManager

from offload.interrupts import intercepting
from offload.streams.tally import LeaveAtOnce, Tally


def draining_at_ctrl_c(tally: Tally) -> AbstractContextManager[None]:
    """The first Ctrl-C stops the tally, and the second raises LeaveAtOnce."""
    is_second = False

    def react(error: BaseException) -> None:
        nonlocal is_second
        if not isinstance(error, KeyboardInterrupt):
            raise error
        if is_second:
            raise LeaveAtOnce from None
        is_second = True
        tally.stop(error)
        if tally.waits_for_input:  # which may never come
            raise error

    return intercepting(react)
