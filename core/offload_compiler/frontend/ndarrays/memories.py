"""Arrays that lie in one memory on one path, and in another on the next."""

from collections.abc import Callable, Sequence

from offload_compiler import ir
from offload_compiler.frontend import arrays
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.merge import choose
from offload_compiler.frontend.values import (
    NONE,
    AnyValue,
    Either,
    Formula,
    View,
    as_tuple,
    blank,
    integer,
    scalar,
    shape_of,
    skeleton,
)


def in_any_memory(values: Sequence[AnyValue]) -> list[AnyValue]:
    """An Either that gains a memory keeps its positions, since the new views come last."""
    widest = max((views_in_either(value) for value in values), key=len)
    memories = {skeleton(v): v for v in (*widest, *(v for x in values for v in views_in_either(x)))}
    is_alike = len({(view.dtype, len(view.shape)) for view in memories.values()}) == 1
    orders = [[skeleton(v) for v in views_in_either(x)] for x in values if isinstance(x, Either)]
    if len(memories) == 1 or not is_alike or widest[0].dtype.names or not widest[0].shape:
        return list(values)
    if any(order != list(memories)[: len(order)] for order in orders):
        return list(values)

    def widened(value: AnyValue) -> Either:
        own = {skeleton(view): view for view in views_in_either(value)}
        which = integer(list(memories).index(next(iter(own))))
        return Either(
            Formula(_element_of_either, widest[0].dtype, (), True),
            (
                as_tuple(*shape_of(value)),
                value.items[1] if isinstance(value, Either) else which,
                *(own.get(memory) or blank(view) for memory, view in memories.items()),
            ),
        )

    return list(map(widened, values))


def views_in_either(value: AnyValue) -> list[View]:
    items = value.items[2:] if isinstance(value, Either) else [value]
    return [item for item in items if isinstance(item, View)]


def _element_of_either(
    frame: Frame, at: Sequence[ir.Value], which: ir.Value, *views: View
) -> AnyValue:
    with frame.unchecked():
        return _of_the_chosen(frame, which, views, lambda view: arrays.load(frame, view, at))


def in_its_memory(frame: Frame, array: Either, act: Callable[[View], AnyValue | None]) -> AnyValue:
    """Does something with the view that it is."""
    which = scalar(array.items[1], "")
    return _of_the_chosen(frame, which, views_in_either(array), lambda view: act(view) or NONE)


def _of_the_chosen(
    frame: Frame, which: ir.Value, views: Sequence[View], act: Callable[[View], AnyValue]
) -> AnyValue:
    *others, last = views
    if not others:
        return act(last)
    is_last = frame.builder.op("eq", which, integer(len(others)))
    return choose(
        frame, is_last, lambda: act(last), lambda: _of_the_chosen(frame, which, others, act)
    )
