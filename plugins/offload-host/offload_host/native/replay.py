"""A graph: direct calls one after another, of which some run several launches tile by tile."""

from typing import Any

from offload_compiler.api.native import at, c_call, exported, nanoseconds, ordered, stack, words_at
from offload_host.abi import (
    CALL,
    CHOICE,
    DONE,
    FAULT_WORDS,
    FAULTED,
    INTERRUPTED,
    JOB_WORD,
    POLL_WORD,
    POOL,
    RUN,
    STAGE,
    WORD,
    WORK,
    offset_of,
)

WORK_OF_CALL = offset_of(CALL, "entry")
CHOICES, REPORT = (offset_of(STAGE, field) for field in ("choices", "report"))


@exported
def offload_replay(calls: int, first: int, count: int, report: int) -> int:
    """Stops at a launch that fails, and puts its number after its report."""
    for number in range(first, count):
        address = words_at(calls)[number]
        call, arguments = at(address, CALL), address + CALL.itemsize
        if call.is_brief:
            status = c_call(call.entry, arguments, 0, call.units, report, 0)
        else:
            status = c_call(call.run, call.pool, address + WORK_OF_CALL, arguments, report)
        if status != DONE:
            words_at(report + FAULT_WORDS * WORD)[0] = number
            return int(status)
    return DONE


@exported
def offload_replay_once(calls: int, left: int, report: int, pool_address: int) -> int:
    """Clears the count at `left`. The main thread gives its pool, which then handles no signal."""
    count, words_at(left)[0] = words_at(left)[0], 0
    pool = at(pool_address, POOL)
    main_thread = ordered("exchange", pool, "main_thread", 0) if pool_address else 0
    status = offload_replay(calls, 0, count, report)
    if pool_address:
        pool.main_thread = main_thread
    return status


@exported
def offload_run_skewed(address: int, given: int, _: int, report: int) -> int:
    """The bands, whose WORK is given, and then the wedges between them."""
    run, bands = at(address, RUN), at(given, WORK)
    status = c_call(run.run, run.pool, given, address, report)
    if status == DONE and bands.units > 1:
        work = stack(WORK.itemsize)
        wedges = at(work, WORK)
        wedges.entry, wedges.units = run.run_wedges, bands.units - 1
        wedges.grain, wedges.scratch_size = bands.grain, bands.scratch_size
        status = c_call(run.run, run.pool, work, address, report)
    return int(status)


@exported
def offload_run_bands(address: int, begin: int, end: int, fault: int, scratch: int) -> int:
    run = at(address, RUN)
    for band in range(begin, end):
        low = _border(run, band) if band else -run.lag
        high = _border(run, band + 1) + (run.lag if band + 1 == run.bands else 0)
        if status := offload_advance(address, low, high, 1, fault, scratch):
            return status
    return DONE


@exported
def offload_run_wedges(address: int, begin: int, end: int, fault: int, scratch: int) -> int:
    run = at(address, RUN)
    for band in range(begin, end):
        border = _border(run, band + 1)
        if status := offload_advance(address, border, border, -1, fault, scratch):
            return status
    return DONE


def _border(run: Any, band: int) -> Any:
    return run.rows * band // run.bands


@exported
def offload_advance(
    address: int, low: int, high: int, inwards: int, fault: int, scratch: int
) -> int:
    """Each launch takes the rows from `low` to `high`, with both ends moved by its lag."""
    run, front, turn = at(address, RUN), max(low, 0), 0
    while front < high + (1 - inwards) * run.lag:
        for number in range(run.count):
            stage = run.stages + number * STAGE.itemsize
            lag = at(stage, STAGE).lag
            first = max(front - lag, low + inwards * lag, 0)
            end = min(front + run.height - lag, high - inwards * lag)
            if status := _tile(run, stage, turn, first, end, fault, scratch):
                return status
        if c_call(words_at(fault)[POLL_WORD], words_at(fault)[JOB_WORD]):
            return INTERRUPTED
        front, turn = front + run.height, turn + 1
    return DONE


def _tile(run: Any, address: int, turn: int, first: int, end: int, fault: int, scratch: int) -> int:
    """A launch keeps its first fault, and the others go on."""
    stage = at(address, STAGE)
    number = turn % stage.count if stage.is_timed else 0
    choice = at(address + CHOICES + number * CHOICE.itemsize, CHOICE)
    begin, stop = _units_before(stage, choice, first), _units_before(stage, choice, end)
    if begin >= stop:
        return DONE
    start = nanoseconds(at(run.pool, POOL).clock) if stage.is_timed else 0
    status = c_call(choice.entry, stage.arguments, begin, stop, fault, scratch)
    if stage.is_timed:
        ordered("add", choice, "spent", nanoseconds(at(run.pool, POOL).clock) - start)
        ordered("add", choice, "rows", end - first)
    if status != FAULTED:
        return int(status)
    if ordered("exchange", stage, "status", FAULTED) == DONE:
        c_call("memcpy", address + REPORT, fault, FAULT_WORDS * WORD)
    return DONE


def _units_before(stage: Any, choice: Any, row: int) -> Any:
    ids = row * stage.stretch
    if ids >= stage.extent:
        return choice.units
    return ((ids & -stage.step) >> choice.shift) * choice.across
