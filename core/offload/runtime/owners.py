"""`ol.owner_of`: from an address back to the device and the array that hold it."""

import gc
import operator
from typing import NamedTuple

from offload.errors import LaunchError
from offload.runtime.allocator import Loan
from offload.runtime.array import Array
from offload.runtime.device import Device
from offload.runtime.elements import region_held
from offload.trace import traced


class Owner(NamedTuple):
    """From `ol.owner_of(address)`."""

    array: Array
    """Of the live arrays that span the address, the one that spans most."""
    device: Device
    memory: str | None
    """Its kind, as `Device.empty` takes it. None for another library's, or a module's."""
    offset: int
    """In bytes, from the array's first element."""


@traced("owner_of")
def owner_of(address: int) -> Owner | None:
    """None if no live Array holds it. It looks through all objects, so it takes milliseconds."""
    try:
        address = operator.index(address)
    except TypeError:
        raise LaunchError(f"an address is an integer, not {address!r}") from None
    found: list[tuple[int, Owner]] = []
    for array in gc.get_objects():
        if type(array) is not Array or (region := region_held(array)) is None:
            continue
        device, allocation, layout = region
        if layout.size and not device.session.closed:
            first, end = layout.span()
            kind = None if isinstance(allocation, Loan) else allocation.bin[1]
            for start in device.addresses_of(allocation.memory):
                if first <= address - start < end:
                    offset = address - start - layout.offset
                    found.append((end - first, Owner(array, device.public, kind, offset)))
    return max(found, key=operator.itemgetter(0))[1] if found else None
