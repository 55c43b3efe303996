"""What runs at a checked access, and at NumPy's allocations. In the kernel language."""

import numpy as np

from offload_compiler.api.native import at, c_call, exported, ordered, words_at
from offload_tools.check.layout import (
    ADDRESS_BITS,
    BLOCK,
    BLOCKS,
    CELL,
    EPOCH_BITS,
    HEAP,
    PAGE_BITS,
    POISON,
    READ_SITE,
    SHARED_START,
    SITE_BITS,
    TABLE_BITS,
    TABLES,
    UNSET_READ,
    WATCH,
    WRITES,
)

_WORD = 8
_BYTE = np.dtype([("value", np.uint8)])
_POISON_WORD = (POISON << 32 | POISON) - (1 << 64)
_SMALLEST_PAGE = 4096
_LAST_SITE, _LAST_EPOCH = (1 << SITE_BITS) - 1, (1 << EPOCH_BITS) - 1
_SERIAL = SITE_BITS + EPOCH_BITS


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
            line = np.int32(c_call("PyFrame_GetLineNumber", frame))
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


# Races


@exported
def offload_visit(
    state: int, site: int, address: int, scale: int, value: int, item: int, leader: int, epoch: int
) -> int:
    """`scale`: the logarithm of the element's size. `leader`: the first of the item's group.

    Groups run one after another, so a visit with a serial from the leader's on is of this group.
    """
    watch = at(state, WATCH)
    if (found := _cell_of(watch.directory, address, scale)) == 0:
        watch.is_short = 1
        return 0
    cell, kind = at(found, CELL), _byte(watch.kinds + site)
    group = watch.first_serial + leader << _SERIAL
    oldest = group if address >= SHARED_START else watch.first_serial << _SERIAL
    ours = watch.first_serial + item << _SERIAL | min(epoch, _LAST_EPOCH) << SITE_BITS | site
    writer, first, second = cell.writer, cell.first, cell.second
    is_same_store = kind == WRITES and value == cell.value
    is_rival = writer >= oldest and not _is_ordered(writer, ours, group)
    if is_rival and not is_same_store:
        _meet(state, writer, ours, address)
    for other in (first, second):
        is_exempt = other < oldest or (is_same_store and _kind_of(state, other) == WRITES)
        if not (is_exempt or _is_ordered(other, ours, group)):
            _meet(state, other, ours, address)
    if kind == WRITES and not (is_rival and is_same_store):
        cell.writer, cell.value = ours, value
    elif _is_spare(state, first, ours, oldest, group):
        cell.first = ours
    elif _is_spare(state, second, ours, oldest, group) or _are_alike(state, first, second, kind):
        cell.second = ours
    return 0


def _is_spare(state: int, theirs: int, ours: int, oldest: int, group: int) -> bool:
    """Whether whatever would race with that visit will race with ours too."""
    if theirs < oldest:
        return True
    return _kind_of(state, theirs) == _kind_of(state, ours) and _is_ordered(theirs, ours, group)


def _are_alike(state: int, first: int, second: int, kind: int) -> bool:
    """And not of this kind, which would then tell more than the second does."""
    return _kind_of(state, first) == _kind_of(state, second) != kind


def _kind_of(state: int, visit: int) -> int:
    return _byte(at(state, WATCH).kinds + (visit & _LAST_SITE))


def _is_ordered(theirs: int, ours: int, group: int) -> bool:
    """Past the last epoch that can be told, a group's accesses are trusted."""
    epoch = ours >> SITE_BITS & _LAST_EPOCH
    has_barrier = theirs >> SITE_BITS & _LAST_EPOCH != epoch or epoch == _LAST_EPOCH
    return theirs >> _SERIAL == ours >> _SERIAL or (theirs >= group and has_barrier)


def _meet(state: int, theirs: int, ours: int, address: int) -> None:
    """Python says once for each two sites whether that is a race."""
    watch = at(state, WATCH)
    settled = at(watch.settled + (theirs & _LAST_SITE) * watch.sites + (ours & _LAST_SITE), _BYTE)
    if settled.value == 0:
        settled.value = 1
        c_call(watch.report, theirs, ours, address)


def _cell_of(directory: int, address: int, scale: int) -> int:
    """0 if there is no memory for it."""
    page_number = (address & (1 << ADDRESS_BITS) - 1) >> PAGE_BITS
    table = _made(directory, scale * TABLES + (page_number >> TABLE_BITS), _WORD << TABLE_BITS)
    size = CELL.itemsize << PAGE_BITS - scale
    page = table and _made(table, page_number & (1 << TABLE_BITS) - 1, size)
    return page and page + ((address & (1 << PAGE_BITS) - 1) >> scale) * CELL.itemsize


def _made(table: int, number: int, size: int) -> int:
    if words_at(table)[number] == 0:
        words_at(table)[number] = c_call("calloc", 1, size)
    return int(words_at(table)[number])


@exported
def offload_forget(directory: int, count: int) -> int:
    """Frees every cell."""
    for number in range(count):
        if table := words_at(directory)[number]:
            for page in range(1 << TABLE_BITS):
                c_call("free", words_at(table)[page])
            c_call("free", table)
            words_at(directory)[number] = 0
    return 0
