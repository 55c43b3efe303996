"""Keeps a call's data on its device, where it has NumPy's meaning all the same.

On the host, NumPy's arrays stand in for Arrays. On a device with memory of its own it is the other
way round, since the tape tells arrays apart by their memory.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from offload.launch.signature import contents, field_names
from offload.runtime.array import Array
from offload.runtime.device import Device
from offload.runtime.elements import host_view
from offload_compiler.gradients.buffers import is_host
from offload_compiler.gradients.levels import current
from offload_compiler.gradients.tracing.reach import INERT, NUMBERS, Reach
from offload_compiler.gradients.tracing.scopes import here
from offload_compiler.gradients.tracing.sites import Site
from offload_compiler.jit.residency import with_arrays_changed
from offload_compiler.jit.shadows import arrays_in

_WORTH_A_TRIP = 256
_ZEROS = (np.zeros, np.zeros_like, np.empty, np.empty_like)
_CREATORS = {id(each) for each in (*_ZEROS, np.ones, np.ones_like, np.full, np.full_like)}


def _is_worth_a_trip(array: Any) -> bool:
    is_plain = type(array) is np.ndarray and array.dtype.kind in "biufc" and array.dtype.isnative
    return is_plain and array.size >= _WORTH_A_TRIP and array.flags.c_contiguous


def as_resident(site: Site, function: Any, result: Any) -> Any:
    """A rule's result, in a call whose Arrays stand in for NumPy's."""
    if type(result) is Array and not result.shape and not result.dtype.names:
        with here.scope.changed(keeps_arrays=False):
            return site.callee(operator.getitem)(site.callee(result.numpy)(), ())
    if id(function) in _CREATORS and _is_worth_a_trip(result):
        device: Any = here.scope.device
        if function in _ZEROS:
            return site.callee(device.zeros)(result.shape, result.dtype)
        return site.callee(device.array)(result)
    return result


def _can_keep_no_array(value: Any) -> bool:
    if isinstance(value, tuple) or field_names(type(value)) is not None:
        return all(map(_can_keep_no_array, contents(value)))
    return isinstance(value, (np.ndarray, Array, str, np.random.Generator, *NUMBERS, *INERT))


def call_on(site: Site, device: Device, run: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """New arrays come out as Arrays if an argument is one, and else as NumPy's."""
    given = (*args, *kwargs.values())
    arrays, numpys = list(arrays_in(given)), list(arrays_in(given, np.ndarray))
    inner: dict[int, Any]
    if is_host(device):
        inner = {id(each): np.asarray(each) for each in arrays if host_view(each) is not None}
        keeps_arrays = False
    else:
        keeps_arrays = bool(arrays) or all(map(_can_keep_no_array, given))
        uploaded = _alone(numpys, run) if keeps_arrays and not here.scope.keeps_arrays else []
        inner = {id(each): site.callee(device.array)(each) for each in uploaded}
    outer = {id(inner.get(id(each), each)): each for each in (*arrays, *numpys)}
    inside = functools.partial(with_arrays_changed, change=lambda a: inner.get(id(a), a))
    try:
        with here.scope.changed(device=device, keeps_arrays=keeps_arrays):
            result = run(*map(inside, args), **{k: inside(v) for k, v in kwargs.items()})
    finally:
        for array in numpys:
            if id(array) in inner:
                _write_back(site, array, inner[id(array)])
    if here.scope.keeps_arrays or not (arrays or keeps_arrays):
        return result
    return _delivered(site, result, outer, device if arrays else None)


def _alone(arrays: list[Any], function: Any) -> list[Any]:
    """Those that the function has no other way to."""
    distinct = list({id(each): each for each in arrays}.values())
    others = [each for each in Reach(here.scope, [function]).arrays if type(each) is np.ndarray]
    return [
        array
        for array in filter(_is_worth_a_trip, distinct)
        if sum(np.may_share_memory(array, other) for other in (*distinct, *others)) == 1
    ]


def _write_back(site: Site, array: Any, copy: Array) -> None:
    if current().was_written(copy) or copy.tobytes() != array.tobytes():
        site.callee(operator.setitem)(array, ..., site.callee(copy.numpy)())


def _delivered(site: Site, result: Any, known: dict[int, Any], device: Device | None) -> Any:
    def outside(array: Any) -> Any:
        if id(array) not in known and array.dtype.kind in "biufc":
            if device is None and type(array) is Array:
                known[id(array)] = site.callee(array.numpy)()
            elif device is not None and type(array) is np.ndarray:
                known[id(array)] = site.callee(device.array)(array)
        return known.get(id(array), array)

    if type(result) is list:
        result[:] = [with_arrays_changed(item, outside) for item in result]
    elif type(result) is dict:
        result.update({key: with_arrays_changed(item, outside) for key, item in result.items()})
    return with_arrays_changed(result, outside)
