"""The layouts that Python, the native runtime and compiled kernels share.

A kernel's variant is `int64 run(arguments, begin, end, fault, scratch)`. It runs the units from
`begin` to `end`, and returns 0, or 1 after writing a site and its values to `fault`. A unit is a
group, or `lanes` work-items along one axis.

Fat images hold kernels that were built for these layouts, so what a kernel sees must not change.
They hold the native runtime too, which only an offload that knows its revision uses.
"""

import numpy as np

from offload.backend import in_process

REVISIONS = (3, 2)
"""Ours, and the earlier ones whose native runtime still works with these layouts."""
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
"""A kernel's own symbol is `void describe(DESCRIPTION *)`."""
VARIANT = words("entry", "lanes", "grain", "scratch_size")
"""`entry` is 0 if the variant was not built. `grain`: the fewest units worth giving to a thread."""
DESCRIPTION = np.dtype(
    [
        ("variants", VARIANT, len(VARIANTS)),
        *((name, np.int64) for name in ("lanes_axis", "has_groups", "outermost_axis")),
    ]
)
"""`lanes_axis` is counted back from the last. Images before format 3 write only the variants."""

HEADER_WORDS = in_process.HEADER_WORDS
"""Ahead of the arguments: the shape and the group, each padded in front to three axes, and the
messenger."""
MESSENGER_WORD = 6
STAYS_IN_CACHE = 1
"""In place of a messenger: what the launch stores is about to be read, however large it is."""
FAULT_WORDS = in_process.REPORT_WORDS
POLL_WORD, JOB_WORD = FAULT_WORDS, FAULT_WORDS + 1
"""After the fault's words lie a function, which says whether to stop, and its argument: the JOB.
A variant may take more chunks from that, and read its pool's `threads`."""

WORK = words("entry", "units", "grain", "scratch_size")
DONE, FAULTED, NO_MEMORY, INTERRUPTED = range(4)
"""After INTERRUPTED, the fault's first word owns what a signal's handler raised."""

JOB = words("work", "arguments", "fault", "chunk", "next", "status", "pool", "polled_at", "raised")
POOL = spread(
    *("threads", "seats", "serve", "poll", "main_thread", "started"),
    *("owner", "job", "wanted", "epoch", "active", "alive", "clock"),
)
SEAT = spread("pool", "lock", "asleep")
"""Seat 0 is the launching thread's."""

CALL = words(*in_process.CALL_WORDS)
"""A direct call: this, which ends in a WORK, then the header and the arguments."""
RUN = words("run", "pool", "run_wedges", "stages", "count", "rows", "height", "bands", "lag")
"""Launches that advance together. `lag` is the last one's, which is the greatest."""
MOST_IN_TILES = 7
CHOICE = words("entry", "units", "shift", "across", "spent", "rows")
"""A schedule for tiles. Each `1 << shift` of the outermost ids are `across` of its `units`."""
STAGE = np.dtype(
    [
        *((name, np.int64) for name in ("arguments", "lag", "stretch", "extent", "step")),
        *((name, np.int64) for name in ("count", "is_timed", "status")),
        ("choices", CHOICE, MOST_IN_TILES),
        ("report", np.int64, FAULT_WORDS),
    ]
)
"""A launch in a RUN. It stops at multiples of `step` outermost ids. Its tiles take the first
`count` choices in turn."""

METER = words(
    *("run", "pool", "activity", "rows", "row_count"), *("launches", "nanoseconds", "bytes", "busy")
)
"""A kernel's, for profiles. Its rows are TRAFFIC."""
TRAFFIC = words(*in_process.Traffic._fields)
ACTIVITY = words("running", "since")
"""How many metered calls are running, and since when there has been one."""

TUNER = words(
    *("run", "pool", "dispatch", "spent", "patience", "wake", "wakes"),
    *("size_words", "size_count", "schedules", "kinds"),
)
"""A kernel's. Until there is a `dispatch`, the pool only adds up the time that it has `spent`."""
WAKES = words("started", "is_stopped", "arrived")
MOST_SCHEDULES, MOST_KINDS, MOST_SAMPLES = 10, 16, 24
SCHEDULE = words(*VARIANT.names or (), "lanes_axis", "has_groups")
"""Number 0 is the kernel's own, and has no record."""
KIND = np.dtype(
    [
        *((name, np.int64) for name in ("key", "state", "chosen", "spent", "random")),
        *((name, np.int64, MOST_SCHEDULES) for name in ("wanted", "taken")),
        ("samples", np.int64, (MOST_SCHEDULES, MOST_SAMPLES)),
    ]
)
"""Of launch: the trials of those whose extents and strides are alike."""
WATCHING, WAITING, TRYING, TIMING, SETTLED = range(5)
"""A kind is WAITING for Python, and TIMING while one launch has taken the next trial."""
