"""Stands in for the function that a direct call names, and adds up what the launch took."""

from offload.system import CLOCK
from offload_compiler.api.native import at, c_call, exported, nanoseconds, ordered, words_at
from offload_host.abi import ACTIVITY, CALL, HEADER_WORDS, METER, TRAFFIC, WORD


@exported
def offload_metered_run(meter: int, work: int, header: int, report: int) -> int:
    start = _begin(meter)
    status = c_call(at(meter, METER).run, at(meter, METER).pool, work, header, report)
    _end(meter, start, header)
    return int(status)


@exported
def offload_metered_entry(header: int, begin: int, end: int, report: int, scratch: int) -> int:
    """A brief call has no use for its `run` and `pool`, so they hold its entry and its meter."""
    call = at(header - CALL.itemsize, CALL)
    start = _begin(call.pool)
    status = c_call(call.run, header, begin, end, report, scratch)
    _end(call.pool, start, header)
    return int(status)


def _begin(address: int) -> int:
    activity, now = at(at(address, METER).activity, ACTIVITY), nanoseconds(CLOCK)
    if ordered("add", activity, "running", 1) == 0:
        ordered("exchange", activity, "since", now)
    return now


def _end(address: int, start: int, header: int) -> None:
    meter, now = at(address, METER), nanoseconds(CLOCK)
    activity = at(meter.activity, ACTIVITY)
    since = ordered("load", activity, "since")
    if ordered("add", activity, "running", -1) == 1:
        ordered("add", meter, "busy", now - since)
    ordered("add", meter, "launches", 1)
    ordered("add", meter, "nanoseconds", now - start)
    ordered("add", meter, "bytes", _bytes_moved(address, header))


def _bytes_moved(address: int, header: int) -> int:
    """As `offload.runtime.timing` counts them."""
    meter, shape, words = (
        at(address, METER),
        words_at(header),
        words_at(header + HEADER_WORDS * WORD),
    )
    total, work_items = 0, shape[0] * shape[1] * shape[2]
    for number in range(meter.row_count):
        row = at(meter.rows + number * TRAFFIC.itemsize, TRAFFIC)
        size = row.itemsize
        for axis in range(row.position + 1, row.position + 1 + row.rank):
            size *= words[axis] if words[axis + row.rank] else min(words[axis], 1)
        total += min(size, row.each * work_items) if row.each else size
    return int(total)
