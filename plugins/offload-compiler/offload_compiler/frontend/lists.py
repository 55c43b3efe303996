"""Lists of fixed length. One is like a tuple, until the kernel is seen to assign to its items.

Then the translation starts again, and the place that makes the list makes a private array, of the
type that all its values merge to.
"""

from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.frontend import arrays, loops
from offload_compiler.frontend.convert import adopt
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.merge import common_type, is_same, present, widen_lists
from offload_compiler.frontend.values import (
    NONE,
    AnyValue,
    MutableList,
    Refusal,
    Struct,
    constant_integer,
    describe,
    integer,
)


def is_list(value: AnyValue) -> bool:
    return isinstance(value, MutableList) or (isinstance(value, Struct) and value.kind is list)


def make(frame: Frame, items: Sequence[AnyValue], *which: object) -> AnyValue:
    """`which` tells apart the lists that one expression makes."""
    node = frame.node  # by position, since a comprehension's nodes may be copies
    place = (node.lineno, node.col_offset, node.end_col_offset, *which)
    site = (frame.function, place, frame.argument_types)
    if known := frame.unit.list_types.get(site):
        items = [present(frame, item) for item in items]
    numbers = [item for item in items if isinstance(item, ir.Value)]
    type = known and common_type(known, *(number.type for number in numbers))
    if type is None or not items or len(numbers) < len(items):
        return Struct(list, tuple(items), site)
    made = MutableList(type, (arrays.allocate(frame, [len(items)], type.dtype),), site)

    def put(_: AnyValue, index: AnyValue, value: ir.Value = numbers[0]) -> AnyValue:
        arrays.initialise(frame, made.items[0], [index], adopt(frame, value, type))
        return NONE

    if all(is_same(number, numbers[0]) for number in numbers):
        loops.fold(frame, loops.counted(integer(len(items)), lambda at: at), NONE, put)
    else:
        for index, number in enumerate(numbers):
            put(NONE, integer(index), number)
    return made


def get_item(frame: Frame, holder: MutableList, index: AnyValue) -> ir.Value:
    (item,) = arrays.access(frame, "load", holder.items[0], [arrays.as_index(frame, index)])
    return frame.builder.cast(item, holder.kind)


def as_it_is_now(frame: Frame, value: AnyValue) -> AnyValue:
    """A mutable list's items, as a list that nothing changes. Any other value as it is."""
    if not isinstance(value, MutableList):
        return value
    length = constant_integer(value.items[0].shape[0], "the length of a list")
    return Struct(list, tuple(get_item(frame, value, integer(index)) for index in range(length)))


def set_item(
    frame: Frame, holder: Struct | MutableList, keys: Sequence[arrays.Key], value: AnyValue
) -> None:
    if holder.site is None:
        raise Refusal("a kernel cannot change a captured list", "copy it with list() first")
    if len(keys) != 1 or isinstance(index := keys[0], arrays.Slice):
        raise Refusal("a list's items are assigned one at a time in a kernel", "write a loop")
    if isinstance(value := present(frame, value), ir.Value):
        widen_lists(frame, [holder], value.type)
        if isinstance(holder, MutableList) and common_type(holder.kind, value.type) is holder.kind:
            stored = frame.builder.cast(
                adopt(frame, value, holder.kind), ir.types.plain(holder.kind)
            )
            arrays.access(
                frame, "store", holder.items[0], [arrays.as_index(frame, index)], [stored]
            )
            return
    raise Refusal(
        f"cannot put {describe(value)} in {describe(holder)}",
        "a list whose items are assigned holds numbers whose types merge; or use np.zeros()",
    )
