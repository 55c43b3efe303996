"""Chooses where a call runs."""

import functools
import types
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from offload.launch.signature import contents, field_names
from offload.runtime.array import Array
from offload.runtime.device import Device
from offload.runtime.places import Place as Where
from offload.runtime.queue import Queue
from offload.runtime.selection import device as find_device
from offload.runtime.state import state_of
from offload_compiler.jit.places import Place
from offload_compiler.jit.program import Program

PLAIN_CLASSES: set[type] = {np.ndarray, int, float}
"""Those that are known to hold no Array."""
_MOST_PLAIN_CLASSES = 256


def host_for(on: Where) -> Place | None:
    """The place of a call that has no Array arguments, if it is on the host."""
    device = _device(on)
    return _place_on(device) if state_of(device).plugin.name == "host" else None


def _device(on: Where) -> Device:
    return on.device if isinstance(on, Queue) else on if isinstance(on, Device) else find_device(on)


@functools.lru_cache(16)
def _place_on(device: Device) -> Place:
    return Place(device)


def arrays_in(values: Iterable[Any]) -> Iterator[Array]:
    for value in values:
        if (kind := type(value)) in PLAIN_CLASSES:
            continue
        if kind is Array:
            yield value
        elif kind is dict or kind is list:
            yield from arrays_in(value.values() if kind is dict else value[:1] and value)
        elif isinstance(value, tuple) or field_names(kind) is not None:
            yield from arrays_in(contents(value))
        elif len(PLAIN_CLASSES) < _MOST_PLAIN_CLASSES:
            PLAIN_CLASSES.add(kind)


def call_at(on: Where, program: Program, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    given = next(arrays_in((*args, *kwargs.values())), None)
    device = given.device if on is None and given is not None else _device(on)
    return types.MethodType(program.placed, _place_on(device))(*args, **kwargs)
