"""A graph: direct calls one after another."""

from offload_compiler.api.native import at, c_call, exported, words_at
from offload_host.abi import CALL, DONE, FAULT_WORDS, TILE, WORD, offset_of

WORK = offset_of(CALL, "entry")


@exported
def offload_replay(calls: int, first: int, count: int, report: int) -> int:
    """Stops at a launch that fails, and puts its number after its report."""
    for number in range(first, count):
        address = words_at(calls)[number]
        call = at(address, CALL)
        if call.is_brief:
            status = c_call(call.entry, address + CALL.itemsize, 0, call.units, report, 0)
        else:
            status = c_call(call.run, call.pool, address + WORK, address + CALL.itemsize, report)
        if status != DONE:
            words_at(report + FAULT_WORDS * WORD)[0] = number
            return int(status)
    return DONE


@exported
def offload_run_tile(address: int, begin: int, end: int, fault: int, scratch: int) -> int:
    tile = at(address, TILE)
    first = tile.first
    return int(c_call(tile.entry, tile.arguments, first + begin, first + end, fault, scratch))
