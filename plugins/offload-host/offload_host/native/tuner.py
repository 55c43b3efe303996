"""Runs each launch by the schedule that has won for its kind, or times one that may."""

from typing import Any

from offload_compiler.api.bits import leading_zeros
from offload_compiler.api.native import at, c_call, exported, nanoseconds, ordered, stack, words_at
from offload_host.abi import (
    DONE,
    HEADER_WORDS,
    KIND,
    MOST_KINDS,
    MOST_SCHEDULES,
    POOL,
    SCHEDULE,
    TIMING,
    TRYING,
    TUNER,
    WAITING,
    WATCHING,
    WORK,
)
from offload_host.native.waking import wake

WORTH_TRYING = 20_000_000
"""Nanoseconds of launches of one kind."""
PAGE = 4096


@exported
def offload_run_tuned(address: int, work: int, header: int, report: int) -> int:
    tuner = at(address, TUNER)
    if not (found := _find_kind(tuner, _key(tuner, header))):
        return int(c_call(tuner.run, tuner.pool, work, header, report))
    kind, clock = at(found, KIND), at(tuner.pool, POOL).clock
    state = ordered("load", kind, "state")
    is_trial = state == TRYING and ordered("cas", kind, "state", TRYING, TIMING) == TRYING
    number = _draw(kind) if is_trial else kind.chosen
    start = nanoseconds(clock) if is_trial or state == WATCHING else 0
    own = _work(tuner, number, work, header, stack(WORK.itemsize)) if number else work
    status = c_call(tuner.run, tuner.pool, own, header, report)
    spent = nanoseconds(clock) - start if start else 0
    if is_trial:
        if status == DONE:
            kind.samples[number, kind.taken[number]] = spent
            kind.taken[number] += 1
        is_over = _lacking(kind) == 0
        ordered("exchange", kind, "state", WAITING if is_over else TRYING)
    else:
        is_over = state == WATCHING and ordered("add", kind, "spent", spent) + spent > WORTH_TRYING
        is_over = is_over and ordered("cas", kind, "state", WATCHING, WAITING) == WATCHING
    if is_over:
        wake(address)
    return int(status)


def _key(tuner: Any, header: int) -> int:
    """The same for launches whose extents and strides are alike. A collision costs only time."""
    key, words = 0, words_at(header)
    for number in range(3 + tuner.size_count):
        place = number if number < 3 else HEADER_WORDS + words_at(tuner.size_words)[number - 3]
        size = words[place]
        key = key * 1_000_003 + 2 * leading_zeros(size) + (size % PAGE == 0)
    return int(key | 1)


def _find_kind(tuner: Any, key: int) -> int:
    for number in range(MOST_KINDS):
        address = tuner.kinds + number * KIND.itemsize
        found = at(address, KIND).key or ordered("cas", at(address, KIND), "key", 0, key)
        if found == 0 or found == key:
            return int(address)
    return 0


def _lacking(kind: Any) -> int:
    total = 0
    for number in range(MOST_SCHEDULES):
        total += max(kind.wanted[number] - kind.taken[number], 0)
    return total


def _draw(kind: Any) -> int:
    """At random, or a schedule might always meet the lightest of launches that take turns."""
    kind.random = kind.random * 6364136223846793005 + 1442695040888963407
    left = (kind.random >> 33 & 0xFFFFFF) % _lacking(kind)
    for number in range(MOST_SCHEDULES):
        left -= max(kind.wanted[number] - kind.taken[number], 0)
        if left < 0:
            return number
    return 0


def _work(tuner: Any, number: int, given: int, header: int, address: int) -> int:
    schedule, work = at(tuner.schedules + number * SCHEDULE.itemsize, SCHEDULE), at(address, WORK)
    work.entry, work.grain, work.scratch_size = (
        schedule.entry,
        schedule.grain,
        schedule.scratch_size,
    )
    work.units = at(given, WORK).units
    if not schedule.has_groups:
        work.units = 1
        for axis in range(3):
            lanes = schedule.lanes if axis == 2 - schedule.lanes_axis else 1
            work.units *= (words_at(header)[axis] + lanes - 1) // lanes
    return address
