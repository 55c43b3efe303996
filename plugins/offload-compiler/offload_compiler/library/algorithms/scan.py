"""Cumulative sums: total each block, scan the totals, then scan each block from its total."""

from typing import Any

from offload.runtime.places import Place
from offload_compiler.language.intrinsics import barrier, group_id, group_scan, local_id, shared
from offload_compiler.language.kernel import kernel
from offload_compiler.library.algorithms.operands import Data, Job, accumulator_type, sum_type
from offload_compiler.library.algorithms.reduce import BLOCK, GROUP, sum_blocks


@kernel(math="strict")
def _scan_blocks(data: Any, totals: Any, out: Any) -> None:
    """`totals` holds the cumulative sum at the end of each block."""
    kind, start = totals.dtype.type, group_id() * BLOCK
    before = totals[group_id() - 1] if group_id() > 0 else kind(0)
    last, within = shared(1, kind), kind(0)
    for row in range(start, min(start + BLOCK, len(data)), GROUP):
        index = row + local_id()
        running = within + group_scan(kind(data[index]) if index < len(data) else kind(0))
        if index < len(data):
            out[index] = before + running
        if local_id() == GROUP - 1:
            last[0] = running
        barrier()
        within = last[0]


def scan_into(job: Job, data: Data, out: Data) -> None:
    """`out` may be `data` itself."""
    blocks = -(-len(data) // BLOCK)
    totals = job.device.empty(blocks, accumulator_type(out.dtype))
    if blocks > 1:
        sum_blocks.over(blocks * GROUP, group=GROUP, on=job.place)(data, totals)
        scan_into(job, totals, totals)
    _scan_blocks.over(blocks * GROUP, group=GROUP, on=job.place)(data, totals, out)


def cumsum(array: Any, *, on: Place = None) -> Any:
    """The running sums of all elements, as `np.cumsum` gives them: a new array with one axis."""
    job = Job("cumsum", array, on)
    data = job.flat(array)
    out = job.result(len(data), sum_type(data.dtype))
    scan_into(job, data, out)
    job.finish()
    return out
