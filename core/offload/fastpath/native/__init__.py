"""Built-in functions that check a call against a plan, and launch it. In the kernel language.

They read CPython's and NumPy's objects in place, through layouts that their ABIs fix. Of an Array,
an Allocation and a Timeline they read and write what `offload.runtime.submit` does. Where there is
no GIL they hold the timeline's lock, so that no thread replaces an attribute that is borrowed.
"""

from typing import Any

from offload.fastpath import layout
from offload.fastpath.layout import BINDING, BUFFERS, COMMAND, FRONT_WORDS, GUARD, PLAN, WORD
from offload.fastpath.native.arguments import pack_arguments
from offload.fastpath.native.calls import CALL, DECLINED
from offload.fastpath.native.gpu import launch_on_gpu
from offload.fastpath.native.host import launch_on_host
from offload.fastpath.native.objects import BYTES, ITEMS, are_equal, attribute, call_method
from offload.fastpath.native.races import is_admitted
from offload.system import IS_FREE_THREADED
from offload_compiler.api.native import at, c_call, exported, stack, words_at


@exported
def offload_launch(module: int, given: int, count: int, keywords: int) -> int:
    """METH_FASTCALL | METH_KEYWORDS. Takes a BINDING, and then the kernel's arguments."""
    address = stack(CALL.itemsize)
    call, binding = at(address, CALL), at(words_at(given)[0] + ITEMS, BINDING)
    call.binding, call.plan, call.timeline = (
        words_at(given)[0],
        binding.plan + BYTES,
        binding.timeline,
    )
    call.words, call.uses, call.held = stack(2 * BUFFERS), stack(2 * BUFFERS), stack(BUFFERS)
    call.scale, call.use_count, call.held_count = 0, 0, 0
    plan, result = at(call.plan, PLAN), DECLINED
    is_on_host = plan.place <= layout.ON_HOST_QUEUE
    call.check = plan.checks
    call.out = call.words + (COMMAND.itemsize if is_on_host else FRONT_WORDS * WORD)
    is_alike = count - 1 == plan.positional and are_equal(keywords, plan.keywords)
    first_word = call.out
    is_sound = is_alike and _may_begin(call, plan) and pack_arguments(address, plan, given + WORD)
    if is_sound and is_admitted(plan, binding.grid, first_word, given, count, keywords):
        needs_lock = not is_on_host or (IS_FREE_THREADED and plan.place == layout.ON_HOST_QUEUE)
        if not needs_lock or _use_lock(call, plan, plan.acquire):
            if is_on_host:
                result = launch_on_host(address, plan, binding)
            else:
                result = launch_on_gpu(address, plan, binding)
            if needs_lock:
                _unlock(call, plan)
    for number in range(call.held_count):
        c_call("Py_DecRef", words_at(call.held)[number])
    if result != DECLINED:
        return result
    if c_call("PyErr_Occurred"):
        return 0
    return int(c_call("PyObject_Vectorcall", binding.otherwise, given + WORD, count - 1, keywords))


def _use_lock(call: Any, plan: Any, method: int) -> bool:
    result = call_method(attribute(call.timeline, plan.lock), method, 0, 0)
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
            found = attribute(guard.holder, guard.key)
        if found != guard.expected:
            return False
    return bool(plan.place == layout.ON_HOST or attribute(call.timeline, plan.capture) == plan.none)
