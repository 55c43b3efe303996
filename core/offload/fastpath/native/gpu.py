"""Gives a packed launch to a GPU's driver."""

from typing import Any

import numpy as np

from offload.fastpath import layout
from offload.fastpath.layout import (
    BUFFERS,
    CALL_SETUP,
    FRONT_WORDS,
    OPENCL_SETUP,
    PICK,
    STREAM_SETUP,
    WORD,
)
from offload.fastpath.native.calls import CALL, DECLINED, hold, offload_note_uses
from offload.fastpath.native.objects import BYTES, attribute, call_function, call_method, integer
from offload.fastpath.native.prologue import run_prologue
from offload_compiler.api.native import at, c_call, stack, words_at

_SHAPE, _GROUP = (OPENCL_SETUP.fields[name][1] for name in ("shape", "group"))  # type: ignore[index]


def launch_on_gpu(address: int, plan: Any, binding: Any) -> int:
    """`Timeline.submit`, where nothing is ahead of the launch."""
    call = at(address, CALL)
    timeline, status = call.timeline, 1
    stop = plan.start_timing and c_call("PyObject_CallOneArg", plan.start_timing, timeline)
    if plan.start_timing and not hold(call, stop):
        return 0
    number = integer(attribute(timeline, plan.submitted)) + 1
    ticket = c_call("PyLong_FromLongLong", number)
    is_next = integer(attribute(timeline, plan.issued)) + 1 == number
    may_go = ticket != 0 and is_next and attribute(timeline, plan.is_stopping) == plan.false
    if may_go and plan.place == layout.BY_CALL:
        status = _launch_by_call(call, plan, at(binding.setup + BYTES, CALL_SETUP), number)
    elif may_go:
        thread, setup = c_call("PyEval_SaveThread"), binding.setup + BYTES
        if plan.place == layout.ON_STREAM:
            status = _launch_on_stream(call, plan, at(setup, STREAM_SETUP), number)
        else:
            status = _enqueue(call, plan, setup, number)
        c_call("PyEval_RestoreThread", thread)
    if status == 0:
        c_call("PyObject_SetAttr", timeline, plan.submitted, ticket)
        c_call("PyObject_SetAttr", timeline, plan.issued, ticket)
        c_call("PyList_Append", attribute(timeline, plan.kept), call.binding)
        if binding.watcher != plan.none:
            c_call("PyObject_SetAttr", binding.watcher, plan.latest, ticket)
    if status != 0:  # the general path will say why the driver refuses
        c_call("Py_DecRef", ticket)
        return DECLINED
    result = offload_note_uses(address, ticket)
    if result and stop and not _stop_timing(call, stop, binding.grid):
        c_call("Py_DecRef", result)
        return 0
    if result == 0 or number % plan.tasks_per_marker:
        return result
    c_call("Py_DecRef", result)
    return call_method(timeline, plan.retire_finished, 0, 0)


def _stop_timing(call: Any, stop: int, grid: int) -> bool:
    first = call.words + FRONT_WORDS * WORD
    given = hold(call, c_call("PyBytes_FromStringAndSize", first, call.out - first))
    return bool(given and call_function(stop, given, grid))


def _put_front(call: Any, plan: Any, setup: Any, ticket: int) -> bool:
    """And what the kernel's prologue computes. Returns whether its premises hold."""
    for position in range(FRONT_WORDS):
        words_at(call.words)[position] = setup.front[position]
    words_at(call.words)[FRONT_WORDS - 1] += ticket * plan.tag_per_ticket
    return run_prologue(plan, call.words, call.out)


def _launch_on_stream(call: Any, plan: Any, setup: Any, ticket: int) -> int:
    """With the queue's device current, and the thread's own left as it was."""
    current, pointers, a = stack(WORD), call.words + BUFFERS, setup.leading
    if not _put_front(call, plan, setup, ticket):
        return 1
    for position in range(plan.pick_count):
        pick = at(plan.picks + position * PICK.itemsize, PICK)
        words_at(pointers)[position] = call.words + pick.offset
    words_at(current)[0] = 0
    if np.int32(c_call(setup.get_current, current)):
        return 1
    is_another = words_at(current)[0] != setup.current
    if is_another and np.int32(c_call(setup.set_current, setup.current)):
        return 1
    status = c_call(setup.launch, a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], pointers, 0)
    if is_another:
        c_call(setup.set_current, words_at(current)[0])
    return int(np.int32(status))


def _launch_by_call(call: Any, plan: Any, setup: Any, ticket: int) -> int:
    """What the driver's function raises is passed on."""
    gathered = call.words + BUFFERS
    if not _put_front(call, plan, setup, ticket):
        return 1
    for position in range(plan.pick_count):
        pick = at(plan.picks + position * PICK.itemsize, PICK)
        words_at(gathered)[position] = words_at(call.words + pick.offset)[0]
    packed = hold(call, c_call("PyBytes_FromStringAndSize", gathered, plan.pick_count * WORD))
    return int(packed == 0 or call_function(setup.function, packed, 0) == 0)


def _enqueue(call: Any, plan: Any, address: int, ticket: int) -> int:
    setup = at(address, OPENCL_SETUP)
    if not _put_front(call, plan, setup, ticket):
        return 1
    words_at(call.words + BUFFERS)[FRONT_WORDS - 2] = setup.fault_buffer
    for position in range(plan.pick_count):
        pick = at(plan.picks + position * PICK.itemsize, PICK)
        value = call.words + pick.offset
        if np.int32(c_call(setup.set_argument, setup.kernel, position, pick.size, value)):
            return 1
    shape, group = address + _SHAPE, address + _GROUP
    if np.int32(
        c_call(setup.enqueue, setup.queue, setup.kernel, setup.rank, 0, shape, group, 0, 0, 0)
    ):
        return 1
    c_call(setup.flush, setup.queue)
    return 0
