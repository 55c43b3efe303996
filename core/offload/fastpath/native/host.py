"""Runs a packed launch on the host: at once, or as a task of a queue."""

from typing import Any

from offload.backend.in_process import REPORT_WORDS
from offload.fastpath import layout
from offload.fastpath.layout import BINDING, COMMAND, HISTORY, LARGEST_SCALE, PLAN, TASK, WORD
from offload.fastpath.native.calls import CALL, hold, offload_note_uses
from offload.fastpath.native.objects import (
    BYTES,
    ITEMS,
    TYPE,
    attribute,
    call_method,
    integer,
    new_reference,
    vector,
)
from offload.system import CLOCK
from offload_compiler.api.native import at, c_call, exported, nanoseconds, stack, words_at

_REPORT = REPORT_WORDS * WORD
_SETUP, _WORK, _HEADER = (COMMAND.fields[name][1] for name in ("run", "entry", "header"))  # type: ignore[index]
_NEVER_TIMED = 10**12
_BRIEF_NANOSECONDS = 1000


def launch_on_host(address: int, plan: Any, binding: Any) -> int:
    call, report = at(address, CALL), stack(_REPORT)
    command = at(call.words, COMMAND)
    c_call("memcpy", call.words + _SETUP, binding.setup + BYTES, COMMAND.itemsize - _SETUP)
    if plan.place == layout.ON_HOST_QUEUE and not (command.is_brief and _is_spent(call, plan)):
        return _submit(address, plan, _as_task(call, plan), _predict(call, plan))
    # Brief work ends sooner than a thread that has lost the GIL is woken.
    thread = 0 if command.is_brief else c_call("PyEval_SaveThread")
    status = _run(call.words, report)
    if thread:
        c_call("PyEval_RestoreThread", thread)
    if status == 0:
        return new_reference(plan.none)
    if not (error := _explain(plan, status, report)):
        return 0
    if plan.place == layout.ON_HOST_QUEUE:
        return _submit(
            address, plan, c_call("PyObject_CallOneArg", plan.fail_later, hold(call, error)), 0
        )
    c_call("PyErr_SetObject", words_at(error + TYPE)[0], hold(call, error))
    return 0


def _run(address: int, report: int) -> int:
    command = at(address, COMMAND)
    if command.is_brief:
        return int(c_call(command.entry, address + _HEADER, 0, command.units, report, 0))
    return int(c_call(command.run, command.pool, address + _WORK, address + _HEADER, report))


def _explain(plan: Any, status: int, report: int) -> int:
    number = c_call("PyLong_FromLongLong", status)
    text = c_call("PyBytes_FromStringAndSize", report, _REPORT)
    error = text and c_call("PyObject_Vectorcall", plan.failure, vector(number, text, 0), 2, 0)
    c_call("Py_DecRef", number)
    c_call("Py_DecRef", text)
    return int(error)


def _is_spent(call: Any, plan: Any) -> bool:
    """Then a launch at once, under the GIL or the lock, is in order and needs no ticket."""
    timeline = call.timeline
    return (
        integer(attribute(timeline, plan.submitted)) == integer(attribute(timeline, plan.completed))
        and c_call("PyList_Size", attribute(timeline, plan.failures)) == 0
        and c_call("PyDict_Size", attribute(timeline, plan.inherited)) == 0
    )


def _as_task(call: Any, plan: Any) -> int:
    command = at(call.words, COMMAND)
    command.history, command.scale = plan.history, call.scale + min(command.units, LARGEST_SCALE)
    if not (held := hold(call, c_call("PyTuple_New", call.held_count))):
        return 0
    for number in range(call.held_count - 1):
        words_at(held + ITEMS)[number] = new_reference(words_at(call.held)[number])
    packed = hold(call, c_call("PyBytes_FromStringAndSize", call.words, call.out - call.words))
    if task := packed and c_call("PyTuple_New", 3):
        items = at(task + ITEMS, TASK)
        items.command, items.held = new_reference(packed), new_reference(held)
        items.binding = new_reference(call.binding)
    return int(task)


def _predict(call: Any, plan: Any) -> int:
    """Nanoseconds, as if the time grew with the square of the scale."""
    command, history = at(call.words, COMMAND), at(plan.history, HISTORY)
    if command.is_brief or history.scale == 0:
        return _BRIEF_NANOSECONDS if command.is_brief else _NEVER_TIMED
    growth = max(command.scale / history.scale, 1.0)
    return int(min(history.nanoseconds * growth * growth, float(_NEVER_TIMED)))


def _submit(address: int, plan: Any, task: int, nanoseconds: int) -> int:
    """Takes over the task, which is 0 after an exception."""
    call = at(address, CALL)
    number = hold(call, task) and hold(call, c_call("PyLong_FromLongLong", nanoseconds))
    seconds = number and hold(call, c_call("PyNumber_TrueDivide", number, plan.billion))
    ticket = seconds and call_method(call.timeline, plan.submit, task, seconds)
    return offload_note_uses(address, ticket)


@exported
def offload_run_packed(none: int, tasks: int) -> int:
    """METH_O. Runs and removes the TASKs that lead a list. Stops at an error, and returns it."""
    report, count, status = stack(_REPORT), 0, 0
    first = c_call("PyList_GetItem", tasks, 0)
    thread, start, task = c_call("PyEval_SaveThread"), nanoseconds(CLOCK), first
    while status == 0 and count < c_call("PyList_Size", tasks):
        if words_at(c_call("PyList_GetItem", tasks, count) + TYPE)[0] != words_at(first + TYPE)[0]:
            break
        task = c_call("PyList_GetItem", tasks, count)
        address = at(task + ITEMS, TASK).command + BYTES
        command, status, end = at(address, COMMAND), _run(address, report), nanoseconds(CLOCK)
        history = at(command.history, HISTORY)
        history.nanoseconds, history.scale = end - start, command.scale
        start, count = end, count + 1
    c_call("PyEval_RestoreThread", thread)
    plan = at(at(at(task + ITEMS, TASK).binding + ITEMS, BINDING).plan + BYTES, PLAN)
    result = _explain(plan, status, report) if status else new_reference(none)
    c_call("PyList_SetSlice", tasks, 0, count, 0)
    return result
