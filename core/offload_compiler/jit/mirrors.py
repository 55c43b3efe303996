"""A device's copies of the host's arrays, and which side of each is current."""

import weakref
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from offload.runtime.array import Array
from offload.runtime.elements import layout_of, with_layout
from offload.runtime.host_arrays import HostArray, is_writeable
from offload.runtime.layout import Layout
from offload.runtime.queue import Queue
from offload.runtime.transfer import address_of
from offload_compiler.jit.results import memory_at

_ALIGNMENT = 16
_MOST_VIEWS = 32
_BYTE = np.dtype(np.uint8)


class Mirror:
    """Of one stretch of the host's memory."""

    def __init__(self, owners: Sequence[HostArray], forget: Any) -> None:
        starts, ends = zip(*map(byte_bounds, owners), strict=True)
        self.start, self.end = min(starts), max(ends)
        self.owners = [weakref.ref(owner, forget) for owner in owners]
        """The arrays that lie there. It lasts no longer than they do."""
        self.block: Array | None = None
        """The same bytes on the device."""
        self.is_on_host, self.is_on_device = True, False
        self.is_unset = False
        self.filling: Any = None
        """The value of every element, if nothing has changed them since they were made."""
        self.is_known_outside = False
        """Whether a library may have kept it."""
        self.is_whole = not owners[1:] and _is_dense(owners[0])
        """Whether all that a launch may write there is an element of its owner."""
        self.written: dict[object, HostArray] = {}
        """Else the views that launches have written, since it last came down."""
        self.kept: Sequence[HostArray] = ()
        """Until then too, the owners whose memory is another object's, and so may outlive them."""

    def view(self, array: HostArray) -> Array:
        assert self.block is not None
        offset = layout_of(self.block).offset + address_of(array) - self.start
        return with_layout(self.block, Layout(array.dtype, array.shape, array.strides, offset))

    def living(self) -> list[HostArray]:
        return [owner for reference in self.owners if (owner := reference()) is not None]


def _is_dense(array: HostArray) -> bool:
    return array.flags.forc and is_writeable(array)


def _root_of(array: HostArray) -> HostArray:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def bytes_of(arrays: Sequence[Array]) -> Array:
    """All that these views of one allocation reach."""
    starts, ends = zip(*(layout_of(array).span() for array in arrays), strict=True)
    layout = Layout(_BYTE, (max(ends) - min(starts),), (1,), min(starts))
    return with_layout(arrays[0], layout, locks=False)


class Mirrors:
    """For one call."""

    def __init__(self, queue: Queue, arguments: Sequence[HostArray]) -> None:
        self.queue, self._arguments = queue, sorted(arguments, key=lambda array: -array.nbytes)
        self.all: list[Mirror] = []
        self._by_owner: dict[int, Mirror] = {}
        """By the id of an array that lies wholly in one, which spares most lookups its bounds."""
        everyone, by_owner = self.all, self._by_owner

        def forget(_: object) -> None:
            by_owner.clear()
            everyone[:] = [mirror for mirror in everyone if mirror.living()]
            by_owner.update((id(owner), each) for each in everyone for owner in each.living())

        self._forget = forget

    def _known(self, array: HostArray) -> Mirror | None:
        return self._by_owner.get(id(array)) or self._by_owner.get(id(array.base))

    def _add(self, owners: Sequence[HostArray]) -> Mirror:
        self.all.append(mirror := Mirror(owners, self._forget))
        self._by_owner.update(dict.fromkeys(map(id, owners), mirror))
        return mirror

    def clear(self) -> None:
        self.all.clear()
        self._by_owner.clear()

    def touching(self, array: HostArray) -> list[Mirror]:
        if not (self.all and array.size):
            return []
        if (known := self._known(array)) is not None:
            return [known]
        start, end = byte_bounds(array)
        return [each for each in self.all[:] if each.start < end and start < each.end]

    def of(self, array: HostArray) -> Mirror:
        """The one that holds it, which is made if need be. The array must have elements."""
        if (known := self._known(array)) is not None:
            return known
        (start, end), found = byte_bounds(array), self.touching(array)
        if found and found[0].start <= start and end <= found[0].end:
            return found[0]
        owners = [self._owner(array, start, end)]
        others = self.touching(owners[0])
        for other in others:  # they become one, so as to overlap there too
            self.to_host(other)
            owners += other.living()
            self.all.remove(other)
        (mirror := self._add(owners)).is_known_outside = any(m.is_known_outside for m in others)
        return mirror

    def _owner(self, array: HostArray, start: int, end: int) -> HostArray:
        """An argument may be a small part of an array, whose rest is no business of this call."""
        for argument in self._arguments:
            if (bounds := byte_bounds(argument))[0] <= start and end <= bounds[1]:
                return argument
        return _root_of(array)

    def adopt(self, shadow: HostArray, block: Array) -> Mirror:
        """`shadow` is new, and is to stand for what the device has."""
        mirror = self._add([shadow])
        mirror.block, mirror.is_on_host, mirror.is_on_device = block, False, True
        return mirror

    def to_device(self, mirror: Mirror) -> None:
        if mirror.is_on_device:
            return
        size, lead = mirror.end - mirror.start, mirror.start % _ALIGNMENT
        if mirror.block is None:
            mirror.block = self.queue.device.empty(lead + size, _BYTE)[lead:]
        if mirror.filling is not None:
            for owner in mirror.living():
                mirror.view(owner.ravel("K")).fill(mirror.filling, self.queue)
        elif not mirror.is_unset:
            mirror.block.copy_from(memory_at(mirror.start, _BYTE, (size,), (1,)), self.queue.device)
        mirror.is_on_device = True

    def to_host(self, mirror: Mirror) -> None:
        """Only what is its owners' or was written: another thread may own the bytes between."""
        if mirror.is_on_host:
            return
        assert mirror.block is not None
        self.queue.synchronize()
        owners = mirror.living()
        if owners and mirror.is_whole:
            mirror.block.copy_to(owners[0].ravel("K").view(_BYTE), self.queue.device)
        elif owners:
            whole = mirror.block.numpy()
            for part in filter(is_writeable, [*owners, *mirror.written.values()]):
                offset = address_of(part) - mirror.start
                part[...] = np.ndarray(part.shape, part.dtype, whole, offset, part.strides)
        mirror.is_on_host, mirror.written, mirror.kept = True, {}, ()

    def read_on_host(self, mirrors: Iterable[Mirror]) -> None:
        for mirror in list(mirrors):
            self.to_host(mirror)

    def write_on_host(self, mirrors: Iterable[Mirror]) -> None:
        for mirror in list(mirrors):
            self.to_host(mirror)
            mirror.is_on_device, mirror.is_unset, mirror.filling = False, False, None

    def wrote_on_device(self, mirror: Mirror, array: HostArray) -> None:
        if mirror.is_on_host:
            mirror.kept = [each for each in mirror.living() if not _root_of(each).flags.owndata]
        mirror.is_on_host, mirror.is_unset, mirror.filling = False, False, None
        if not (mirror.is_whole or any(array is owner for owner in mirror.living())):
            place = address_of(array), array.dtype, array.shape, array.strides
            mirror.written[place] = memory_at(*place)
            if len(mirror.written) > _MOST_VIEWS:
                self.to_host(mirror)
