"""NumPy's own functions on Arrays, and the choice between those and the device's.

On the host they take the Arrays' memory. Elsewhere they take copies: what they write goes back, a
result that views a copy becomes a view of the Array, and any other goes to the device.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from offload.compiler_access import compiler_module
from offload.errors import LaunchError
from offload.runtime.elements import (
    Elements,
    at_hand,
    fresh,
    is_locked,
    layout_of,
    region_of,
    summary,
    with_layout,
)
from offload.runtime.host_arrays import HostArray, check_meaning, is_writeable
from offload.runtime.layout import Layout
from offload.runtime.state import state_of
from offload.runtime.submit import recording_queue
from offload.runtime.transfer import address_of
from offload.trace import traced

Function = Callable[..., Any]

_LEAVES = frozenset([int, float, bool, str, bytes, range, slice, type, type(None), type(...)])
_HELD = "biufcMmV"


class _Elsewhere(Exception):
    """An Array is not at hand."""


@functools.cache
def operations() -> Any:
    """The module that runs an Array's operations as kernels."""
    return compiler_module("algorithms.arrays.dispatch", "computing on an Array")


def has_kernels(array: Elements) -> bool:
    return bool(state_of(array.device).plugin.manifest.builds)


def substitute(value: Any, change: Callable[[Any], Any]) -> Any:
    """With each array in it changed, ours or NumPy's."""
    kind = type(value)
    if kind is tuple or kind is list:
        items = [change(v) if isinstance(v, _ARRAYS) else substitute(v, change) for v in value]
        return items if kind is list else tuple(items)
    if kind in _LEAVES:
        return value
    if isinstance(value, _ARRAYS):
        return change(value)
    if kind is dict:
        return {key: substitute(item, change) for key, item in value.items()}
    if isinstance(value, Sequence):
        items = [substitute(item, change) for item in value]
        return value if all(a is b for a, b in zip(items, value, strict=True)) else items
    return value


_ARRAYS = (Elements, np.ndarray)


def call(like: Elements, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`function` with NumPy's meaning. `like` is an Array among its arguments, or its `like=`."""
    given: list[tuple[Any, HostArray]] = []

    def take(array: Any) -> HostArray:
        if type(array) is np.ndarray:
            view = array
        elif type(array) is not type(like) or (view := at_hand(array, True)) is None:  # type: ignore[assignment]
            raise _Elsewhere
        given.append((array, view))
        return view

    try:
        plain, named = substitute(args, take), kwargs and substitute(kwargs, take)
    except _Elsewhere:
        given.clear()
    for array, _ in given:
        if array is like:
            return _returned(like, function(*plain, **named), given, is_on_host=True)
    home = leader(like, (args, kwargs))
    if has_kernels(home):
        return operations().call(home, function, args, kwargs)
    return call_on_host(function, home, args, kwargs)


def leader(like: Elements, values: Any) -> Elements:
    """The Array on whose device a call runs. The host's arrays join those of any other device."""
    found = [like]

    def visit(array: Any) -> None:
        if not isinstance(array, Elements):
            check_meaning(array)
        elif array.device is not found[0].device:
            if state_of(found[0].device).context.shares_host_memory:
                found[0] = found[0] if state_of(array.device).context.shares_host_memory else array
            elif region_of(array).allocation.memory.host_address is None:
                raise LaunchError(
                    f"{summary(found[0])} and {summary(array)} are on different devices; "
                    "copy one over with .to_device()"
                )

    substitute(values, visit)
    return found[0]


def name_of(function: Function) -> str:
    owner = getattr(function, "__self__", None)
    prefix = f"{owner.__name__}." if isinstance(owner, np.ufunc) else ""
    return prefix + getattr(function, "__name__", "this function")


@traced("call_on_host")
def call_on_host(
    function: Function, like: Elements, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """Whatever the Arrays' devices and sizes. The results go to the device of `like`."""
    if recording_queue(state_of(like.device)) is not None:
        raise LaunchError(
            f"{name_of(function)}() has no kernel for these arguments and would run on the host, "
            "which a queue that is capturing cannot record; call it outside the `with` block, or "
            "write a kernel"
        )
    arrays: dict[int, Any] = {}
    substitute((args, kwargs), lambda array: arrays.setdefault(id(array), array))
    views, mirrored = _stand_ins(list(arrays.values()))
    plain, named = substitute((args, kwargs), lambda array: views[id(array)])
    try:
        result = function(*plain, **named)
    finally:
        for array, before in mirrored:
            if (view := views[id(array)]).tobytes() != before.tobytes():
                array.copy_from(view, array.device)
    is_made_like = not any(isinstance(array, Elements) for array in arrays.values())
    given = [(None if is_made_like else array, views[key]) for key, array in arrays.items()]
    return _returned(like, result, given, state_of(like.device).context.shares_host_memory)


def _stand_ins(arrays: list[Any]) -> tuple[dict[int, HostArray], list[tuple[Any, HostArray]]]:
    """By the id of each array; and those that were copied, each with its elements."""
    views, mirrored = {}, []
    blocks: dict[object, list[Any]] = {}
    for array in arrays:
        if not isinstance(array, Elements):
            views[id(array)] = array
        elif (view := (region := region_of(array)).host_view()) is not None:
            region.allocation.await_access(True)
            views[id(array)] = view
        elif array.size:
            blocks.setdefault(region.allocation, []).append(array)
        else:
            views[id(array)] = np.empty(array.shape, array.dtype)
    for members in blocks.values():  # one copy for a block, so that its views still overlap
        starts, ends = zip(*(layout_of(array).span() for array in members), strict=True)
        first = min(starts) // 16 * 16
        block = np.empty(max(ends) - first, np.uint8)
        for array in members:
            dtype, shape, strides, offset = layout_of(array)
            view = views[id(array)] = np.ndarray(shape, dtype, block, offset - first, strides)
            view[...] = array.numpy()
    for members in blocks.values():
        mirrored += [(array, views[id(array)].copy()) for array in members if not is_locked(array)]
    for array in arrays:
        if isinstance(array, Elements) and (is_locked(array) or layout_of(array).repeats):
            views[id(array)].flags.writeable = False
    return views, mirrored


def _returned(
    like: Elements, result: Any, given: list[tuple[Any, HostArray]], is_on_host: bool
) -> Any:
    """`given` has each array that the call got, with what stood in for it."""
    kind = type(result)
    if kind is not np.ndarray and not isinstance(result, np.generic):
        if not isinstance(result, list | tuple):
            return result
        items = [_returned(like, item, given, is_on_host) for item in result]
        return kind(*items) if hasattr(kind, "_fields") else kind(items)
    dtype, is_own = result.dtype, result.base is None
    if dtype.kind not in _HELD or dtype.hasobject:
        return result
    for array, view in given:
        if result is view:
            if array is not None:
                return array
            is_own = False
    if not is_own and kind is np.ndarray:
        for array, view in given:
            if isinstance(array, Elements) and np.may_share_memory(result, view):
                start = layout_of(array).offset + address_of(result) - address_of(view)
                layout = Layout(dtype, result.shape, result.strides, start)
                return with_layout(array, layout, locks=not is_writeable(result))
    if is_own and dtype.isnative and is_on_host:
        return fresh(like, result)
    return like.device.array(result)
