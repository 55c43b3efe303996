"""The *hull* of views that are shifted against each other, as `u[:-2]` and `u[2:]` are.

It is the least array with their strides that holds them all. With the hull of their shadows, an
adjoint is that of a stencil.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from offload.races.placement import Footing
from offload.runtime.allocator import Loan
from offload.runtime.array import Array
from offload.runtime.elements import layout_of, region_of, with_layout
from offload_compiler.gradients.derivations import Hull
from offload_compiler.gradients.windows import address_of


class Outline(NamedTuple):
    hull: Hull
    shape: tuple[int, ...]
    offsets: list[int]
    """Of each view in it, in bytes."""

    @classmethod
    def of(cls, leaves: Sequence[Any], group: Sequence[int], least_size: int) -> "Outline | None":
        """None unless those leaves have a hull, and each has so many elements."""
        first, *others = views = [Footing.of(leaves[leaf]) for leaf in group]
        kinds = {(leaves[leaf].dtype, leaves[leaf].strides) for leaf in group}
        is_small = any(leaves[leaf].size < least_size for leaf in group)
        if not others or len(kinds) > 1 or is_small or not all(first.strides or [0]):
            return None
        found = [_steps(view.start - first.start, first.strides) for view in views]
        if any(rest for _, rest in found):
            return None
        corner = (steps := np.array([each for each, _ in found])).min(0)
        shape = tuple(((steps - corner) + [view.shape for view in views]).max(0).tolist())
        hull = tuple(zip(group, map(tuple, (steps - corner).tolist()), strict=True))
        is_apart = first._replace(shape=shape).has_elements_apart()
        return cls(hull, shape, ((steps - corner) @ first.strides).tolist()) if is_apart else None

    def around(self, shadows: Sequence[Any]) -> Any:
        """That of the views' shadows. None if its corners would lie outside of their memory, or if
        they lie apart, as those of two arguments do that share memory."""
        first = shadows[0]
        if type(first) is not np.ndarray:
            return self._on_a_device(shadows)
        base, corner = first.base, address_of(first) - self.offsets[0]
        for shadow, offset in zip(shadows, self.offsets, strict=True):
            if address_of(shadow) - offset != corner:
                return None
        if type(base) is not np.ndarray:
            return None
        try:
            return np.ndarray(
                self.shape, first.dtype, base, corner - address_of(base), first.strides
            )
        except (TypeError, ValueError):
            return None

    def _on_a_device(self, shadows: Sequence[Array]) -> Array | None:
        pairs = zip(map(region_of, shadows), self.offsets, strict=True)
        corners = {(region.allocation, region.layout.offset - offset) for region, offset in pairs}
        (allocation, corner), *others = corners
        layout = layout_of(shadows[0])._replace(shape=self.shape, offset=corner)
        low, high = layout.span()
        if others or isinstance(allocation, Loan) or low < 0 or high > allocation.bin[0]:
            return None
        return with_layout(shadows[0], layout, locks=False)


def _steps(distance: int, strides: Sequence[int]) -> tuple[list[int], int]:
    """The fewest along each axis that go so many bytes, and the bytes that are left."""
    steps = [0] * len(strides)
    for axis in sorted(range(len(strides)), key=lambda axis: -abs(strides[axis])):
        steps[axis] = round(distance / strides[axis])
        distance -= steps[axis] * strides[axis]
    return steps, distance
