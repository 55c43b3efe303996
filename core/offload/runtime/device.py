"""Devices, as users hold them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from offload.backend import Memory
from offload.errors import LaunchError, did_you_mean
from offload.runtime.allocator import Loan
from offload.runtime.array import Array
from offload.runtime.host_arrays import HostArray, check_meaning
from offload.runtime.layout import as_dtype, dense_layout
from offload.runtime.queue import Queue
from offload.runtime.state import DeviceState, Placed, Placement
from offload.runtime.transfer import Region
from offload.trace import traced

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from offload.runtime.platform import Platform

_USUAL_ALIGNMENT, _MOST_ALIGNMENT = 64, 1 << 30


def _checked(alignment: Any) -> int:
    is_whole = isinstance(alignment, int | np.integer) and not isinstance(alignment, bool)
    if not (is_whole and 0 < alignment <= _MOST_ALIGNMENT and int(alignment).bit_count() == 1):
        raise LaunchError(f"alignment is a power of two up to 2**30, in bytes, not {alignment!r}")
    return int(alignment)


class Device(Placed):
    """Found with `ol.device()` or `ol.devices()`."""

    def __init__(self, platform: Platform, state: DeviceState) -> None:
        self._platform = platform
        self._state = state
        super().__init__(Placement(state))
        state.public = self

    @property
    def name(self) -> str:
        return self._state.description.name

    @property
    def platform(self) -> Platform:
        return self._platform

    @property
    def kind(self) -> str:
        return self._state.description.kind

    @property
    def arch(self) -> str:
        return self._state.description.arch

    @property
    def info(self) -> Mapping[str, Any]:
        """Facts about the device. `info["filter"]` is the term that selects it."""
        description = self._state.description
        return MappingProxyType(
            {
                "filter": self._state.term,
                "name": description.name,
                "platform": self._platform.name,
                "kind": description.kind,
                "arch": description.arch,
                "memory_bytes": description.memory_bytes,
                "max_group_size": description.max_group_size,
                "max_group_shape": description.max_group_shape,
                "max_group_counts": description.max_group_counts,
                "max_work_items": description.max_work_items,
                "max_shared_bytes": description.max_shared_bytes,
                "lacks": sorted(description.lacks),
                **description.details,
            }
        )

    @property
    def memory_kinds(self) -> frozenset[str]:
        """Which of "device", "pinned" and "managed" its allocators take."""
        return self._state.context.memory_kinds

    @property
    def handle(self) -> Any:
        """The device's context, as the vendor's library takes it. None on the host."""
        return self._state.context.handle

    @traced("Device.queue")
    def queue(self, stream: Any = None) -> Queue:
        """A new queue. Given another library's stream, its work goes to that stream."""
        context = self._state.context
        if stream is None:
            return Queue(self._state, context.create_stream())
        if (borrowed := context.borrow_stream(stream)) is None:
            raise LaunchError(f"{self._state.term} cannot use {stream!r} as a stream")
        return Queue(self._state, borrowed)

    @traced("Device.empty")
    def empty(
        self,
        shape: int | Sequence[int],
        dtype: DTypeLike = float,
        *,
        memory: str = "device",
        alignment: int | None = None,
    ) -> Array:
        """An array whose elements are not set. Its address is a multiple of `alignment`."""
        return Array(self._allocate(shape, dtype, memory, alignment))

    def _allocate(self, shape: Any, dtype: Any, memory: str, alignment: Any = None) -> Region:
        context, allocator, _ = self._state.use()
        if memory not in context.memory_kinds:
            raise LaunchError(
                f"{self._state.term} has no {memory!r} memory; "
                + did_you_mean(str(memory), context.memory_kinds)
            )
        layout, size = dense_layout(shape, dtype)
        if alignment is not None and _checked(alignment) > _USUAL_ALIGNMENT:
            allocation = allocator.allocate(size + int(alignment), memory)
            allocation.claim(None)  # or its first use might give it another block
            if not (starts := self._state.addresses_of(allocation.memory)):
                raise LaunchError(
                    f"the {memory} memory of {self._state.term} has no addresses, and is aligned "
                    f"to {_USUAL_ALIGNMENT} bytes; leave out alignment="
                )
            return Region(
                self._state, allocation, layout._replace(offset=-starts[0] % int(alignment))
            )
        # Region's own constructor is Python, and takes a fifth of the time here.
        return tuple.__new__(Region, (self._state, allocator.allocate(size, memory), layout))

    @traced("Device.zeros")
    def zeros(
        self,
        shape: int | Sequence[int],
        dtype: DTypeLike = float,
        *,
        memory: str = "device",
        alignment: int | None = None,
    ) -> Array:
        array = self.empty(shape, dtype, memory=memory, alignment=alignment)
        array.fill(0, self)
        return array

    @traced("Device.array")
    def array(
        self,
        data: Any,
        dtype: DTypeLike | None = None,
        *,
        memory: str = "device",
        alignment: int | None = None,
    ) -> Array:
        """A copy of an Array, a NumPy or DLPack array, or anything that NumPy converts."""
        if type(data) is np.ndarray and dtype is None and self._state.use()[0].shares_host_memory:
            region = self._allocate(data.shape, data.dtype, memory, alignment)
            region.allocation.claim(None)
            region.brief_view()[...] = data
            return Array(region)
        source: Any = self._state.backend.adopt(data)
        if source is None:
            check_meaning(source := data)
        elif isinstance(source, Array) and dtype is not None:
            source = source.numpy()
        if not isinstance(source, Array):
            try:
                source = np.asarray(source, dtype)
            except (TypeError, ValueError, OverflowError) as error:
                raise LaunchError(f"cannot make an array of this data: {error}") from None
            source = source.astype(as_dtype(source.dtype), copy=False)
        array = self.empty(source.shape, source.dtype, memory=memory, alignment=alignment)
        array.copy_from(source, self)
        return array

    @traced("Device.trim")
    def trim(self) -> None:
        """Give the cached blocks that no queued work uses back to the driver."""
        self._state.use().allocator.trim()

    @contextlib.contextmanager
    def pin(self, array: HostArray) -> Iterator[HostArray]:
        """Within `with`, queued copies of the array need no thread. Its end waits for them."""
        if not (isinstance(array, np.ndarray) and array.flags.forc and not array.dtype.hasobject):
            raise LaunchError("pin() takes a contiguous NumPy array of numbers; pin a copy")
        state, context, start = self._state, self._state.context, array.ctypes.data
        stretch, loan = range(start, start + array.nbytes), Loan(Memory(None), array)
        if not array.size or stretch in state.pinned or not context.pin(start, array.nbytes):
            yield array
            return
        state.pinned[stretch] = loan
        try:
            yield array
        finally:
            if state.pinned.pop(stretch, None) is not None:  # else a shutdown has come first
                try:
                    loan.await_access(True)
                finally:
                    context.unpin(start)

    def __reduce__(self) -> NoReturn:
        raise LaunchError(f"{self!r} belongs to this process; send the filter {self._state.term!r}")

    def __repr__(self) -> str:
        return repr(self._state)
