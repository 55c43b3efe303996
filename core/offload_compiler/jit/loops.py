"""`ol.prange`."""

from typing import SupportsIndex

from offload_compiler.api.callables import mark_intrinsic


def prange(*bounds: SupportsIndex) -> range:
    """A `range` whose rounds may run in any order. In an `ol.jit` function it is a launch."""
    return range(*bounds)


mark_intrinsic(prange, "builtins.range")
