"""Built-in functions that check a call against a plan, and launch it. In the kernel language.

They read CPython's and NumPy's objects in place, through layouts that their ABIs fix. Of an Array,
an Allocation and a Timeline they read and write what `offload.runtime.submit` does. Where there is
no GIL they hold the timeline's lock, so that no thread replaces an attribute that is borrowed.
"""

from typing import Any

import numpy as np

from offload.backend.in_process import REPORT_WORDS
from offload.fastpath import layout
from offload.fastpath.layout import (
    BINDING,
    BUFFERS,
    CALL_SETUP,
    CHECK,
    COMMAND,
    FRONT_WORDS,
    GUARD,
    HISTORY,
    OPENCL_SETUP,
    PICK,
    PLAN,
    STREAM_SETUP,
    TASK,
    WORD,
    words,
)
from offload.fastpath.native_prologue import run_prologue
from offload.fastpath.native_races import is_admitted
from offload.system import CLOCK, IS_FREE_THREADED
from offload_compiler.api.bits import bitcast
from offload_compiler.api.native import at, c_call, exported, nanoseconds, stack, words_at

_BODY = object.__basicsize__
_ITEMS = tuple.__basicsize__
_BYTES = bytes.__basicsize__ - 1
_TYPE = _BODY - WORD
_REPORT = REPORT_WORDS * WORD
_SETUP, _WORK, _HEADER = (COMMAND.fields[name][1] for name in ("run", "entry", "header"))  # type: ignore[index]
_SHAPE, _GROUP = (OPENCL_SETUP.fields[name][1] for name in ("shape", "group"))  # type: ignore[index]
_EQUAL = 2
_MOST_QUEUES_NOTED = 8
_NEVER_TIMED = 10**12
_BRIEF_NANOSECONDS = 1000
_LARGEST_SCALE = 1 << 48
_DECLINED = -1
"""In place of an object, where 0 means an exception."""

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
USE = words("allocation", "is_written")
CALL = words(
    "binding",
    "plan",
    "timeline",
    "check",
    "words",
    "out",
    "scale",
    "uses",
    "use_count",
    "held",
    "held_count",
)
"""One call in progress: where the next check is read, and what has been gathered so far."""


@exported
def offload_launch(module: int, given: int, count: int, keywords: int) -> int:
    """METH_FASTCALL | METH_KEYWORDS. Takes a BINDING, and then the kernel's arguments."""
    address = stack(CALL.itemsize)
    call, binding = at(address, CALL), at(words_at(given)[0] + _ITEMS, BINDING)
    call.binding, call.plan, call.timeline = (
        words_at(given)[0],
        binding.plan + _BYTES,
        binding.timeline,
    )
    call.words, call.uses, call.held = stack(2 * BUFFERS), stack(2 * BUFFERS), stack(BUFFERS)
    call.scale, call.use_count, call.held_count = 0, 0, 0
    plan, result = at(call.plan, PLAN), _DECLINED
    is_on_host = plan.place <= layout.ON_HOST_QUEUE
    call.check = plan.checks
    call.out = call.words + (COMMAND.itemsize if is_on_host else FRONT_WORDS * WORD)
    is_alike = count - 1 == plan.positional and _are_alike(keywords, plan.keywords)
    first_word = call.out
    is_sound = is_alike and _may_begin(call, plan) and _pack_arguments(address, plan, given + WORD)
    if is_sound and is_admitted(plan, binding.grid, first_word, given, count, keywords):
        needs_lock = not is_on_host or (IS_FREE_THREADED and plan.place == layout.ON_HOST_QUEUE)
        if not needs_lock or _use_lock(call, plan, plan.acquire):
            result = (
                _on_host(address, plan, binding) if is_on_host else _on_gpu(address, plan, binding)
            )
            if needs_lock:
                _unlock(call, plan)
    for number in range(call.held_count):
        c_call("Py_DecRef", words_at(call.held)[number])
    if result != _DECLINED:
        return result
    if c_call("PyErr_Occurred"):
        return 0
    return int(c_call("PyObject_Vectorcall", binding.otherwise, given + WORD, count - 1, keywords))


def _are_alike(first: int, second: int) -> bool:
    if first == 0 or second == 0 or first == second:
        return first == second
    return bool(np.int32(c_call("PyObject_RichCompareBool", first, second, _EQUAL)) == 1)


