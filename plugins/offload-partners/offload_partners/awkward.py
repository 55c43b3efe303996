"""An Awkward array is passed as its own buffers, with no copy, and a kernel only reads them."""

import weakref
from typing import Any

import awkward as ak
import numpy as np

from offload.errors import LaunchError
from offload_compiler.api import layouts

_converted: dict[int, Any] = {}
"""By the identity of a layout, which never changes. Layouts cannot be hashed."""


def convert(value: Any) -> Any:
    if not isinstance(value, ak.Array):
        if isinstance(value, ak.Record):
            raise LaunchError("a kernel takes an ak.Array, not one record; pass events[i : i + 1]")
        return value
    layout = value.layout
    if (found := _converted.get(id(layout))) is None:
        found = _layout(layout)
        found = _converted[id(layout)] = layouts.Whole(found) if isinstance(found, tuple) else found
        weakref.finalize(layout, _converted.pop, id(layout), None)
    return found


def _buffer(holder: Any) -> Any:
    data = holder.data
    data = data.materialize() if hasattr(data, "materialize") else data
    if not hasattr(data, "__dlpack__"):
        raise LaunchError("this Awkward array has no data; compute it first")
    if isinstance(data, np.ndarray):
        data = data.view(np.ndarray) if data.dtype.isnative else data.astype(data.dtype.name)
        data.flags.writeable = False
    return data


def _layout(node: Any) -> Any:
    kinds, length = ak.contents, int(node.length)
    if node.parameter("__array__") in ("string", "bytestring"):
        return layouts.Opaque(length, "text")
    match node:
        case kinds.NumpyArray():
            return _buffer(node)
        case kinds.EmptyArray():
            return np.empty(0)
        case kinds.ListOffsetArray():
            offsets = _buffer(node.offsets)
            is_within = offsets[0] >= 0 and offsets[-1] <= node.content.length
            lists = layouts.ListsWithin if is_within else layouts.Lists
            return lists(offsets[:-1], offsets[1:], _layout(node.content))
        case kinds.ListArray():
            return layouts.Lists(_buffer(node.starts), _buffer(node.stops), _layout(node.content))
        case kinds.RegularArray():
            return layouts.EqualLists(length, int(node.size), _layout(node.content))
        case kinds.RecordArray():
            return layouts.Records(length, tuple(node.fields), tuple(map(_layout, node.contents)))
        case kinds.IndexedArray():
            return layouts.Indexed(_buffer(node.index), _layout(node.content))
        case kinds.IndexedOptionArray():
            return layouts.IndexedOrNone(_buffer(node.index), _layout(node.content))
        case kinds.ByteMaskedArray() | kinds.BitMaskedArray():
            is_little = getattr(node, "lsb_order", None)
            order = "bytes" if is_little is None else "little" if is_little else "big"
            mask, content = _buffer(node.mask), _layout(node.content)
            return layouts.Masked(length, mask, bool(node.valid_when), order, content)
        case kinds.UnmaskedArray():
            return _layout(node.content)
    return layouts.Opaque(length, "a union of types")
