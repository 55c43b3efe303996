"""Arrays in a device's memory."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from offload.backend import Borrowed, dlpack
from offload.compiler_access import compiler_module
from offload.discovery import adapters
from offload.errors import LaunchError
from offload.runtime.allocator import Loan
from offload.runtime.array_methods import Methods
from offload.runtime.elements import (
    REGION,
    check_unlocked,
    host_view,
    layout_of,
    region_of,
    summary,
)
from offload.runtime.host_arrays import HostArray, check_meaning, in_native_order
from offload.runtime.state import DeviceState, Placed, Placement, placement_of
from offload.runtime.submit import (
    Use,
    announce_write,
    capturing,
    note_host_read,
    recording_queue,
    submit,
)
from offload.runtime.transfer import Copy, Fill, Prefetch, Region
from offload.trace import traced

if TYPE_CHECKING:  # only to name what users hold
    from offload.runtime.device import Device
    from offload.runtime.queue import Queue

__all__ = ["REGION", "Array", "layout_of", "region_of"]

_DLPACK_HOST = (1, 0)
_DLPACK_NO_STREAM = -1
_BRIEF_BYTES = 1 << 16


class Array(Methods):
    """An array in a device's memory, with NumPy's operators, indexing and usual methods.

    Made by `Device.empty`, `.zeros` and `.array`.
    """

    __slots__ = ()

    @traced("Array.numpy")
    def numpy(self) -> HostArray:
        """A copy on the host, made after the pending writes on every queue."""
        region = region_of(self)
        if capturing:
            note_host_read(region.allocation)
        if region.device.use().context.shares_host_memory:
            region.allocation.await_access(False)
            return region.brief_view().copy()
        result = np.empty(self.shape, self.dtype)
        self._copy(result, self, self.device)
        return result

    @traced("Array.fill")
    def fill(self, value: object, on: Queue | Device | None = None) -> None:
        """Set every element: asynchronously if `on` is a queue."""
        check_unlocked(self)
        place = self._place(on := on or self._default_place())
        if isinstance(value, Array) and not value.shape and on is recording_queue(self._state):
            self[...] = value  # read at each replay
            return
        region = region_of(self, place.timeline)
        element = np.zeros((), self.dtype)
        check_meaning(value)
        try:
            if value is None or isinstance(value, str | bytes):
                raise TypeError("it is not a number")
            element[()] = value
        except (TypeError, ValueError, OverflowError) as error:
            raise LaunchError(f"cannot fill {self.dtype} with {value!r}: {error}") from None
        if region.device is place.device and self.size and _takes_kernels(place.device, region):
            compiler_module("algorithms.strided").fill(self, element, on)
        elif self.size:
            is_direct = region.device is place.device and region.layout.is_dense
            fill = Fill(region.unowned(), element, is_direct)
            submit(place, fill, [(region.allocation, True)], not is_direct, fill.seconds)

    @traced("Array.prefetch")
    def prefetch(self, on: Queue | Device) -> None:
        """Move managed memory to a device, or to the host: asynchronously if `on` is a queue."""
        place, (home, allocation, _) = self._place(on), self._region
        if not isinstance(allocation, Loan) and allocation.bin[1] != "managed":
            raise LaunchError(
                f'only managed memory moves; make {summary(self)} with memory="managed"'
            )
        to_host = place.device.context.shares_host_memory
        if not (to_host or place.device.plugin is home.plugin):
            raise LaunchError(f"{summary(self)} cannot move to {place.device.term}; copy it there")
        if self.size:
            task: Any = Prefetch(region_of(self, place.timeline), to_host)
            task = functools.partial(_run_at, home, task) if to_host else task
            submit(place, task, [(allocation, False)], on_host=to_host)

    @traced("Array.copy_to")
    def copy_to(self, other: Array | HostArray, on: Queue | Device | None = None) -> None:
        """Copy into an Array on any device, or a NumPy array, of the same shape and dtype."""
        if type(other) is Array and _copy_at_once(other, self, on):
            return
        destination = self._counterpart(other)
        if isinstance(destination, np.ndarray) and not destination.flags.writeable:
            raise LaunchError("cannot copy into a read-only array; pass a writable one")
        announce_write(other, self._place(on := on or self._default_place()))
        self._copy(destination, self, on)

    @traced("Array.copy_from")
    def copy_from(self, other: Array | HostArray, on: Queue | Device | None = None) -> None:
        """Copy from an Array on any device, or a NumPy array, of the same shape and dtype."""
        if not (type(other) is Array and _copy_at_once(self, other, on)):
            self._copy(self, self._counterpart(other), on or self._default_place())

    def __dlpack__(self, *, stream: int | None = None, **options: Any) -> Any:
        """Pending work is awaited here. Later work is ordered with the consumer's `stream`."""
        where, wanted = self.__dlpack_device__(), options.pop("dl_device", None)
        if where == _DLPACK_HOST and wanted in (None, where):
            return self._export().__dlpack__(**options)
        if wanted == _DLPACK_HOST and options.get("copy") is not False:
            return self.numpy().__dlpack__(**options)
        if wanted not in (None, where):
            raise BufferError(f"cannot export {summary(self)} to the DLPack device {wanted}")
        view = self.device.array(self) if options.pop("copy", None) else Array(self._region)
        return dlpack.export_tensor(view._lend(stream), where, **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        if region_of(self).allocation.memory.host_address is not None:
            return _DLPACK_HOST
        return self._region.device.context.dlpack_device or self._refuse_export()

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        where = self._region.device.context.dlpack_device
        if where is None or where[0] != dlpack.CUDA:
            raise AttributeError(f"{summary(self)} is not on a CUDA device")
        return {**dlpack.interface_of(self._lend(None)), "stream": None}

    @property
    def handle(self) -> Any:
        """The array as the vendor's library takes it, once pending work has ended."""
        if (lent := self._region.device.context.lend(Array(self._region)._lend(None))) is None:
            raise LaunchError(f"{self._region.device.term} has no handles; use DLPack or .numpy()")
        return lent

    def _lend(self, stream: int | None) -> Borrowed:
        """The consumer keeps this very object for as long as it has its view."""
        device, allocation, _ = region = region_of(self)
        allocation.await_access(True)  # the consumer may write
        if stream != _DLPACK_NO_STREAM and (theirs := device.context.consumer_stream(stream)):
            allocation.export(theirs, self)
        return Borrowed(region.pointer, self.dtype, self.shape, self.strides, self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray:
        if copy is False or self._region.allocation.memory.host_address is not None:
            return np.array(self._export(), dtype, copy=copy)
        result = np.asarray(self.numpy(), dtype)
        # Unless a copy was asked for, a write would be meant for this array, and be lost.
        result.flags.writeable = bool(copy) or result.dtype != self.dtype
        return result

    @property
    def _numba_type_(self) -> Any:
        return adapters.module_for("numba").type_of(self._export())

    def _export(self) -> HostArray:
        region = region_of(self)
        if (view := region.host_view()) is None:
            self._refuse_export()
        region.allocation.await_access(True)  # the consumer may write
        return view

    def _refuse_export(self) -> NoReturn:
        raise BufferError(f"the host cannot reach {summary(self)} without a copy; use .numpy()")

    def _counterpart(self, other: object) -> Array | HostArray:
        found: Array | HostArray | None = self._region.device.backend.adopt(other)
        if found is None:
            raise LaunchError(f"a copy takes an Array or a NumPy array, not {type(other).__name__}")
        if (found.shape, in_native_order(found.dtype)) != (self.shape, self.dtype):
            raise LaunchError(
                f"a copy needs the same dtype and shape on both sides, not {self.dtype} "
                f"{self.shape} and {found.dtype} {found.shape}; convert or slice one first"
            )
        return found

    def _default_place(self) -> Any:
        return recording_queue(self._state) or self.device

    def _place(self, on: Placed | None) -> Placement:
        if not isinstance(on, Placed | None):
            raise LaunchError(f"on= takes a Queue or a Device, not {on!r}")
        return Placement(self._region.device) if on is None else placement_of(on)

    def _copy(self, destination: Any, source: Any, on: Placed) -> None:
        if isinstance(destination, Array):
            check_unlocked(destination)
        device, timeline = place = self._place(on)
        sides = [
            region_of(s, timeline) if isinstance(s, Array) else s for s in (destination, source)
        ]
        if not self.size:
            return
        if _takes_kernels(device, *sides):
            strided = compiler_module("algorithms.strided", "a strided copy")
            if strided.copy(destination, source, on):
                return
        copy, uses = Copy.plan(sides[0], sides[1], device), list[Use]()
        # A driver touches pageable memory when it is asked to, and not when the stream gets there.
        on_host = not copy.is_within_devices
        for side, write in zip(sides, (True, False), strict=True):
            if isinstance(side, Region):
                uses.append((side.allocation, write))
            elif copy.is_direct and timeline and not timeline.own_capture():
                for stretch, loan in list(device.pinned.items()):
                    if stretch.start <= side.ctypes.data <= stretch.stop - side.nbytes:
                        uses.append((loan, write))
                        on_host = False
        submit(place, copy, uses, on_host, copy.seconds)

    def __reduce__(self) -> NoReturn:
        raise LaunchError(
            f"{summary(self)} belongs to this process and its device; send .numpy() instead"
        )


def _copy_at_once(destination: Array, source: Array, on: object) -> bool:
    """On a host queue that has nothing to do, a brief copy is in order here and now."""
    if not isinstance(on, Placed) or (target := host_view(destination)) is None:
        return False
    device, timeline = placement_of(on)
    if timeline is None or timeline.capture is not None or not timeline.is_spent():
        return False
    if not (device.public is destination.device is source.device and target.flags.writeable):
        return False
    origin = host_view(source)
    if origin is None or (origin.shape, origin.dtype) != (target.shape, target.dtype):
        return False
    if target.nbytes > _BRIEF_BYTES:
        return False
    target[...] = origin
    return True


def _takes_kernels(device: DeviceState, *sides: Any) -> bool:
    """Whether the driver's own copy or fill would not do, on a device that we compile for."""
    regions = [side for side in sides if isinstance(side, Region)]
    may_overlap = len(regions) == 2 and regions[0].may_overlap(regions[1])
    is_hard = may_overlap or not all(region.layout.is_dense for region in regions)
    return is_hard and not device.context.shares_host_memory and bool(device.plugin.manifest.builds)


def _run_at(device: DeviceState, task: Prefetch, _: object) -> None:
    device.run(task)