def _new_reference(item: int) -> int:
    c_call("Py_IncRef", item)
    return int(item)


def _attribute(holder: int, name: int) -> Any:
    """Borrowed from its holder. 0 if there is none."""
    found = c_call("PyObject_GetAttr", holder, name)
    if not found:
        c_call("PyErr_Clear")
    c_call("Py_DecRef", found)
    return found


def _integer(item: int) -> int:
    return int(c_call("PyLong_AsLongLong", item))


def _vector(first: int, second: int, third: int) -> Any:
    arguments = stack(3 * WORD)
    words_at(arguments)[0], words_at(arguments)[1], words_at(arguments)[2] = first, second, third
    return arguments


def _call(function: int, first: int, second: int) -> Any:
    """`second` may be 0. The result is borrowed, and good only for comparing. 0 if it raised."""
    result = c_call(
        "PyObject_Vectorcall", function, _vector(first, second, 0), 2 if second else 1, 0
    )
    c_call("Py_DecRef", result)
    return result


def _call_method(holder: int, name: int, first: int, second: int) -> int:
    """With both arguments, or with two zeros for none."""
    arguments, count = _vector(holder, first, second), 3 if first else 1
    return int(c_call("PyObject_VectorcallMethod", name, arguments, count, 0))


def _use_lock(call: Any, plan: Any, method: int) -> bool:
    result = _call_method(_attribute(call.timeline, plan.lock), method, 0, 0)
    c_call("Py_DecRef", result)
    return result != 0


def _unlock(call: Any, plan: Any) -> None:
    """An exception may be on its way."""
    raised = stack(3 * WORD)
    c_call("PyErr_Fetch", raised, raised + WORD, raised + 2 * WORD)
    _use_lock(call, plan, plan.release)
    c_call("PyErr_Restore", words_at(raised)[0], words_at(raised)[1], words_at(raised)[2])


def _may_begin(call: Any, plan: Any) -> bool:
    for number in range(plan.guard_count):
        guard = at(plan.guards + number * GUARD.itemsize, GUARD)
        if guard.is_item:
            found = c_call("PyDict_GetItemWithError", guard.holder, guard.key) or plan.missing
        else:
            found = _attribute(guard.holder, guard.key)
        if found != guard.expected:
            return False
    return bool(
        plan.place == layout.ON_HOST or _attribute(call.timeline, plan.capture) == plan.none
    )


# Checking and packing


def _pack_arguments(address: int, plan: Any, given: int) -> bool:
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
    if item == 0 or words_at(item + _TYPE)[0] != check.type:
        return 0
    if check.kind == layout.TUPLE or check.kind == layout.DATACLASS:
        if check.kind == layout.TUPLE and words_at(item + _BODY)[0] != check.low:
            return 0
        if check.high >= 0 and _count_attributes(item, at(call.plan, PLAN)) != check.high:
            return 0
        for number in range(check.low):
            if field := at(call.check, CHECK).field:
                inner = _hold(call, c_call("PyObject_GetAttr", item, field))
            else:
                inner = words_at(item + _ITEMS)[number]
            if not offload_pack(address, inner):
                return 0
        return 1
    if check.kind == layout.ADAPTED:
        converted = _hold(call, c_call("PyObject_CallOneArg", check.low, item))
        has_passed = offload_pack(address, converted) != 0
        return int(has_passed and (check.high == 0 or _call(check.high, item, 0) != 0))
    if check.kind == layout.NDARRAY or check.kind == layout.ARRAY:
        return int(_pack_array(call, check, item))
    return int(_pack_number(call, check, item))


def _count_attributes(item: int, plan: Any) -> int:
    found = _attribute(item, plan.attributes)
    return int(c_call("PyDict_Size", found)) if found else -1


def _hold(call: Any, owned: int) -> int:
    """Takes over a reference until the call ends."""
    words_at(call.held)[call.held_count] = owned
    call.held_count += 1
    return owned


def _put(call: Any, word: Any) -> None:
    words_at(call.out)[0] = word
    call.out += WORD


