"""The launch path: built-in functions that check a call against a plan, and launch it.

Each is METH_FASTCALL, and is bound to a tuple whose first item is the plan, as bytes. They read
CPython's and NumPy's objects in place, through layouts that their ABIs fix.
"""

from typing import Any

import numpy as np

from offload.backend.shortcuts import DESCRIPTOR_FIELDS, FRONT_WORDS
from offload_compiler.language.bits import bitcast
from offload_host import abi
from offload_host.abi import CHECK, FAULT_WORDS, GPU_SETUP, GUARD, HEADER_WORDS, PLAN, WORD, WORK
from offload_host.native.primitives import at, c_call, exported, stack, words_at

_BODY = object.__basicsize__
_ITEMS = tuple.__basicsize__
_BYTES = bytes.__basicsize__ - 1
_TYPE = _BODY - WORD
_BUFFER = abi.MOST_SHORTCUT_WORDS * WORD
_MOST_QUEUES_NOTED = 8
"""Past this, Python launches, and forgets the queues that have finished with the Array."""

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
DESCRIPTOR = abi.words(*DESCRIPTOR_FIELDS)
CALL = abi.words("plan", "check", "out", "uses", "is_queued")
"""Where the next check is read, and where the next word and the next Array's notes are put."""


@exported
def offload_launch(bound: int, given: int) -> int:
    """Takes a setup, which is a WORK and a header, and the arguments."""
    packed, fault, call = stack(_BUFFER), stack(FAULT_WORDS * WORD), stack(CALL.itemsize)
    plan, setup = _begin(bound, call, packed + HEADER_WORDS * WORD, 0), words_at(given)[0] + _BYTES
    if not (_guards_hold(plan) and offload_pack(call, words_at(given)[1])):
        return _declined()
    c_call("memcpy", packed, setup + WORK.itemsize, HEADER_WORDS * WORD)
    work = at(setup, WORK)  # brief work ends sooner than a thread that has lost the GIL is woken
    thread = 0 if work.units < work.grain else c_call("PyEval_SaveThread")
    status = c_call(plan.run, plan.pool, setup, packed, fault)
    if thread:
        c_call("PyEval_RestoreThread", thread)
    if status == abi.DONE:
        return int(c_call("PyBool_FromLong", 1))
    report = c_call("PyBytes_FromStringAndSize", fault, FAULT_WORDS * WORD)
    result = c_call("PyObject_CallFunctionObjArgs", plan.on_failure, _small(status), report, 0)
    c_call("Py_DecRef", report)
    return int(result)


@exported
def offload_launch_on_gpu(bound: int, given: int) -> int:
    """Takes a GPU_SETUP, the arguments, the timeline and the ticket."""
    packed, pointers, uses = stack(_BUFFER), stack(_BUFFER), stack(_BUFFER)
    call, setup = stack(CALL.itemsize), at(words_at(given)[0] + _BYTES, GPU_SETUP)
    plan = _begin(bound, call, packed + FRONT_WORDS * WORD, uses)
    if not (_guards_hold(plan) and offload_pack(call, words_at(given)[1])):
        return _declined()
    timeline, ticket = words_at(given)[2], words_at(given)[3]
    for position in range(FRONT_WORDS):
        words_at(packed)[position] = setup.front[position]
    words_at(packed)[FRONT_WORDS - 1] += c_call("PyLong_AsLongLong", ticket) * setup.tag_per_ticket
    for position in range(plan.pick_count):
        words_at(pointers)[position] = packed + WORD * words_at(plan.picks)[position]
    thread = c_call("PyEval_SaveThread")
    status = _call_driver(setup, pointers)
    c_call("PyEval_RestoreThread", thread)
    if status:
        return _declined()
    for use in range(uses, at(call, CALL).uses, WORD):
        if np.int32(c_call("PyDict_SetItem", words_at(use)[0], timeline, ticket)):
            return 0
    return int(c_call("PyBool_FromLong", 1))


def _call_driver(setup: Any, pointers: int) -> Any:
    """With the queue's device current, and the thread's own left as it was."""
    current, a = stack(WORD), setup.leading
    words_at(current)[0] = 0
    if status := np.int32(c_call(setup.get_current, current)):
        return status
    is_another = words_at(current)[0] != setup.current
    if is_another and np.int32(c_call(setup.set_current, setup.current)):
        return 1
    status = np.int32(
        c_call(setup.launch, a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], pointers, 0)
    )
    if is_another:
        c_call(setup.set_current, words_at(current)[0])
    return status


def _begin(bound: int, address: int, out: int, uses: int) -> Any:
    call = at(address, CALL)
    call.plan = words_at(bound + _ITEMS)[0] + _BYTES
    plan = at(call.plan, PLAN)
    call.check, call.out, call.uses, call.is_queued = plan.checks, out, uses, uses != 0
    return plan


def _declined() -> int:
    """False, or else what Python raised meanwhile."""
    return 0 if c_call("PyErr_Occurred") else int(c_call("PyBool_FromLong", 0))


