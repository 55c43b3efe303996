from collections.abc import Iterator
from contextlib import contextmanager

from offload.interrupts import intercepting


@contextmanager
def keeping_interrupts() -> Iterator[None]:
    """What SIGINT's handler raises leaves this block: at its end, if it was lost on the way."""
    raised = list[BaseException]()

    def react(error: BaseException) -> None:
        raised.append(error)
        raise error

    try:
        with intercepting(react):
            yield
    finally:
        if raised:
            raise raised[0] from None