def _pack_number(call: Any, check: Any, item: int) -> bool:
    if check.kind == layout.INTEGER:
        overflow = stack(WORD)
        _put(call, value := c_call("PyLong_AsLongLongAndOverflow", item, overflow))
        call.scale += min(abs(max(value, -_LARGEST_SCALE)), _LARGEST_SCALE)
        return bool(not np.int32(words_at(overflow)[0]) and check.low <= value <= check.high)
    word = words_at(item + _BODY)[0]
    if check.kind == layout.AS_FLOAT32:
        _put(call, bitcast(np.float32(bitcast(word, np.float64)), np.uint32))
    else:
        _put(call, word & check.low)
        call.scale += min(word & check.low & check.high, _LARGEST_SCALE)
    return True


def _pack_array(call: Any, check: Any, item: int) -> bool:
    rank, out = check.rank, words_at(call.out)
    is_ours = check.kind == layout.ARRAY
    if not (_read_array(call, check, item) if is_ours else _read_ndarray(call, check, item)):
        return False
    call.out += (1 + 2 * rank) * WORD
    for axis in range(rank):
        call.scale += min(out[1 + axis], _LARGEST_SCALE)
    for place in range(2 * rank):
        bounds = words_at(check.high + 2 * place * WORD)
        if not bounds[0] <= out[1 + place] <= bounds[1]:
            return False
    # The code for any stride would do, but it is slower, so a unit stride gets its own.
    is_unit = rank > 0 and (out[2 * rank] == check.low or out[rank] <= 1)
    return bool(is_unit == check.unit_stride)


def _read_ndarray(call: Any, check: Any, item: int) -> bool:
    array, rank, out = at(item + _BODY, NDARRAY), check.rank, words_at(call.out)
    if not _are_alike(array.dtype, check.dtype) or array.rank != rank:
        return False
    out[0] = array.data
    for axis in range(rank):
        out[1 + axis] = words_at(array.shape)[axis]
        out[1 + rank + axis] = words_at(array.strides)[axis]
    _hold(call, _new_reference(item))
    return bool(array.flags & check.flags == check.flags)


def _read_array(call: Any, check: Any, item: int) -> bool:
    plan, rank, out = at(call.plan, PLAN), check.rank, words_at(call.out)
    if not (found := _attribute(item, plan.region)):
        return False
    region = at(found + _ITEMS, REGION)
    allocation, view = region.allocation, at(region.layout + _ITEMS, LAYOUT)
    if region.device != check.device or words_at(allocation + _TYPE)[0] != plan.allocation_type:
        return False
    if not _are_alike(view.dtype, check.dtype) or words_at(view.shape + _BODY)[0] != rank:
        return False
    is_inherited = _attribute(allocation, plan.earlier) != plan.none
    if is_inherited and _call(plan.claim, allocation, call.timeline) != plan.true:
        return False
    if not _note_or_await(call, plan, allocation, check.flags != 0):
        return False
    # Another thread's first use of a reused block may replace its memory.
    block = (
        _hold(call, c_call("PyObject_GetAttr", allocation, plan.memory))
        if IS_FREE_THREADED
        else _attribute(allocation, plan.memory)
    )
    memory, out[0] = at(block + _ITEMS, MEMORY), _integer(view.offset)
    if plan.place == layout.ON_OPENCL_QUEUE:
        if not (buffer := _hold(call, c_call("PyObject_GetAttr", memory.handle, plan.int_ptr))):
            c_call("PyErr_Clear")  # it is shared virtual memory
            return False
        words_at(call.out + BUFFERS)[0] = _integer(buffer)
    else:
        out[0] += _integer(memory.handle if plan.place >= layout.ON_STREAM else memory.host_address)
        words_at(call.out + BUFFERS)[0] = memory.host_address == plan.none  # for the prologue
    for axis in range(rank):
        out[1 + axis] = _integer(words_at(view.shape + _ITEMS)[axis])
        out[1 + rank + axis] = _integer(words_at(view.strides + _ITEMS)[axis])
    return True


def _note_or_await(call: Any, plan: Any, allocation: int, is_written: bool) -> bool:
    if plan.place != layout.ON_HOST:
        use = at(call.uses + call.use_count * USE.itemsize, USE)
        use.allocation, use.is_written = allocation, is_written
        call.use_count += 1
        return True
    is_used = c_call("PyDict_Size", _attribute(allocation, plan.writes)) != 0
    if is_used or (is_written and c_call("PyDict_Size", _attribute(allocation, plan.reads))):
        return bool(_call(plan.await_access, allocation, plan.true if is_written else plan.false))
    return True


