"""What `on=` takes."""

from collections.abc import Sequence

from offload.errors import LaunchError
from offload.runtime.device import Device
from offload.runtime.queue import Queue

Place = Queue | Device | str | Sequence[str] | None
Shape = int | Sequence[int]


def check_place(on: object) -> None:
    if not (on is None or isinstance(on, Queue | Device | str | list | tuple)):
        raise LaunchError(f'on= takes a Queue, a Device or a filter such as "gpu,host", not {on!r}')
