"""A launch's shape and groups: checked, chosen and fitted to a device's limits."""

import math
from typing import Any

from offload.backend import Grid
from offload.errors import LaunchError
from offload.runtime.device import Device
from offload.runtime.layout import as_shape

MOST_WORK_ITEMS = 1 << 56

_USUAL_GROUP_SIZE = 256
_SUBGROUP = 64


def make_grid(shape: object, group: object) -> Grid:
    if group is None and type(shape) is int and 0 <= shape <= MOST_WORK_ITEMS:
        return Grid((shape,), None)
    extents = as_shape(shape, "a launch's shape")
    if not 1 <= len(extents) <= 3:
        raise LaunchError(f"a launch has one to three axes, not {len(extents)}: {shape!r}")
    if max(math.prod(extents), *extents) > MOST_WORK_ITEMS:
        raise LaunchError(f"a launch has at most 2**56 work-items, not {shape!r}; split it")
    if group is None:
        return Grid(extents, None)
    sizes = as_shape(group, "group=")
    if len(sizes) != len(extents) or 0 in sizes:
        raise LaunchError(
            f"group= needs a size of at least 1 for each axis of the shape {extents}, not {group!r}"
        )
    return Grid(extents, sizes)


def check_group(grid: Grid, device: Device) -> None:
    if grid.group is None:
        return
    facts = device._description
    if math.prod(grid.group) > facts.max_group_size:
        raise LaunchError(
            f"a group of {grid.group} has {math.prod(grid.group)} work-items, and {device._term} "
            f"allows {facts.max_group_size}; choose a smaller group"
        )
    largest = facts.max_group_shape[-len(grid.group) :]
    if any(size > limit for size, limit in zip(grid.group, largest, strict=True)):
        raise LaunchError(
            f"a group on {device._term} is at most {largest}, not {grid.group}; reshape it"
        )


def with_group(grid: Grid, device: Device, kernel: Any) -> Grid:
    """The grid with a group that suits the kernel: the one given, or else the device's choice."""
    facts = device._description
    usual = (min(_USUAL_GROUP_SIZE, facts.max_group_size), facts.max_group_size)
    best, most = device._use().context.group_sizes(kernel, grid.shared_bytes) or usual
    if grid.group is not None:
        if math.prod(grid.group) > most:
            raise LaunchError(
                f"this kernel runs in groups of at most {most} on {device._term}, not "
                f"{grid.group}; choose a smaller group"
            )
        return grid
    group: list[int] = []
    for extent, limit in zip(grid.shape[::-1], facts.max_group_shape[::-1], strict=False):
        size = min(best // math.prod(group), limit, max(extent, 1))
        if size < extent and size >= _SUBGROUP:  # equal groups leave fewer lanes idle in the last
            even = -(-extent // -(-extent // size))
            size = min(size, even + -even % _SUBGROUP)
        group.insert(0, size)
    return grid._replace(group=tuple(group))


def most_groups(grid: Grid, device: Device) -> tuple[int, ...]:
    """Along each axis, in one launch."""
    assert grid.group is not None
    facts = device._description
    limits = zip(facts.max_group_counts[-len(grid.group) :], grid.group, strict=True)
    return tuple(min(count, facts.max_work_items // size) for count, size in limits)
