"""Calls of built-ins, methods and constructors. Helpers go to `functions`."""

from collections.abc import Sequence
from typing import NoReturn

from offload_compiler.frontend import members, signatures
from offload_compiler.frontend.blame import Misuse, spelling
from offload_compiler.frontend.builtins import aggregates, numpy_calls
from offload_compiler.frontend.builtins.registry import BUILTINS, Builtin, Takes, register_sources
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.kinds.protocol import Keywords, kind_of
from offload_compiler.frontend.list_types import snapshots
from offload_compiler.frontend.loops import Generator
from offload_compiler.frontend.merge import not_none
from offload_compiler.frontend.refusals import RANDOM_CURE, Refusal
from offload_compiler.frontend.values import NONE, AnyValue, Static, as_tuple, is_none
from offload_compiler.stdlib import heaps, sequences

register_sources("builtins", sequences)
register_sources("heapq", heaps)
TAKE_NONE = (
    "primitive.hash_of",
    "primitive.is_same_key",
    "primitive.put_at",
    "results.identified",
    "builtins.bool",
    "builtins.isinstance",
    "builtins.print",
    "builtins.type",
)
FOR_LOOPS = (
    *(f"builtins.{name}" for name in ("enumerate", "zip", "reversed")),
    *("itertools.product", "itertools.combinations", "numpy.ndindex", "numpy.ndenumerate"),
)
_CURES = {
    **dict.fromkeys(FOR_LOOPS, "use it directly after `for ... in`, or pass it to list()"),
    "builtins.str": "text can only be printed",
}


def call_builtin(frame: Frame, name: str, args: Sequence[AnyValue], kwargs: Keywords) -> AnyValue:
    if (
        name.startswith(("numpy.", "offload.")) and "matched_" not in name
    ):  # which keep no list, and change none
        args, kwargs = [*map(snapshots, args)], {key: snapshots(v) for key, v in kwargs.items()}
    with frame.speaking_of(name, args, kwargs):
        if name == "primitive.refuse":
            _refuse(frame, *args)
        if name in BUILTINS and not BUILTINS[name].takes(Takes.ANYTHING):
            return numpy_calls.call(frame, name, args, kwargs)
        return _call_builtin(frame, name, args, kwargs)


def _refuse(frame: Frame, *texts: AnyValue) -> NoReturn:
    what, *cure = (text.item for text in texts if isinstance(text, Static))
    name = spelling(frame.unit.written.name) if frame.unit.written else "this"
    raise Misuse(f"{name} does not take {what} in a kernel", *cure)


def _call_builtin(frame: Frame, name: str, args: Sequence[AnyValue], kwargs: Keywords) -> AnyValue:
    if name not in TAKE_NONE:
        args = [not_none(frame, arg) for arg in args]
    if name in sequences.WITH_A_KEY and not is_none(kwargs.get("key", NONE)):
        return aggregates.with_a_key(frame, name, *args, **kwargs)
    if name == "builtins.sorted":
        args = [aggregates.kept(frame, members.in_any_order(frame, arg)) for arg in args]
    found = BUILTINS.get(name, Builtin())
    if found.sources:
        return frame.natively(lambda: _call_composed(frame, name, args, kwargs))
    if (
        handler := found.handlers.get(Takes.ANYTHING) or frame.unit.extra_handlers.get(name)
    ) is None:
        cure = _CURES.get(name, "write it as a plain Python helper, or compute it outside")
        if "random" in name.lower():
            cure = RANDOM_CURE
        raise Refusal(f"{spelling(name)} cannot be called in a kernel", cure)
    return signatures.apply(frame, handler, name, args, kwargs)


def _call_composed(frame: Frame, name: str, args: Sequence[AnyValue], kwargs: Keywords) -> AnyValue:
    return frame.call_for_the_user(BUILTINS[name].sources[Takes.ANYTHING], *args, **kwargs)


def call_value(
    frame: Frame, callee: AnyValue, args: Sequence[AnyValue], kwargs: Keywords
) -> AnyValue:
    return kind_of(callee).call(frame, callee, args, kwargs)


def call_method(
    frame: Frame, receiver: AnyValue, name: str, args: Sequence[AnyValue], kwargs: Keywords
) -> AnyValue:
    kind = kind_of(receiver)
    match args:
        case [Static(item=Generator() as items)] if not kwargs:
            # For `extend` and `update`. The generator may read what they have added so far.
            def add(state: AnyValue, item: AnyValue) -> AnyValue:
                kind.call_method(frame, receiver, name, [as_tuple(item)], {})
                return state

            return items.fold(NONE, add)
    args = [aggregates.kept(frame, arg) for arg in args]
    return kind.call_method(frame, receiver, name, args, kwargs)
