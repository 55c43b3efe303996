"""What runs at a checked access, and at NumPy's allocations. In the kernel language."""

import numpy as np

from offload_compiler.api.native import at, c_call, exported, ordered, words_at
from offload_tools.check.layout import (
    ADDRESS_BITS,
    BLOCK,
    BLOCKS,
    CELL,
    CROWDED,
    HEAP,
    IS_CELL,
    IS_SHARED,
    LAST_EPOCH,
    PAGE_BITS,
    POISON,
    READ_SITE,
    SERIAL,
    SITE_BITS,
    TABLE_BITS,
    UNSET_READ,
    WATCH,
    WRITES,
)

_WORD = 8
_BYTE, _TWO_BYTES, _FOUR_BYTES = (np.dtype([("value", f"u{size}")]) for size in (1, 2, 4))
_POISON_WORD = (POISON << 32 | POISON) - (1 << 64)
_SMALLEST_PAGE = 4096
_LAST_PAGE, _LAST_ELEMENT = (1 << TABLE_BITS) - 1, (1 << PAGE_BITS) - 1


# Unset memory


@exported
def offload_poison(start: int, size: int) -> int:
    """Up to the next whole word."""
    for number in range((size + _WORD - 1) // _WORD):
        words_at(start)[number] = _POISON_WORD
    return 0


@exported
def offload_note_block(heap: int, start: int, size: int, code: int, line: int) -> int:
    place = (start >> 4 ^ start >> 20) & BLOCKS - 1
    block = at(at(heap, HEAP).blocks + place * BLOCK.itemsize, BLOCK)
    c_call("Py_DecRef", ordered("exchange", block, "code", code))
    block.start, block.size, block.line = start, size, line
    block.serial = ordered("add", at(heap, HEAP), "serial", 1)
    return 0


@exported
def offload_malloc(heap: int, size: int) -> int:
    """For NumPy. A word of poison follows, so that a last element of one byte is in a run too."""
    if start := c_call(at(heap, HEAP).malloc, 0, size + 2 * _WORD):
        offload_poison(start, size + _WORD)
        if frame := c_call("PyEval_GetFrame"):
            line = int(np.int32(c_call("PyFrame_GetLineNumber", frame)))
            offload_note_block(heap, start, size, c_call("PyFrame_GetCode", frame), line)
    return int(start)


@exported
def offload_suspect_read(address: int) -> int:
    read = at(address, UNSET_READ)
    site = at(read.site, READ_SITE)
    if site.is_reported or (site.least_run and _run_at(read.base + read.offset) < site.least_run):
        return 0
    if ordered("exchange", site, "is_reported", 1) == 0:
        c_call(site.report, address)
    return 0


def _run_at(address: int) -> int:
    """How many bytes around it are poison, as far as matters. The next page may not be there."""
    first, end, page = address, address, address & -_SMALLEST_PAGE
    while end < min(address + _WORD, page + _SMALLEST_PAGE) and _is_poison(end):
        end += 1
    while first > max(address - _WORD, page) and end > address and _is_poison(first - 1):
        first -= 1
    return end - first


def _is_poison(address: int) -> bool:
    return _byte(address) == POISON >> 8 * (address & 3) & 0xFF


def _byte(address: int) -> int:
    return int(at(address, _BYTE).value)


# Races. Groups run one after another, so a visit from the leader's serial on is of this group.


@exported
def offload_visit(state: int, key: int, address: int, visit: int, leader: int) -> int:
    """Comes ahead of a load or an update. `leader`: a visit by the first of the group."""
    if not _is_alone(state, key, visit, leader):
        offload_visit_cell(state, key, address, visit, leader, 0)
    return 0


@exported
def offload_visit_to_store(
    state: int, key: int, address: int, visit: int, leader: int, value: int
) -> int:
    """It stores the value too, so that the next lane of a vector finds it there."""
    if not _is_alone(state, key, visit, leader):
        offload_visit_cell(state, key, address, visit, leader, value)
    scale = key >> ADDRESS_BITS & 3
    if scale == 3:
        words_at(address)[0] = value
    elif scale == 2:
        at(address, _FOUR_BYTES).value = np.uint32(value)
    elif scale == 1:
        at(address, _TWO_BYTES).value = np.uint16(value)
    else:
        at(address, _BYTE).value = np.uint8(value)
    return 0


def _is_alone(state: int, key: int, visit: int, leader: int) -> bool:
    """Then the visit has been noted. This is all that most accesses take."""
    watch = at(state, WATCH)
    table = words_at(watch.directory)[key >> TABLE_BITS + PAGE_BITS]
    page = table and words_at(table)[key >> PAGE_BITS & _LAST_PAGE]
    if page == 0 or words_at(page)[key & _LAST_ELEMENT] >= _oldest(state, key, leader):
        return False
    words_at(page)[key & _LAST_ELEMENT] = watch.floor + visit
    return True


def _oldest(state: int, key: int, leader: int) -> int:
    return int(at(state, WATCH).floor + (leader if key & IS_SHARED else 0))


@exported
def offload_visit_cell(
    state: int, key: int, address: int, visit: int, leader: int, value: int
) -> int:
    watch = at(state, WATCH)
    if (found := _shadow_of(state, key, _WORD)) == 0:
        return 0
    ours, group, only = watch.floor + visit, watch.floor + leader, words_at(found)[0]
    if only < _oldest(state, key, leader) or only == ours:
        words_at(found)[0] = ours
        return 0
    if (place := _shadow_of(state, key | IS_CELL, CELL.itemsize)) == 0:
        return 0
    cell, kind = at(place, CELL), _kind_of(state, ours)
    if only & CROWDED != CROWDED:
        words_at(found)[0] = only | CROWDED
        has_stored = _kind_of(state, only) == WRITES
        cell.writer, cell.first, cell.second = only * has_stored, only * (not has_stored), 0
        cell.value = _held_at(address, key >> ADDRESS_BITS & 3)
    writer, first, second = cell.writer, cell.first, cell.second
    is_same_store = kind == WRITES and value == cell.value
    is_rival = writer != 0 and not _is_ordered(writer, ours, group)
    if is_rival and not is_same_store:
        _meet(state, writer, ours, key, address)
    for other in (first, second):
        is_exempt = other == 0 or (is_same_store and _kind_of(state, other) == WRITES)
        if not (is_exempt or _is_ordered(other, ours, group)):
            _meet(state, other, ours, key, address)
    if kind == WRITES and not (is_rival and is_same_store):
        cell.writer, cell.value = ours, value
    elif _is_spare(state, first, ours, group):
        cell.first = ours
    elif _is_spare(state, second, ours, group) or _are_alike(state, first, second, kind):
        cell.second = ours
    return 0


def _held_at(address: int, scale: int) -> int:
    if scale >= 2:
        return int(words_at(address)[0]) if scale == 3 else int(at(address, _FOUR_BYTES).value)
    return int(at(address, _TWO_BYTES).value) if scale == 1 else _byte(address)


def _is_spare(state: int, theirs: int, ours: int, group: int) -> bool:
    """Whether whatever would race with that visit will race with ours too."""
    if theirs == 0:
        return True
    return _kind_of(state, theirs) == _kind_of(state, ours) and _is_ordered(theirs, ours, group)


def _are_alike(state: int, first: int, second: int, kind: int) -> bool:
    """And not of this kind, which would then tell more than the second does."""
    return _kind_of(state, first) == _kind_of(state, second) != kind


def _kind_of(state: int, visit: int) -> int:
    return _byte(at(state, WATCH).kinds + (visit & CROWDED))


def _is_ordered(theirs: int, ours: int, group: int) -> bool:
    """Past the last epoch that can be told, a group's accesses are trusted."""
    epoch = ours >> SITE_BITS & LAST_EPOCH
    has_barrier = theirs >> SITE_BITS & LAST_EPOCH != epoch or epoch == LAST_EPOCH
    return theirs >> SERIAL == ours >> SERIAL or (theirs >= group and has_barrier)


def _meet(state: int, theirs: int, ours: int, key: int, address: int) -> None:
    """Python says once for each two sites whether that is a race."""
    watch = at(state, WATCH)
    settled = at(watch.settled + (theirs & CROWDED) * watch.sites + (ours & CROWDED), _BYTE)
    if settled.value == 0:
        settled.value = 1
        c_call(watch.report, theirs - watch.floor, ours - watch.floor, key, address)


def _shadow_of(state: int, key: int, size: int) -> int:
    """0 if there is no memory for it."""
    directory = at(state, WATCH).directory
    table = _made(state, directory, key >> TABLE_BITS + PAGE_BITS, _WORD << TABLE_BITS)
    page = table and _made(state, table, key >> PAGE_BITS & _LAST_PAGE, size << PAGE_BITS)
    return page and page + (key & _LAST_ELEMENT) * size


def _made(state: int, table: int, number: int, size: int) -> int:
    if words_at(table)[number] == 0:
        words_at(table)[number] = c_call(at(state, WATCH).new_page, size)
    return int(words_at(table)[number])
