"""Other libraries' arrays that lie on a device. Metadata says which backend adopts them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from offload.backend import AsynchronousStream
from offload.discovery.registry import Plugin, installed
from offload.errors import LaunchError
from offload.runtime.allocator import Loan
from offload.runtime.array import Array
from offload.runtime.layout import Layout, as_dtype
from offload.runtime.staging import is_aligned
from offload.runtime.state import DeviceState
from offload.runtime.transfer import Region

_DLPACK_ON_HOST = (1, 3, 11)  # plain memory, and CUDA's and ROCm's pinned


def plugin_for(value: Any) -> Plugin | None:
    """None if `value` is not on a device."""
    kind = type(value)
    if isinstance(value, type | np.ndarray):
        return None
    if hasattr(kind, "__dlpack_device__"):
        try:
            where = int(value.__dlpack_device__()[0])
        except (BufferError, RuntimeError, ValueError) as error:
            raise LaunchError(f"cannot use this {kind.__name__} ({error}); move it") from None
        if where in _DLPACK_ON_HOST:
            return None
        trait = f"dlpack.{where}"
    elif hasattr(value, "__cuda_array_interface__"):
        trait = "cuda_array_interface"
    else:
        trait = f"package.{kind.__module__.partition('.')[0]}"
    plugin = next((p for p in installed().values() if trait in p.manifest.adopts), None)
    if plugin is None and not trait.startswith("package."):
        raise LaunchError(
            f"this {kind.__name__} is on a device that no installed backend adopts ({trait}); "
            "install its vendor's extra, or copy it to the host"
        )
    return plugin


def borrow(value: Any, devices: Sequence[DeviceState]) -> Array:
    device = devices[devices[0].driver.locate(value)]
    context, _, stream = device.use()
    (memory, offset, _), dtype, shape, strides, owner, ready, find_stream = context.borrow(value)
    if dtype != as_dtype(dtype):
        raise LaunchError(f"this {type(value).__name__} has the wrong byte order; convert it")
    loan = Loan(memory, owner)
    loan.find_stream = find_stream
    if ready is not None:
        assert isinstance(stream, AsynchronousStream)
        loan.ready = (stream, ready)
    array = Array(Region(device, loan, Layout(dtype, shape, strides, offset)))
    if not is_aligned(offset + (memory.handle if context.dlpack_device else 0), array):
        raise LaunchError(f"this {type(value).__name__} is not aligned; pass a copy")
    return array
