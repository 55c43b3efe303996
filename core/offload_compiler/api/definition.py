"""A kernel as it was defined."""

from collections.abc import Mapping
from typing import Any, NamedTuple

_LIBRARY = "offload_compiler."


class Definition(NamedTuple):
    """What `@ol.kernel` was given."""

    function: Any
    checked: bool
    math: str
    options: Mapping[str, Mapping[str, Any]]
    overflow: str = "default"
    is_interpretable: bool = True
    """False for a kernel that the interpreter itself launches."""


def is_judged(function: Any) -> bool:
    """The library's own kernels are judged by its tests, and not at each launch."""
    return not function.__globals__.get("__name__", "").startswith(_LIBRARY)
