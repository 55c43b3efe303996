"""DLPack and the CUDA array interface, for devices whose memory has plain addresses.

NumPy makes and consumes the capsules, since its deleters are native and safe at exit. It is only
told that the memory is the host's, and the arrays that it makes of it are never read.
"""

import ctypes
from typing import Any

from offload.backend.driver import Borrowed, Memory, Pointer
from offload.errors import LaunchError

CUDA, ROCM = 2, 10

_HOST = (1, 0)
_TENSOR_OFFSETS = {b"dltensor": 0, b"dltensor_versioned": 32}
_ANY_ADDRESS = 256
_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Disguise:
    def __init__(self, held: Any) -> None:
        self._held = held

    def __dlpack__(self, **_: Any) -> Any:
        return self._held

    def __dlpack_device__(self) -> tuple[int, int]:
        return _HOST


class _TensorHead(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("device", ctypes.c_int32 * 2))


def _head_of(capsule: Any) -> _TensorHead:
    name = _name_of(capsule)
    return _TensorHead.from_address(_pointer_in(capsule, name) + _TENSOR_OFFSETS[name])


def _describe(holder: Any) -> Any:
    import numpy as np

    return np.asarray(holder)


def interface_of(array: Borrowed) -> dict[str, Any]:
    """In the form that NumPy's and CUDA's array interfaces share."""
    memory, offset, _ = array.pointer
    return {
        "version": 3,
        "data": (memory.handle + offset if all(array.shape) else 0, memory.read_only),
        "shape": array.shape,
        "strides": array.strides,
        "typestr": array.dtype.str,
        "descr": _descr(array.dtype),
    }


def _descr(dtype: Any) -> Any:
    try:
        return dtype.descr
    except ValueError:
        raise BufferError(
            f"cannot export {dtype}, whose fields overlap or are out of order; use .numpy()"
        ) from None


def export_tensor(array: Borrowed, device: tuple[int, int], **options: Any) -> Any:
    holder: Any = _Disguise(array.owner)
    address, is_read_only = (interface := interface_of(array))["data"]
    # An empty tensor's address must be null, which NumPy would refuse or replace.
    holder.__array_interface__ = interface | {"data": (address or _ANY_ADDRESS, is_read_only)}
    head = _head_of(capsule := _describe(holder).__dlpack__(**options))
    head.data, head.device[:] = address, device
    return capsule


def import_tensor(tensor: Any, stream: int) -> Borrowed:
    """Its library makes `stream` wait for the work that is pending on it."""
    import numpy as np

    try:
        try:
            capsule = tensor.__dlpack__(stream=stream, max_version=(1, 0))
        except TypeError:  # a library from before DLPack 1
            capsule = tensor.__dlpack__(stream=stream)
        field = _head_of(capsule).device
        device, field[:] = field[:], _HOST
        try:
            holder = _Disguise(np.from_dlpack(_Disguise(capsule)))
        finally:
            field[:] = device
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise LaunchError(f"cannot use this {type(tensor).__name__}: {error}") from None
    described = holder._held.__array_interface__
    # NumPy takes an old capsule, which cannot say, to be read-only.
    is_read_only = described["data"][1] and b"versioned" in _name_of(capsule)
    return from_interface({**described, "data": (described["data"][0], is_read_only)}, holder)


def from_interface(interface: dict[str, Any], owner: object) -> Borrowed:
    import numpy as np

    if interface.get("mask") is not None:
        raise LaunchError("a masked array would lose its mask; fill it first")
    dtype, shape = np.dtype(interface["typestr"]), tuple(map(int, interface["shape"]))
    if dtype.kind == "V" and "descr" in interface:
        dtype = np.lib.format.descr_to_dtype(interface["descr"])
    strides = interface.get("strides") or [
        dtype.itemsize * int(np.prod(shape[axis + 1 :])) for axis in range(len(shape))
    ]
    address, is_read_only = interface["data"]
    pointer = Pointer(Memory(int(address or 0), None, bool(is_read_only)), 0)
    return Borrowed(pointer, dtype, shape, tuple(map(int, strides)), owner)
