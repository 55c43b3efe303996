"""Sets of integers that are made whole, and only asked what they hold."""

from collections.abc import Callable

from offload_compiler.frontend.frame import Frame, Handler
from offload_compiler.frontend.ndarrays import expressions as nd
from offload_compiler.frontend.values import AnyValue, Refusal, Selection, Set, shape_of
from offload_compiler.library import selections


def _line(frame: Frame, values: AnyValue) -> AnyValue:
    if isinstance(values, Set):
        return values.items[0]
    if isinstance(values, Selection):
        frame.give_memory(values)
    array = nd.as_array(frame, values)
    if len(shape_of(array)) != 1 or nd.dtype(array).kind not in "iu":
        raise Refusal("a set takes one axis of integers in a kernel", "use np.unique()")
    return array


def _made_by(frame: Frame, function: Callable[..., object], *operands: AnyValue) -> Set:
    writes = frame.unit.writes.copy()
    with frame.unnoted():
        made = frame.call_for_the_user(function, *(_line(frame, each) for each in operands))
    frame.unit.writes = writes  # it wrote only arrays that nothing else has seen
    frame.note(is_native=True)
    return Set(items=(made,))


def _make(frame: Frame, *values: AnyValue) -> Set:
    if len(values) != 1:
        raise Refusal("a set cannot grow in a kernel", "make it from an array, or keep a mask")
    return _made_by(frame, selections.unique, *values)


def call_method(frame: Frame, receiver: Set, name: str, *others: AnyValue) -> Set:
    if name not in ("intersection", "difference") or len(others) != 1:
        raise Refusal(
            "a set has only `in`, len(), intersection() and difference() in a kernel",
            "use np.unique(), or keep a mask",
        )
    return _made_by(frame, vars(selections)[name], receiver, *others)


HANDLERS: dict[str, Handler] = {"builtins.set": _make}