@exported
def offload_note_uses(address: int, ticket: int) -> int:
    """Takes over the ticket, which is 0 after an exception. Returns None, or 0."""
    call = at(address, CALL)
    plan, is_sound = at(call.plan, PLAN), ticket != 0
    for number in range(call.use_count if is_sound else 0):
        use = at(call.uses + number * USE.itemsize, USE)
        notes = _attribute(use.allocation, plan.writes if use.is_written else plan.reads)
        noted = c_call("PyDict_GetItemWithError", notes, call.timeline)
        # Unless the lock is held, another thread may have come since.
        if IS_FREE_THREADED or noted == 0 or _integer(noted) < _integer(ticket):
            is_sound &= np.int32(c_call("PyDict_SetItem", notes, call.timeline, ticket)) == 0
        if is_sound and noted == 0 and c_call("PyDict_Size", notes) > _MOST_QUEUES_NOTED:
            is_sound = _call(plan.prune, notes, call.timeline) != 0
    c_call("Py_DecRef", ticket)
    return _new_reference(plan.none) if is_sound else 0


# The host


def _on_host(address: int, plan: Any, binding: Any) -> int:
    call, report = at(address, CALL), stack(_REPORT)
    command = at(call.words, COMMAND)
    c_call("memcpy", call.words + _SETUP, binding.setup + _BYTES, COMMAND.itemsize - _SETUP)
    if plan.place == layout.ON_HOST_QUEUE and not (command.is_brief and _is_spent(call, plan)):
        return _submit(address, plan, _as_task(call, plan), _predict(call, plan))
    # Brief work ends sooner than a thread that has lost the GIL is woken.
    thread = 0 if command.is_brief else c_call("PyEval_SaveThread")
    status = _run(call.words, report)
    if thread:
        c_call("PyEval_RestoreThread", thread)
    if status == 0:
        return _new_reference(plan.none)
    if not (error := _explain(plan, status, report)):
        return 0
    if plan.place == layout.ON_HOST_QUEUE:
        return _submit(
            address, plan, c_call("PyObject_CallOneArg", plan.fail_later, _hold(call, error)), 0
        )
    c_call("PyErr_SetObject", words_at(error + _TYPE)[0], _hold(call, error))
    return 0


def _run(address: int, report: int) -> int:
    command = at(address, COMMAND)
    if command.is_brief:
        return int(c_call(command.entry, address + _HEADER, 0, command.units, report, 0))
    return int(c_call(command.run, command.pool, address + _WORK, address + _HEADER, report))


def _explain(plan: Any, status: int, report: int) -> int:
    number = c_call("PyLong_FromLongLong", status)
    text = c_call("PyBytes_FromStringAndSize", report, _REPORT)
    error = text and c_call("PyObject_Vectorcall", plan.failure, _vector(number, text, 0), 2, 0)
    c_call("Py_DecRef", number)
    c_call("Py_DecRef", text)
    return int(error)


def _is_spent(call: Any, plan: Any) -> bool:
    """Then a launch at once, under the GIL or the lock, is in order and needs no ticket."""
    timeline = call.timeline
    return (
        _integer(_attribute(timeline, plan.submitted))
        == _integer(_attribute(timeline, plan.completed))
        and c_call("PyList_Size", _attribute(timeline, plan.failures)) == 0
        and c_call("PyDict_Size", _attribute(timeline, plan.inherited)) == 0
    )


def _as_task(call: Any, plan: Any) -> int:
    command = at(call.words, COMMAND)
    command.history, command.scale = plan.history, call.scale + min(command.units, _LARGEST_SCALE)
    if not (held := _hold(call, c_call("PyTuple_New", call.held_count))):
        return 0
    for number in range(call.held_count - 1):
        words_at(held + _ITEMS)[number] = _new_reference(words_at(call.held)[number])
    packed = _hold(call, c_call("PyBytes_FromStringAndSize", call.words, call.out - call.words))
    if task := packed and c_call("PyTuple_New", 3):
        items = at(task + _ITEMS, TASK)
        items.command, items.held = _new_reference(packed), _new_reference(held)
        items.binding = _new_reference(call.binding)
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
    number = _hold(call, task) and _hold(call, c_call("PyLong_FromLongLong", nanoseconds))
    seconds = number and _hold(call, c_call("PyNumber_TrueDivide", number, plan.billion))
    ticket = seconds and _call_method(call.timeline, plan.submit, task, seconds)
    return offload_note_uses(address, ticket)


