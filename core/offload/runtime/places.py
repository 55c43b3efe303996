"""What `on=` takes."""

from collections.abc import Sequence

from offload.errors import LaunchError
from offload.runtime.device import Device
from offload.runtime.queue import Queue
from offload.runtime.selection import device as find_device

Place = Queue | Device | str | Sequence[str] | None
Shape = int | Sequence[int]


def check_place(on: object) -> None:
    is_list = isinstance(on, list | tuple) and all(isinstance(term, str) for term in on)
    if not (on is None or is_list or isinstance(on, Queue | Device | str)):
        raise LaunchError(f'on= takes a Queue, a Device or a filter such as "gpu,host", not {on!r}')


def resolve_place(on: Place, default: Device) -> Queue | Device:
    check_place(on)
    return default if on is None else on if isinstance(on, Queue | Device) else find_device(on)
