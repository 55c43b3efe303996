"""A kernel as it was defined."""

import enum
from collections.abc import Mapping
from typing import Any, NamedTuple

_LIBRARY = "offload_compiler."


class Rounds(enum.Enum):
    """What the work-items are, in a region of an `ol.jit` function."""

    ONE = "there is one, which runs it all"
    PROMISED = "the rounds of a prange"
    UNPROVED = "the rounds of a loop that is launched only if they are independent"


class Definition(NamedTuple):
    """What `@ol.kernel` was given."""

    function: Any
    checked: bool
    math: str
    options: Mapping[str, Mapping[str, Any]]
    overflow: str = "default"
    is_interpretable: bool = True
    """False for a kernel that the interpreter itself launches."""
    rounds: Rounds | None = None
    """For a region of an `ol.jit` function."""
    own_arrays: int = 0
    """How many of a region's first arguments take its results."""
    shared_bytes: int = 0
    """Of the shared array whose size comes with the launch."""


def is_judged(function: Any) -> bool:
    """The library's own kernels are judged by its tests, and not at each launch."""
    return not function.__globals__.get("__name__", "").startswith(_LIBRARY)
