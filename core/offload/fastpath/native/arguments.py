"""Checks a call's arguments against a plan, and packs their words."""

from typing import Any

import numpy as np

from offload.fastpath import layout
from offload.fastpath.layout import BUFFERS, CHECK, LARGEST_SCALE, PLAN, WORD, words
from offload.fastpath.native.calls import CALL, hold, note_or_await
from offload.fastpath.native.objects import (
    BODY,
    ITEMS,
    TYPE,
    are_equal,
    attribute,
    call_function,
    integer,
    new_reference,
)
from offload.system import IS_FREE_THREADED
from offload_compiler.api.bits import bitcast
from offload_compiler.api.native import at, c_call, exported, stack, words_at

NDARRAY = np.dtype(
    [
        ("data", np.int64),
        ("rank", np.int32),
        ("shape", np.int64),
        ("strides", np.int64),
        ("base", np.int64),
        ("dtype", np.int64),
        ("flags", np.int32),
    ],
    align=True,
)
REGION = words("device", "allocation", "layout")
LAYOUT = words("dtype", "shape", "strides", "offset")
MEMORY = words("handle", "host_address")


def pack_arguments(address: int, plan: Any, given: int) -> bool:
    for _ in range(plan.check_count):
        check = at(at(address, CALL).check, CHECK)
        if not offload_pack(address, check.default or words_at(given)[check.position]):
            return False
    return True


@exported
def offload_pack(address: int, item: int) -> int:
    """Check a value, and write its words. Returns whether it passed."""
    call = at(address, CALL)
    check = at(call.check, CHECK)
    call.check += CHECK.itemsize
    if check.kind == layout.IDENTICAL:
        return int(item == check.low)
    if item == 0 or words_at(item + TYPE)[0] != check.type:
        return 0
    if check.kind == layout.TUPLE or check.kind == layout.DATACLASS:
        if check.kind == layout.TUPLE and words_at(item + BODY)[0] != check.low:
            return 0
        if check.high >= 0 and _count_attributes(item, at(call.plan, PLAN)) != check.high:
            return 0
        for number in range(check.low):
            if field := at(call.check, CHECK).field:
                inner = hold(call, c_call("PyObject_GetAttr", item, field))
            else:
                inner = words_at(item + ITEMS)[number]
            if not offload_pack(address, inner):
                return 0
        return 1
    if check.kind == layout.ADAPTED:
        converted = hold(call, c_call("PyObject_CallOneArg", check.low, item))
        has_passed = offload_pack(address, converted) != 0
        return int(has_passed and (check.high == 0 or call_function(check.high, item, 0) != 0))
    if check.kind == layout.NDARRAY or check.kind == layout.ARRAY:
        return int(_pack_array(call, check, item))
    return int(_pack_number(call, check, item))


def _count_attributes(item: int, plan: Any) -> int:
    found = attribute(item, plan.attributes)
    return int(c_call("PyDict_Size", found)) if found else -1


def _put(call: Any, word: Any) -> None:
    words_at(call.out)[0] = word
    call.out += WORD


def _pack_number(call: Any, check: Any, item: int) -> bool:
    if check.kind == layout.INTEGER:
        overflow = stack(WORD)
        _put(call, value := c_call("PyLong_AsLongLongAndOverflow", item, overflow))
        call.scale += min(abs(max(value, -LARGEST_SCALE)), LARGEST_SCALE)
        return bool(not np.int32(words_at(overflow)[0]) and check.low <= value <= check.high)
    word = words_at(item + BODY)[0]
    if check.kind == layout.AS_FLOAT32:
        _put(call, bitcast(np.float32(bitcast(word, np.float64)), np.uint32))
    else:
        _put(call, word & check.low)
        call.scale += min(word & check.low & check.high, LARGEST_SCALE)
    return True


def _pack_array(call: Any, check: Any, item: int) -> bool:
    rank, out = check.rank, words_at(call.out)
    is_ours = check.kind == layout.ARRAY
    if not (_read_array(call, check, item) if is_ours else _read_ndarray(call, check, item)):
        return False
    call.out += (1 + 2 * rank) * WORD
    for axis in range(rank):
        call.scale += min(out[1 + axis], LARGEST_SCALE)
    for place in range(2 * rank):
        bounds = words_at(check.high + 2 * place * WORD)
        if not bounds[0] <= out[1 + place] <= bounds[1]:
            return False
    # The code for any stride would do, but it is slower, so a unit stride gets its own.
    is_unit = rank > 0 and (out[2 * rank] == check.low or out[rank] <= 1)
    return bool(is_unit == check.unit_stride)


def _read_ndarray(call: Any, check: Any, item: int) -> bool:
    array, rank, out = at(item + BODY, NDARRAY), check.rank, words_at(call.out)
    if not are_equal(array.dtype, check.dtype) or array.rank != rank:
        return False
    out[0] = array.data
    for axis in range(rank):
        out[1 + axis] = words_at(array.shape)[axis]
        out[1 + rank + axis] = words_at(array.strides)[axis]
    hold(call, new_reference(item))
    return bool(array.flags & check.flags == check.flags)


def _read_array(call: Any, check: Any, item: int) -> bool:
    plan, rank, out = at(call.plan, PLAN), check.rank, words_at(call.out)
    if not (found := attribute(item, plan.region)):
        return False
    region = at(found + ITEMS, REGION)
    allocation, view = region.allocation, at(region.layout + ITEMS, LAYOUT)
    if region.device != check.device or words_at(allocation + TYPE)[0] != plan.allocation_type:
        return False
    if not are_equal(view.dtype, check.dtype) or words_at(view.shape + BODY)[0] != rank:
        return False
    is_inherited = attribute(allocation, plan.earlier) != plan.none
    if is_inherited and call_function(plan.claim, allocation, call.timeline) != plan.true:
        return False
    if not note_or_await(call, plan, allocation, check.flags != 0):
        return False
    # Another thread's first use of a reused block may replace its memory.
    block = (
        hold(call, c_call("PyObject_GetAttr", allocation, plan.memory))
        if IS_FREE_THREADED
        else attribute(allocation, plan.memory)
    )
    memory, out[0] = at(block + ITEMS, MEMORY), integer(view.offset)
    if plan.place == layout.ON_OPENCL_QUEUE:
        if not (buffer := hold(call, c_call("PyObject_GetAttr", memory.handle, plan.int_ptr))):
            c_call("PyErr_Clear")  # it is shared virtual memory
            return False
        words_at(call.out + BUFFERS)[0] = integer(buffer)
    else:
        out[0] += integer(memory.handle if plan.place >= layout.ON_STREAM else memory.host_address)
        words_at(call.out + BUFFERS)[0] = memory.host_address == plan.none  # for the prologue
    for axis in range(rank):
        out[1 + axis] = integer(words_at(view.shape + ITEMS)[axis])
        out[1 + rank + axis] = integer(words_at(view.strides + ITEMS)[axis])
    return True
