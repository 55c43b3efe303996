"""One call in progress: the references that it holds, and the memory that it uses."""

from typing import Any

import numpy as np

from offload.fastpath import layout
from offload.fastpath.layout import PLAN, words
from offload.fastpath.native.objects import attribute, call_function, integer, new_reference
from offload.system import IS_FREE_THREADED
from offload_compiler.api.native import at, c_call, exported, words_at

_MOST_QUEUES_NOTED = 8
DECLINED = -1
"""In place of an object, where 0 means an exception."""

USE = words("allocation", "is_written")
CALL = words(
    *("binding", "plan", "timeline", "check", "words", "out", "scale"),
    *("uses", "use_count", "held", "held_count"),
)
"""Where the next check is read, and what has been gathered so far."""


def hold(call: Any, owned: int) -> int:
    """Takes over a reference until the call ends."""
    words_at(call.held)[call.held_count] = owned
    call.held_count += 1
    return owned


def note_or_await(call: Any, plan: Any, allocation: int, is_written: bool) -> bool:
    if plan.place != layout.ON_HOST:
        use = at(call.uses + call.use_count * USE.itemsize, USE)
        use.allocation, use.is_written = allocation, is_written
        call.use_count += 1
        return True
    is_used = c_call("PyDict_Size", attribute(allocation, plan.writes)) != 0
    if is_used or (is_written and c_call("PyDict_Size", attribute(allocation, plan.reads))):
        return bool(
            call_function(plan.await_access, allocation, plan.true if is_written else plan.false)
        )
    return True


@exported
def offload_note_uses(address: int, ticket: int) -> int:
    """Takes over the ticket, which is 0 after an exception. Returns None, or 0."""
    call = at(address, CALL)
    plan, is_sound = at(call.plan, PLAN), ticket != 0
    for number in range(call.use_count if is_sound else 0):
        use = at(call.uses + number * USE.itemsize, USE)
        notes = attribute(use.allocation, plan.writes if use.is_written else plan.reads)
        noted = c_call("PyDict_GetItemWithError", notes, call.timeline)
        # Unless the lock is held, another thread may have come since.
        if IS_FREE_THREADED or noted == 0 or integer(noted) < integer(ticket):
            is_sound &= np.int32(c_call("PyDict_SetItem", notes, call.timeline, ticket)) == 0
        if is_sound and noted == 0 and c_call("PyDict_Size", notes) > _MOST_QUEUES_NOTED:
            is_sound = call_function(plan.prune, notes, call.timeline) != 0
    c_call("Py_DecRef", ticket)
    return new_reference(plan.none) if is_sound else 0
