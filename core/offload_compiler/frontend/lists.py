"""Lists. One is like a tuple, until the kernel is seen to change it.

Then the translation starts again. If only its numbers are assigned, the place that makes the list
makes a private array, of the form that all its values merge to. Otherwise see `growing`.
"""

from collections.abc import Hashable, Sequence
from contextlib import nullcontext

from offload_compiler import ir
from offload_compiler.frontend import arrays, growing, loops
from offload_compiler.frontend.frame import Frame, Handler, Unreachable
from offload_compiler.frontend.list_items import List
from offload_compiler.frontend.merge import (
    arrived,
    common_form,
    is_real,
    is_same,
    lifted,
    not_none,
    widen_lists,
)
from offload_compiler.frontend.values import (
    NONE,
    AnyValue,
    Form,
    GrowingList,
    Maybe,
    MutableList,
    Refusal,
    Struct,
    boolean,
    constant_integer,
    integer,
    leaves,
    rebuild,
)
from offload_compiler.ir.types import plain


def site_of(frame: Frame, *which: object) -> Hashable:
    """`which` tells apart the lists that one expression makes."""
    return frame.place(), frame.field, *which


def make(frame: Frame, items: Sequence[AnyValue], *which: object) -> AnyValue:
    site = site_of(frame, *which)
    if (grown := growing.make(frame, items, site)) is not None:
        return grown
    if known := frame.unit.list_types.get(site, ()):
        items = [not_none(frame, item) for item in items]
    form = common_form(frame, [*known, *items]) if known and all(map(is_real, items)) else None
    if form is None or not items:
        return Struct(list, tuple(items), site)
    columns = (arrays.allocate(frame, [len(items)], leaf.type.dtype) for leaf in leaves(form.like))
    made = MutableList(form, tuple(columns), site)

    def put(_: AnyValue, index: AnyValue, number: AnyValue = items[0]) -> AnyValue:
        for column, part in zip(made.items, _parts(frame, form, number), strict=True):
            arrays.initialise(frame, column, [index], part)
        return NONE

    if all(_are_same(item, items[0]) for item in items):
        loops.fold(frame, loops.counted(integer(len(items)), lambda at: at), NONE, put)
    else:
        for index, number in enumerate(items):
            put(NONE, integer(index), number)
    return made


def _are_same(first: AnyValue, second: AnyValue) -> bool:
    return Form(first) == Form(second) and all(map(is_same, leaves(first), leaves(second)))


def _parts(frame: Frame, form: Form, number: AnyValue) -> list[ir.Value]:
    """What goes into each column."""
    pairs = zip(leaves(lifted(frame, [form.like, number])[1]), leaves(form.like), strict=True)
    return [frame.builder.cast(arrived(frame, v, to.type), plain(to.type)) for v, to in pairs]


def gathered(frame: Frame, fold: loops.Fold) -> AnyValue:
    """Of a length that is known only at run time."""
    return growing.gathered(frame, fold, site_of(frame, "gathered"))


def _access(
    frame: Frame, name: str, holder: MutableList, index: AnyValue, parts: Sequence[ir.Value] = ()
) -> list[ir.Value]:
    """Of each column. The first checks the index."""
    at, found = arrays.as_index(frame, index), list[ir.Value]()
    for n, column in enumerate(holder.items):
        with frame.unchecked() if n else nullcontext():
            found += arrays.access(frame, name, column, [at], parts[n : n + 1])
    return found


def get_item(frame: Frame, holder: MutableList | GrowingList, index: AnyValue) -> AnyValue:
    if isinstance(holder, GrowingList):
        return growing.get_item(frame, holder, index)
    loaded, like = _access(frame, "load", holder, index), holder.kind.like
    pairs = zip(loaded, leaves(like), strict=True)
    return rebuild(like, (frame.builder.cast(part, leaf.type) for part, leaf in pairs))


def as_it_is_now(frame: Frame, value: AnyValue) -> AnyValue:
    """A mutable list's items, as a list that nothing changes. Any other value as it is."""
    if isinstance(value, GrowingList):
        raise Refusal(
            "this needs a length that is known at compile time, and the list's is not",
            "loop over the list, or index it",
        )
    if not isinstance(value, MutableList):
        return value
    length = constant_integer(value.items[0].shape[0], "the length of a list")
    return Struct(list, tuple(get_item(frame, value, integer(index)) for index in range(length)))


def set_item(frame: Frame, holder: List, keys: Sequence[arrays.Key], value: AnyValue) -> None:
    if len(keys) != 1 or isinstance(index := keys[0], arrays.Slice):
        raise Refusal("a list's items are assigned one at a time in a kernel", "write a loop")
    if isinstance(holder, Struct) and holder.site is not None and not holder.items:
        frame.fail_if(boolean(True), "IndexError", "there are no items to assign")
        raise Unreachable
    number = value.items[1] if isinstance(value, Maybe) else value
    if is_real(number) and not isinstance(holder, GrowingList):
        form = holder.kind if isinstance(holder, MutableList) else None
        if form is None or common_form(frame, [form.like, number]) != form:
            widen_lists(frame, [holder], number)
        else:
            assert isinstance(holder, MutableList)
            parts = _parts(frame, form, not_none(frame, value))
            _access(frame, "store", holder, index, parts)
            return
    growing.set_item(frame, holder, index, value)


METHODS: dict[str, Handler] = {"append": growing.append, "pop": growing.pop, "clear": growing.clear}
"""The others are written with these, in the kernel language. Here `pop` takes no index."""
