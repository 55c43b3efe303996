"""The layouts that Python, the native runtime and compiled kernels share.

A kernel's variant is `int64 run(arguments, begin, end, fault, scratch)`. It runs the units from
`begin` to `end`, and returns 0, or 1 after writing a site and its values to `fault`. A unit is a
group, or `lanes` work-items along the last axis.

Fat images hold kernels and a pool that were built for these layouts, so they must not change.
"""

import numpy as np

WORD = 8


def words(*names: str) -> np.dtype[np.void]:
    return np.dtype([(name, np.int64) for name in names])


def spread(*names: str) -> np.dtype[np.void]:
    """Each field in a cache line of its own."""
    offsets = [128 * number for number in range(len(names))]
    return np.dtype(
        {
            "names": list(names),
            "formats": [np.int64] * len(names),
            "offsets": offsets,
            "itemsize": 128 * len(names),
        }
    )


def offset_of(layout: np.dtype[np.void], field: str) -> int:
    assert layout.fields is not None
    return int(layout.fields[field][1])


VARIANTS = ("vector", "scalar")
"""A kernel's own symbol is `void describe(VARIANT[2])`."""
VARIANT = words("entry", "lanes", "grain", "scratch_size")
"""`entry` is 0 if the variant was not built. `grain`: the fewest units worth giving to a thread."""

HEADER_WORDS = 7
"""Ahead of the arguments: the shape and the group, each padded in front to three axes, and the
messenger."""
MESSENGER_WORD = 6
FAULT_WORDS = 33

WORK = words("entry", "units", "grain", "scratch_size")
DONE, FAULTED, NO_MEMORY = 0, 1, 2

JOB = words("work", "arguments", "fault", "chunk", "next", "status")
POOL = spread(
    "threads", "seats", "serve", "started", "owned", "job", "wanted", "epoch", "active", "alive"
)
SEAT = spread("pool", "lock", "asleep")
"""Seat 0 is the launching thread's."""

PLAN = words(
    "run",
    "pool",
    "work",
    "header",
    "guards",
    "guard_count",
    "checks",
    "check_count",
    "missing",
    "on_fault",
)
GUARD = words("holder", "key", "expected", "is_item")
CHECK = words("kind", "type", "dtype", "rank", "flags", "unit_stride", "low", "high")
ARRAY, INTEGER, BYTES, IDENTICAL = range(4)
"""How an argument is checked and read. BYTES: a float or a NumPy scalar, which hold theirs inline.

For an ARRAY, `low` is the size of an element and `high` the greatest extent. For IDENTICAL, `low`
is the object.
"""
MOST_SHORTCUT_WORDS = 512
