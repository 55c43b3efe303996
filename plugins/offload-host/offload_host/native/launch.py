"""The launch path: a built-in function that checks a call against a plan, and runs it.

It reads CPython's and NumPy's objects in place, through layouts that their ABIs fix.
"""

from typing import Any

import numpy as np

from offload_host import abi
from offload_host.abi import CHECK, FAULT_WORDS, GUARD, HEADER_WORDS, PLAN, WORD
from offload_host.native.primitives import at, c_call, exported, stack, words_at

_BODY = object.__basicsize__
_ITEMS = tuple.__basicsize__
_BYTES = bytes.__basicsize__ - 1
_TYPE = _BODY - WORD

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


@exported
def offload_launch(bound: int, arguments: int) -> int:
    """A METH_O function. `bound` is a tuple whose first item is the plan, as bytes."""
    plan = at(words_at(bound + _ITEMS)[0] + _BYTES, PLAN)
    packed, fault = stack(abi.MOST_SHORTCUT_WORDS * WORD), stack(FAULT_WORDS * WORD)
    if not (_guards_hold(plan) and _pack(plan, arguments, packed)):
        return int(c_call("PyBool_FromLong", 0))
    thread = c_call("PyEval_SaveThread")
    status = c_call(plan.run, plan.pool, plan.work, packed, fault)
    c_call("PyEval_RestoreThread", thread)
    if status == abi.DONE:
        return int(c_call("PyBool_FromLong", 1))
    report = c_call(
        "PyBytes_FromStringAndSize", fault, FAULT_WORDS * WORD * (status == abi.FAULTED)
    )
    result = c_call("PyObject_CallOneArg", plan.on_fault, report) if report else 0
    c_call("Py_DecRef", report)
    return int(result)


def _guards_hold(plan: Any) -> bool:
    for number in range(plan.guard_count):
        guard = at(plan.guards + number * GUARD.itemsize, GUARD)
        if guard.is_item:
            found = c_call("PyDict_GetItemWithError", guard.holder, guard.key) or plan.missing
        else:
            found = c_call("PyObject_GetAttr", guard.holder, guard.key)
            c_call("Py_DecRef", found)
        if found != guard.expected:
            c_call("PyErr_Clear")
            return False
    return True


def _pack(plan: Any, arguments: int, packed: int) -> bool:
    if words_at(arguments + _BODY)[0] != plan.check_count:
        return False
    out, overflow = words_at(packed), stack(WORD)
    for position in range(HEADER_WORDS):
        out[position] = words_at(plan.header)[position]
    position = HEADER_WORDS
    for number in range(plan.check_count):
        check = at(plan.checks + number * CHECK.itemsize, CHECK)
        argument = words_at(arguments + _ITEMS)[number]
        if check.kind == abi.IDENTICAL:
            if argument != check.low:
                return False
            continue
        if words_at(argument + _TYPE)[0] != check.type:
            return False
        if check.kind == abi.ARRAY:
            if not _pack_array(check, at(argument + _BODY, NDARRAY), out[position:]):
                return False
            position += 2 * int(check.rank)
        elif check.kind == abi.INTEGER:
            value = out[position] = c_call("PyLong_AsLongLongAndOverflow", argument, overflow)
            if np.int32(words_at(overflow)[0]) or not check.low <= value <= check.high:
                return False
        else:
            out[position] = words_at(argument + _BODY)[0]
        position += 1
    return True


def _pack_array(check: Any, array: Any, out: Any) -> bool:
    rank = check.rank
    if array.dtype != check.dtype or array.rank != rank or array.flags & check.flags != check.flags:
        return False
    out[0] = array.data
    for axis in range(rank):
        out[1 + axis] = words_at(array.shape)[axis]
        out[1 + rank + axis] = words_at(array.strides)[axis]
        if out[1 + axis] > check.high:
            return False
    # The code for any stride would do, but it is slower, so a unit stride gets its own.
    is_unit = rank > 0 and (out[2 * rank] == check.low or out[rank] <= 1)
    return bool(is_unit == check.unit_stride)
