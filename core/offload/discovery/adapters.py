"""Argument adapters. One is imported only when a value's type comes from its library.

An adapter is a module, and may have any of these:

convert(value)       what a kernel takes in its place: an array, or a tuple or a record of them
mark_written(value)  hears that offload is about to write the value's memory
as_member(value)     the value as an image's one Member, for `ol.load`; or None
"""

import functools
import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

from offload.discovery.manifests import modules_in
from offload.errors import BackendError, describe

_GROUP = "offload.arguments.v1"


class Adapter(NamedTuple):
    convert: Callable[[Any], Any] = lambda value: value
    mark_written: Callable[[Any], None] = lambda value: None
    as_member: Callable[[Any], Any] = lambda value: None


@functools.cache
def module_for(library: str) -> Any:
    """None if that library has no adapter."""
    if (name := modules_in(_GROUP).get(library)) is None:
        return None
    try:
        return importlib.import_module(name)
    except Exception as error:
        raise BackendError(
            f"importing {name}, the adapter for {library}, raised {describe(error)}; "
            "upgrade or remove its package"
        ) from error


@functools.lru_cache(1024)
def adapter_for(kind: type) -> Adapter | None:
    """A subclass has its base's."""
    for base in kind.__mro__:
        if (module := module_for(str(base.__module__).partition(".")[0])) is not None:
            return Adapter(**{n: getattr(module, n) for n in Adapter._fields if hasattr(module, n)})
    return None


def mark_written(value: object) -> None:
    kind: Any = type(value)
    if (adapter := adapter_for(kind)) is not None:
        adapter.mark_written(value)
