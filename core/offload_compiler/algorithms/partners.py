"""What operations on whole arrays ask of the library that an argument comes from."""

import functools
import sys
from typing import Any

from offload.discovery.adapters import module_for


@functools.lru_cache(1024)
def hook(kind: type, name: str) -> Any:
    """That function of the type's adapter, or None. A subclass has its base's."""
    for base in kind.__mro__:
        if (adapter := module_for(_library(base))) is not None:
            return getattr(adapter, name, None)
    return None


def as_kind_of(like: Any, result: Any) -> Any:
    """A library with no adapter is asked through DLPack. If it cannot be, `result` stays."""
    kind: Any = type(like)
    if (wrap := hook(kind, "wrap")) is not None:
        return wrap(result, like)
    if not hasattr(kind, "__dlpack__") or result.dtype.names:
        return result
    if hasattr(kind, "__array_namespace__"):
        library = like.__array_namespace__()
    else:
        library = sys.modules.get(_library(kind))
    return library.from_dlpack(result) if hasattr(library, "from_dlpack") else result


def _library(kind: type) -> str:
    return str(kind.__module__).partition(".")[0]
