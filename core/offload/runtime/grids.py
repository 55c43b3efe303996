"""A launch's shape and groups: checked, chosen and fitted to a device's limits."""

import math
from typing import Any, NamedTuple

from offload.backend import Grid
from offload.errors import LaunchError
from offload.runtime.layout import as_shape
from offload.runtime.state import DeviceState

MOST_WORK_ITEMS = 1 << 56

_USUAL_GROUP_SIZE = 256
_SUBGROUP = 64


def make_grid(shape: object, group: object) -> Grid:
    if type(shape) is int and 0 <= shape <= MOST_WORK_ITEMS:
        if group is None:
            return tuple.__new__(Grid, ((shape,), None, 0))  # at half the cost of Grid()
        if type(group) is int and group > 0:
            return Grid((shape,), (group,))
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


def check_group(grid: Grid, device: DeviceState) -> None:
    if grid.group is None:
        return
    facts = device.description
    if math.prod(grid.group) > facts.max_group_size:
        raise LaunchError(
            f"a group of {grid.group} has {math.prod(grid.group)} work-items, and {device.term} "
            f"allows {facts.max_group_size}; choose a smaller group"
        )
    largest = facts.max_group_shape[-len(grid.group) :]
    if any(size > limit for size, limit in zip(grid.group, largest, strict=True)):
        raise LaunchError(
            f"a group on {device.term} is at most {largest}, not {grid.group}; reshape it"
        )


class Occupancy(NamedTuple):
    """From `launcher.occupancy(*args)`. The sizes are in work-items."""

    best_group: int
    largest_group: int
    groups_per_unit: int | None
    """Of the launcher's group, or else the best, on a compute unit. None if no driver tells."""


def group_sizes(device: DeviceState, kernel: Any, shared_bytes: int) -> tuple[int, int]:
    most = device.description.max_group_size
    told = kernel is not None and device.context.group_sizes(kernel, shared_bytes)
    best, largest = told or (_USUAL_GROUP_SIZE, most)
    return min(best, most), min(largest, most)


def occupancy(grid: Grid, device: DeviceState, kernel: Any) -> Occupancy:
    best, most = group_sizes(device, kernel, grid.shared_bytes)
    size = math.prod(grid.group) if grid.group else best
    if kernel is None or size > most:  # it is interpreted, or cannot be launched
        return Occupancy(best, most, int(size <= most))
    return Occupancy(best, most, device.context.resident_groups(kernel, size, grid.shared_bytes))


def with_group(grid: Grid, device: DeviceState, sizes: tuple[int, int]) -> Grid:
    """The grid with a group that suits a kernel's `group_sizes`: the one given, or else our own."""
    facts, (best, most) = device.description, sizes
    if grid.group is not None:
        if math.prod(grid.group) > most:
            raise LaunchError(
                f"this kernel runs in groups of at most {most} on {device.term}, not "
                f"{grid.group}; choose a smaller group"
            )
        return grid
    group: list[int] = []
    for extent, limit in zip(grid.shape[::-1], facts.max_group_shape[::-1], strict=False):
        size = min(best // math.prod(group), limit, max(extent, 1))
        if (
            device.context.compiles_each_group
        ):  # a power of two, and the slowest axis takes the rest
            is_last = len(group) + 1 == len(grid.shape)
            size = min(
                best // math.prod(group), limit, best if is_last else 1 << (size - 1).bit_length()
            )
        elif size < extent and size >= _SUBGROUP:  # equal groups leave fewer lanes idle in the last
            even = -(-extent // -(-extent // size))
            size = min(size, even + -even % _SUBGROUP)
        group.insert(0, size)
    return grid._replace(group=tuple(group))


def most_groups(grid: Grid, device: DeviceState) -> tuple[int, ...]:
    """Along each axis, in one launch."""
    assert grid.group is not None
    facts = device.description
    limits = zip(facts.max_group_counts[-len(grid.group) :], grid.group, strict=True)
    return tuple(min(count, facts.max_work_items // size) for count, size in limits)