@exported
def offload_run_packed(none: int, tasks: int) -> int:
    """METH_O. Runs and removes the TASKs that lead a list. Stops at an error, and returns it."""
    report, count, status = stack(_REPORT), 0, 0
    first = c_call("PyList_GetItem", tasks, 0)
    thread, start, task = c_call("PyEval_SaveThread"), nanoseconds(CLOCK), first
    while status == 0 and count < c_call("PyList_Size", tasks):
        if (
            words_at(c_call("PyList_GetItem", tasks, count) + _TYPE)[0]
            != words_at(first + _TYPE)[0]
        ):
            break
        task = c_call("PyList_GetItem", tasks, count)
        address = at(task + _ITEMS, TASK).command + _BYTES
        command, status, end = at(address, COMMAND), _run(address, report), nanoseconds(CLOCK)
        history = at(command.history, HISTORY)
        history.nanoseconds, history.scale = end - start, command.scale
        start, count = end, count + 1
    c_call("PyEval_RestoreThread", thread)
    plan = at(at(at(task + _ITEMS, TASK).binding + _ITEMS, BINDING).plan + _BYTES, PLAN)
    result = _explain(plan, status, report) if status else _new_reference(none)
    c_call("PyList_SetSlice", tasks, 0, count, 0)
    return result


# GPUs


def _on_gpu(address: int, plan: Any, binding: Any) -> int:
    """`Timeline.submit`, where nothing is ahead of the launch."""
    call = at(address, CALL)
    timeline, status = call.timeline, 1
    stop = plan.start_timing and c_call("PyObject_CallOneArg", plan.start_timing, timeline)
    if plan.start_timing and not _hold(call, stop):
        return 0
    number = _integer(_attribute(timeline, plan.submitted)) + 1
    ticket = c_call("PyLong_FromLongLong", number)
    is_next = _integer(_attribute(timeline, plan.issued)) + 1 == number
    may_go = ticket != 0 and is_next and _attribute(timeline, plan.is_stopping) == plan.false
    if may_go and plan.place == layout.BY_CALL:
        status = _launch_by_call(call, plan, at(binding.setup + _BYTES, CALL_SETUP), number)
    elif may_go:
        thread, setup = c_call("PyEval_SaveThread"), binding.setup + _BYTES
        if plan.place == layout.ON_STREAM:
            status = _launch_on_stream(call, plan, at(setup, STREAM_SETUP), number)
        else:
            status = _enqueue(call, plan, setup, number)
        c_call("PyEval_RestoreThread", thread)
    if status == 0:
        c_call("PyObject_SetAttr", timeline, plan.submitted, ticket)
        c_call("PyObject_SetAttr", timeline, plan.issued, ticket)
        c_call("PyList_Append", _attribute(timeline, plan.kept), call.binding)
        if binding.watcher != plan.none:
            c_call("PyObject_SetAttr", binding.watcher, plan.latest, ticket)
    if status != 0:  # the general path will say why the driver refuses
        c_call("Py_DecRef", ticket)
        return _DECLINED
    result = offload_note_uses(address, ticket)
    if result and stop and not _stop_timing(call, stop, binding.grid):
        c_call("Py_DecRef", result)
        return 0
    if result == 0 or number % plan.tasks_per_marker:
        return result
    c_call("Py_DecRef", result)
    return _call_method(timeline, plan.retire_finished, 0, 0)


def _stop_timing(call: Any, stop: int, grid: int) -> bool:
    first = call.words + FRONT_WORDS * WORD
    given = _hold(call, c_call("PyBytes_FromStringAndSize", first, call.out - first))
    return bool(given and _call(stop, given, grid))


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
    packed = _hold(call, c_call("PyBytes_FromStringAndSize", gathered, plan.pick_count * WORD))
    return int(packed == 0 or _call(setup.function, packed, 0) == 0)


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
