"""What our sorts, heaps and hash tables ask of a list."""

from typing import TypeGuard

from offload_compiler import ir
from offload_compiler.frontend import members
from offload_compiler.frontend.builtins.registry import builtin, register
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.kinds import list_memory, lists
from offload_compiler.frontend.list_types import List
from offload_compiler.frontend.values import NONE, AnyValue, leaves


def _is_of_numbers(holder: AnyValue) -> TypeGuard[List]:
    """Then no method of an item's class can reach the list, and shorten it under our own code."""
    if not isinstance(holder, List) or (like := holder.kind.root.item) is None:
        return False
    return not any(leaf.type.is_pointer for leaf in leaves(like))


@builtin("primitive.item_at")
def _item_at(frame: Frame, holder: AnyValue, position: AnyValue, /) -> AnyValue:
    if _is_of_numbers(holder):
        return lists.get_item(frame, holder, position, is_in_range=True)
    return members.get_item(frame, holder, [position])


@builtin("primitive.put_at")
def _put_at(frame: Frame, holder: AnyValue, position: AnyValue, item: AnyValue, /) -> AnyValue:
    if _is_of_numbers(holder):
        lists.set_item(frame, holder, position, item, is_in_range=True)
    else:
        members.set_item(frame, holder, [position], item)
    return NONE


@builtin("primitive.refill")
def _refill(frame: Frame, holder: List, count: ir.Value, item: AnyValue, /) -> AnyValue:
    holder = lists.changing(frame, holder, is_resized=True)
    list_memory.refill(frame, holder, count, lists.admitted(frame, holder, item))
    return NONE


register({"primitive.shorten": lists.shorten})
