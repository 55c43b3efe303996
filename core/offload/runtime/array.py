"""Arrays in a device's memory."""

from __future__ import annotations

import struct
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from offload.backend import Borrowed, dlpack
from offload.discovery import adapters
from offload.errors import LaunchError
from offload.runtime.allocator import Loan
from offload.runtime.queue import Queue
from offload.runtime.submit import submit
from offload.runtime.transfer import HostArray, Region, plan_copy, plan_fill
from offload.trace import traced

if TYPE_CHECKING:
    from offload.runtime.device import Device

_DLPACK_HOST = (1, 0)


class Array:
    """Made by `Device.empty`, `.zeros` and `.array`. Indexing gives a view, never a copy."""

    __slots__ = ("__weakref__", "_descriptor", "_region")

    def __init__(self, region: Region) -> None:
        self._region = region
        self._descriptor: bytes | None = None

    @property
    def device(self) -> Device:
        return self._region.device

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._region.layout.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self._region.layout.shape

    @property
    def strides(self) -> tuple[int, ...]:
        return self._region.layout.strides

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return self._region.layout.size

    @property
    def nbytes(self) -> int:
        return self._region.layout.nbytes

    def __len__(self) -> int:
        if not self.shape:
            raise LaunchError("an Array with no axes has no length; read it with .numpy()")
        return self.shape[0]

    def __getitem__(self, key: object) -> Array:
        region = self._usable()
        return Array(region._replace(layout=region.layout.view(key)))

    @traced("Array.numpy")
    def numpy(self) -> HostArray:
        """A copy on the host, made after the pending writes on every queue."""
        result = np.empty(self.shape, self.dtype)
        self._copy(result, self._usable(), None)
        return result

    @traced("Array.fill")
    def fill(self, value: object, on: Queue | Device | None = None) -> None:
        """Set every element: asynchronously if `on` is a queue."""
        region, (place, device) = self._usable(), self._place(on)
        element = np.zeros((), self.dtype)
        try:
            if value is None or isinstance(value, str | bytes):
                raise TypeError("it is not a number")
            element[()] = value
        except (TypeError, ValueError, OverflowError) as error:
            raise LaunchError(f"cannot fill {self.dtype} with {value!r}: {error}") from None
        if self.size:
            plan = plan_fill(region, element, device)
            submit(place, plan.task, [(region.allocation, True)], on_host=plan.on_host)

    @traced("Array.copy_to")
    def copy_to(self, other: Array | HostArray, on: Queue | Device | None = None) -> None:
        """Copy into an Array on any device, or a NumPy array, of the same shape and dtype."""
        destination = self._counterpart(other)
        if isinstance(destination, np.ndarray) and not destination.flags.writeable:
            raise LaunchError("cannot copy into a read-only array; pass a writable one")
        adapters.mark_written(other)
        self._copy(destination, self._usable(), on)

    @traced("Array.copy_from")
    def copy_from(self, other: Array | HostArray, on: Queue | Device | None = None) -> None:
        """Copy from an Array on any device, or a NumPy array, of the same shape and dtype."""
        self._copy(self._usable(), self._counterpart(other), on)

    def __dlpack__(self, *, stream: object = None, **options: Any) -> Any:
        """Pending work is awaited here, so the array is ready on whichever stream is named."""
        where, wanted = self.__dlpack_device__(), options.pop("dl_device", None)
        if where == _DLPACK_HOST and wanted in (None, where):
            return self._export().__dlpack__(**options)
        if wanted == _DLPACK_HOST and options.get("copy") is not False:
            return self.numpy().__dlpack__(**options)
        if wanted not in (None, where):
            raise BufferError(f"cannot export {self!r} to the DLPack device {wanted}")
        source = self.device.array(self) if options.pop("copy", None) else self
        return dlpack.export_tensor(source._lend(), where, **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        if self._usable().allocation.memory.host_address is not None:
            return _DLPACK_HOST
        return self.device._use().context.dlpack_device or self._refuse_export()

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        where = self.device._use().context.dlpack_device
        if where is None or where[0] != dlpack.CUDA:
            raise AttributeError(f"{self!r} is not on a CUDA device")
        return {**dlpack.interface_of(self._lend()), "stream": None}

    @property
    def handle(self) -> Any:
        """The array as the vendor's library takes it, once pending work has ended."""
        if (lent := self.device._use().context.lend(self._lend())) is None:
            raise LaunchError(f"{self.device._term} has no handles; use DLPack or .numpy()")
        return lent

    def _lend(self) -> Borrowed:
        region = self._usable()
        region.allocation.await_access(write=True)  # the consumer may write
        return Borrowed(region.pointer, self.dtype, self.shape, self.strides, region.allocation)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray:
        reachable = self._region.allocation.memory.host_address is not None
        data = self._export() if reachable or copy is False else self.numpy()
        return np.array(data, dtype, copy=copy)

    @property
    def _numba_type_(self) -> Any:
        return adapters.module_for("numba").type_of(self._export())

    def _export(self) -> HostArray:
        region = self._usable()
        if (view := region.host_view()) is None:
            self._refuse_export()
        region.allocation.await_access(write=True)  # the consumer may write
        return view

    def _refuse_export(self) -> NoReturn:
        raise BufferError(f"the host cannot reach {self!r} without a copy; use .numpy()")

    def _usable(self) -> Region:
        self._region.device._check(self)
        return self._region

    def _counterpart(self, other: object) -> Region | HostArray:
        found = self.device._adopt(other)
        side = found._usable() if isinstance(found, Array) else found
        if side is None:
            raise LaunchError(f"a copy takes an Array or a NumPy array, not {type(other).__name__}")
        theirs = side.layout if isinstance(side, Region) else side
        if (theirs.shape, theirs.dtype) != (self.shape, self.dtype):
            raise LaunchError(
                f"a copy needs the same dtype and shape on both sides, not {self.dtype} "
                f"{self.shape} and {theirs.dtype} {theirs.shape}; convert or slice one first"
            )
        return side

    def _place(self, on: Queue | Device | None) -> tuple[Queue | Device, Device]:
        place = self.device if on is None else on
        if not isinstance(place, (Queue, type(self.device))):
            raise LaunchError(f"on= takes a Queue or a Device, not {on!r}")
        return place, place.device if isinstance(place, Queue) else place

    def _copy(
        self, destination: Region | HostArray, source: Region | HostArray, on: Queue | Device | None
    ) -> None:
        place, device = self._place(on)
        if self.size:
            plan = plan_copy(destination, source, device)
            sides = ((destination, True), (source, False))
            uses = [(side.allocation, write) for side, write in sides if isinstance(side, Region)]
            submit(place, plan.task, uses, on_host=plan.on_host)

    def __reduce__(self) -> NoReturn:
        raise LaunchError(f"{self!r} belongs to this process and its device; send .numpy() instead")

    def __repr__(self) -> str:
        return f"<Array {self.dtype} {self.shape} on {self.device._term}>"


def describe(array: Array) -> bytes:
    """For shortcuts. A Loan has no device there, since only Python waits for its owner."""
    device, allocation, (dtype, shape, strides, offset) = array._region
    memory, is_own = allocation.memory, not isinstance(allocation, Loan)
    start = memory.handle if type(memory.handle) is int else memory.host_address or 0
    objects = (device if is_own else None, dtype, allocation.reads, allocation.writes)
    words = (*map(id, objects), len(shape), memory.read_only, start + offset, *shape)
    array._descriptor = struct.pack(f"{len(words)}Q{len(shape)}q", *words, *strides)
    return array._descriptor


def await_access(array: Array, write: bool) -> None:
    array._region.allocation.await_access(write=write)


def as_host_array(value: Any) -> HostArray | None:
    """A NumPy or DLPack array as a NumPy view, or None if `value` is neither."""
    if isinstance(value, np.ndarray):
        if type(value).__name__ == "MaskedArray":
            raise LaunchError("a masked array would lose its mask; pass .filled() or .data")
        return np.asarray(value)
    if not hasattr(value, "__dlpack__"):
        return None
    try:
        return np.from_dlpack(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise LaunchError(
            f"cannot use this {type(value).__name__} on the host ({error}); copy it there first"
        ) from error