def _small(number: int) -> Any:
    """Python keeps small ints for good, so this needs no release."""
    made = c_call("PyLong_FromLongLong", number)
    c_call("Py_DecRef", made)
    return made


def _attribute(holder: int, name: int) -> Any:
    """Borrowed from its holder. 0 if there is none."""
    found = c_call("PyObject_GetAttr", holder, name)
    if not found:
        c_call("PyErr_Clear")
    c_call("Py_DecRef", found)
    return found


def _guards_hold(plan: Any) -> bool:
    for number in range(plan.guard_count):
        guard = at(plan.guards + number * GUARD.itemsize, GUARD)
        if guard.is_item:
            found = c_call("PyDict_GetItemWithError", guard.holder, guard.key) or plan.missing
        else:
            found = _attribute(guard.holder, guard.key)
        if found != guard.expected:
            return False
    return True


@exported
def offload_pack(address: int, holder: int) -> int:
    """Check a tuple or a dataclass, and write its items' words. Returns whether they passed."""
    call = at(address, CALL)
    outer = at(call.check, CHECK)
    call.check += CHECK.itemsize
    if words_at(holder + _TYPE)[0] != outer.type:
        return 0
    if outer.kind == abi.TUPLE and words_at(holder + _BODY)[0] != outer.low:
        return 0
    for number in range(outer.high):
        check = at(call.check, CHECK)
        if check.kind == abi.DEFAULT:
            call.check += CHECK.itemsize
            _put(call, check.low)
            continue
        if check.field:
            item = c_call("PyObject_GetAttr", holder, check.field)
        else:
            c_call("Py_IncRef", item := words_at(holder + _ITEMS)[number])
        if check.kind == abi.TUPLE or check.kind == abi.DATACLASS:
            has_passed = item != 0 and offload_pack(address, item) != 0
        else:
            call.check += CHECK.itemsize
            has_passed = item != 0 and _pack_item(call, check, item)
        c_call("Py_DecRef", item)
        if not has_passed:
            return 0
    return 1


def _put(call: Any, word: Any) -> None:
    words_at(call.out)[0] = word
    call.out += WORD


def _pack_item(call: Any, check: Any, item: int) -> bool:
    if check.kind == abi.IDENTICAL:
        return bool(item == check.low)
    if words_at(item + _TYPE)[0] != check.type:
        return False
    if check.kind == abi.NDARRAY:
        array = at(item + _BODY, NDARRAY)
        is_alike = array.dtype == check.dtype and array.rank == check.rank
        if not is_alike or array.flags & check.flags != check.flags:
            return False
        return _pack_layout(call, check, array.data, array.shape, array.strides)
    if check.kind == abi.ARRAY:
        return _pack_array(call, check, item)
    if check.kind == abi.INTEGER:
        overflow = stack(WORD)
        _put(call, value := c_call("PyLong_AsLongLongAndOverflow", item, overflow))
        return bool(not np.int32(words_at(overflow)[0]) and check.low <= value <= check.high)
    word = words_at(item + _BODY)[0]
    if check.kind == abi.AS_FLOAT32:
        _put(call, bitcast(np.float32(bitcast(word, np.float64)), np.uint32))
    else:
        _put(call, word & check.low)
    return True


def _pack_array(call: Any, check: Any, item: int) -> bool:
    plan = at(call.plan, PLAN)
    described = _attribute(item, plan.descriptor_name)
    if described == plan.none:
        c_call("Py_DecRef", described := c_call("PyObject_CallOneArg", plan.describe, item))
    if not described:
        return False
    array, is_written = at(described + _BYTES, DESCRIPTOR), check.flags != 0
    if array.device != check.device or array.dtype != check.dtype or array.rank != check.rank:
        return False
    if is_written and array.read_only:
        return False
    shape = described + _BYTES + DESCRIPTOR.itemsize
    if not _pack_layout(call, check, array.address, shape, shape + check.rank * WORD):
        return False
    if call.is_queued:
        notes = words_at(call.uses)[0] = array.writes if is_written else array.reads
        call.uses += WORD
        return bool(c_call("PyDict_Size", notes) < _MOST_QUEUES_NOTED)
    if c_call("PyDict_Size", array.writes) or (is_written and c_call("PyDict_Size", array.reads)):
        done = c_call(
            "PyObject_CallFunctionObjArgs", plan.await_access, item, _small(is_written), 0
        )
        c_call("Py_DecRef", done)
        return bool(done)
    return True


def _pack_layout(call: Any, check: Any, data: int, shape: int, strides: int) -> bool:
    rank, out = check.rank, words_at(call.out)
    call.out += (1 + 2 * rank) * WORD
    out[0] = data
    for axis in range(rank):
        out[1 + axis] = words_at(shape)[axis]
        out[1 + rank + axis] = words_at(strides)[axis]
        if out[1 + axis] > check.high:
            return False
    # The code for any stride would do, but it is slower, so a unit stride gets its own.
    is_unit = rank > 0 and (out[2 * rank] == check.low or out[rank] <= 1)
    return bool(is_unit == check.unit_stride)
