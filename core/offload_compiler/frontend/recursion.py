"""A function that is called while it is being translated becomes a procedure.

Its arguments and its result then settle as a loop's variables do: whenever a call or a `return`
brings something wider, the function is translated again. At first a call is taken never to return,
so that the base cases give the result its form.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from offload_compiler import ir
from offload_compiler.frontend.allocation import memory_site
from offload_compiler.frontend.frame import Binding, Frame, Translation, Unreachable
from offload_compiler.frontend.list_types import is_outdated, now
from offload_compiler.frontend.merge import (
    RESULT,
    arrived,
    common_types,
    conflict,
    is_same,
    lifted,
    merging,
)
from offload_compiler.frontend.values import (
    AnyValue,
    Parameter,
    boolean,
    generalised,
    is_fixed,
    leaves,
    rebuild,
    rough_outline,
)

Arguments = Mapping[str, AnyValue]


class Unsettled(Exception):
    """The function must be translated again."""

    def __init__(self, activation: "Activation") -> None:
        self.activation = activation


class Activation:
    """A function that is being translated. A fixed leaf of a sample is the same in all calls."""

    def __init__(
        self, callee: Any, arguments: Arguments, watched: frozenset[type], order: int
    ) -> None:
        self.callee = callee
        self.order = order
        """How many derivatives are being taken of it."""
        self.samples = dict(arguments)
        self.watched = watched
        self.calls = 0
        """How many calls of it have been translated."""
        self.translation: Translation | None = None
        """As much of it as the interpreter needs."""
        self._arguments = arguments
        self._result: Binding | None = None
        self._procedure: ir.Procedure | None = None

    def translate(
        self, frame: Frame, body: Callable[[Arguments], Binding | None]
    ) -> Binding | None:
        """`body` translates the function's statements, and gives its result if it ever returns."""
        if self._procedure is None:
            return body(self._arguments)
        start = now()
        with merging(frame) as whole:
            with frame.at(frame.source.definition):
                inits = self._passed(frame, self._arguments)
            types = [init.type for init in inits]
            params = iter(frame.builder.emit("procedure", inits, types, self._procedure))
            result = body({name: _filled(each, params) for name, each in self.samples.items()})
            if result is not None:
                with frame.at(result.origin):
                    whole.leave(result=self._returned(frame, result))
        if is_outdated(frame.unit.list_changes, start):
            raise Unsettled(self)
        return whole.bindings.get(RESULT)

    def conflict_with(self, frame: Frame, arguments: Arguments) -> Exception | None:
        """What keeps these from being the arguments of this very translation."""
        for name, value in arguments.items():
            if _widened(frame, self.samples[name], value) is None:
                assert self.translation is not None
                first = Binding(self.samples[name], self.translation.source.definition)
                return conflict(frame, name, [first, Binding(value, frame.node)])
        return None

    def call(self, frame: Frame, arguments: Arguments) -> AnyValue:
        before, self.calls = self._outline(), self.calls + 1
        for name, value in arguments.items():
            self.samples[name] = _widened(frame, self.samples[name], value) or value
        self.watched |= frame.unit.watched
        assert self.translation is not None
        too_deep, _ = frame.register_limit(
            "RecursionError", too_deep_in(self.translation.source.name)
        )
        if (procedure := self._procedure) is None:
            number = frame.unit.procedures = frame.unit.procedures + 1
            self._procedure = ir.Procedure(number, too_deep, memory_site(frame))
        if procedure is None or self._outline() != before:
            raise Unsettled(self)
        sample = self._result and self._result.value
        types = [leaf.type for leaf in leaves(sample) if not is_fixed(leaf)] if sample else []
        info = procedure._replace(too_deep=too_deep)
        results = frame.builder.emit("recurse", self._passed(frame, arguments), types, info)
        frame.note(callee=self.translation)
        if sample is None:
            frame.builder.check(boolean(True), too_deep)
            raise Unreachable
        return _filled(sample, iter(results))

    def _outline(self) -> object:
        return self.watched, [rough_outline(sample) for sample in self.samples.values()]

    def _passed(self, frame: Frame, arguments: Arguments) -> list[ir.Value]:
        pairs = ((sample, arguments[name]) for name, sample in self.samples.items())
        return [leaf for sample, value in pairs for leaf in _converted(frame, sample, value)]

    def _returned(self, frame: Frame, result: Binding) -> AnyValue:
        old = self._result
        sample = _widened(frame, old.value, result.value) if old else generalised(result.value)
        if sample is None:
            assert old is not None
            raise conflict(frame, RESULT, [old, result])
        # A call in another function cannot see this one's parameters.
        parts = (ir.Value(v.type) if isinstance(v, Parameter) else v for v in leaves(sample))
        sample = rebuild(sample, parts)
        if old is None or rough_outline(sample) != rough_outline(old.value):
            self._result = Binding(sample, result.origin)
            raise Unsettled(self)
        args = _converted(frame, sample, result.value)
        types = [arg.type for arg in args]
        return _filled(
            sample, iter(frame.builder.emit("end_procedure", args, types, self._procedure))
        )


def too_deep_in(name: str) -> str:
    return (
        f"{name}() is over {ir.MOST_CALLS:,} calls deep; if it does end, write it as a loop with a "
        "list for a stack"
    )


def _widened(frame: Frame, sample: AnyValue, value: AnyValue) -> AnyValue | None:
    before, after = lifted(frame, [sample, value])
    if (types := common_types([before, after])) is None:
        return None
    triples = zip(leaves(before), leaves(after), types, strict=True)
    return rebuild(
        before, (a if is_fixed(a) and is_same(a, b) else ir.Value(t) for a, b, t in triples)
    )


def _converted(frame: Frame, sample: AnyValue, value: AnyValue) -> Sequence[ir.Value]:
    """The leaves of the value that the sample does not fix, in the sample's types."""
    pairs = zip(leaves(lifted(frame, [sample, value])[1]), leaves(sample), strict=True)
    return [arrived(frame, leaf, to.type) for leaf, to in pairs if not is_fixed(to)]


def _filled(sample: AnyValue, parts: Iterator[ir.Value]) -> AnyValue:
    return rebuild(sample, (leaf if is_fixed(leaf) else next(parts) for leaf in leaves(sample)))
