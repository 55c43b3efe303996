"""The records of a tape. Each can go backwards, and most can be run again.

An operand's *place* is its Ref, or else the value itself.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from offload_compiler.gradients.buffers import ARRAYS, Buffer, Form, Ref, first_view
from offload_compiler.gradients.differentiating import target_of
from offload_compiler.gradients.levels import (
    NO_KEYWORDS,
    NOWHERE,
    PLAIN,
    SEQUENCES,
    Level,
    Refusal,
    Traced,
    like,
)
from offload_compiler.gradients.primitives import RESULT, NoRule, Record, Rule, Site, Wanted
from offload_compiler.gradients.saving import Nested, Values
from offload_compiler.gradients.shadows import Shadows, is_zero
from offload_compiler.gradients.stores import Store, bare, copied, dressed, may_share


class Sweep:
    """One way back through a tape. All that it computes goes through `level`."""

    def __init__(self, level: Level, traced: Traced, stores: dict[Buffer, Store]) -> None:
        self.level, self.traced = level, traced
        self.values, self.shadows = Values(level, stores), Shadows(level)
        self._spares: dict[Form, Any] = {}

    def spare(self, ref: Ref) -> Any:
        """An array of that form, for a kernel that takes one and does not touch it."""
        form = ref.form
        if (spare := self._spares.get(form)) is None:
            ref = first_view(0, 0, form)
            spare = self._spares[form] = Store.for_view(PLAIN, ref).view(ref)
        return spare


class Accesses:
    """The arrays that a step touches."""

    __slots__ = ("created", "inputs", "needed", "needed_results", "runs", "written")

    def __init__(
        self,
        needed: Sequence[Ref] = (),
        inputs: Sequence[Ref] = (),
        written: Sequence[Ref] = (),
        created: Sequence[Ref] = (),
        needed_results: Sequence[Ref] = (),
        runs: bool = True,
    ) -> None:
        self.needed, self.needed_results = needed, needed_results
        """What `back` reads: as it was before the step, and of its results."""
        self.inputs, self.written, self.created = inputs, written, created
        """What `run` reads, changes and makes."""
        self.runs = runs
        """False where other steps stand for it in a replay."""


_NO_ACCESSES = Accesses()


class Step(Record):
    __slots__ = ()

    def back(self, sweep: Sweep) -> None:
        """Turns the cotangents of the state after it into those of the state before."""

    def run(self, sweep: Sweep) -> None:
        """Does again what it did to arrays."""

    def accesses(self) -> Accesses:
        return _NO_ACCESSES

    def queue(self) -> Any:
        """The one that it runs on, if it does not wait for its end."""
        return None


def refs_in(places: Iterable[Any]) -> list[Ref]:
    refs = []
    for place in places:
        if type(place) is Ref:
            refs.append(place)
        elif type(place) is Nested:
            refs += place.refs
    return refs


class Call(Step):
    """Of a function with a Rule. For several results, `result` is a list or a tuple of places."""

    __slots__ = ("kwargs", "places", "result", "rule", "site", "wanted")

    def __init__(
        self, rule: Rule, wanted: Wanted, places: Any, kwargs: Any, result: Any, site: Site
    ) -> None:
        self.rule, self.wanted, self.site = rule, wanted, site
        self.places, self.kwargs, self.result = places, kwargs, result

    def back(self, sweep: Sweep) -> None:
        shadows, result = sweep.shadows, self.result
        if isinstance(result, SEQUENCES):
            g: Any = tuple([self._cotangent(shadows, place) for place in result])
            if any(part is not None for part in g):
                self._pull_back(sweep, g)
        elif (g := self._cotangent(shadows, result)) is not None:
            self._pull_back(sweep, g)
        for ref in self._results():
            sweep.values.drop(ref.buffer)

    def _cotangent(self, shadows: Shadows, place: Any) -> Any:
        g = shadows.take(place)
        if g is None or type(place) is not Ref:
            return g
        return dressed(g, place.form) if place.form.floats else None

    def _pull_back(self, sweep: Sweep, g: Any) -> None:
        rule, values, wanted = self.rule, sweep.values, self.wanted
        if rule.vjp is None or True not in wanted:
            return
        needed = rule.needed(wanted)[1]
        args = [
            place.form.stand_in if type(place) is Ref and n not in needed else values.of(place)
            for n, place in enumerate(self.places)
        ]
        read = values.of if RESULT in needed else _stand_in
        result = self.result
        result = like(result, map(read, result)) if isinstance(result, SEQUENCES) else read(result)
        keywords = values.of(self.kwargs)
        cotangents = _pulled(sweep, rule, (g, wanted, result, *args), keywords, self.site)
        if needed and values.private:  # a rule may return what it was given, and that may change
            refs = (*(own := self.accesses()).needed, *own.needed_results)
            given = [values.view(ref) for ref in refs if ref.buffer in values.private]
            cotangents = [_apart(sweep.level, each, given) for each in cotangents]
        sweep.shadows.add_each(self.places, wanted, cotangents)

    def run(self, sweep: Sweep) -> None:
        values = sweep.values
        args = [values.of(place) for place in self.places]
        result = sweep.level.apply(self.rule, args, values.of(self.kwargs), self.site)
        if type(self.result) is Ref:
            values.create(self.result, result)
            return
        for place, item in zip(self.result, result, strict=True):
            if type(place) is Ref:
                values.create(place, item)

    def accesses(self) -> Accesses:
        results, positions = self._results(), self.rule.needed(self.wanted)[1]
        created = results if self.rule.replays else ()
        inputs = refs_in((*self.places, self.kwargs)) if created else ()
        if True not in self.wanted:
            return Accesses((), inputs, (), created)
        kept = [p for n, p in enumerate(self.places) if n in positions or type(p) is Nested]
        needed = refs_in((*kept, self.kwargs))
        return Accesses(needed, inputs, (), created, results if RESULT in positions else ())

    def _results(self) -> Sequence[Ref]:
        result = self.result
        if type(result) is Ref:
            return (result,)
        return [p for p in result if type(p) is Ref] if isinstance(result, SEQUENCES) else ()


def _stand_in(place: Any) -> Any:
    return place.form.stand_in if type(place) is Ref else place


class Arithmetic(Step):
    """A Call of numbers alone, with a number for its result."""

    __slots__ = ("operands", "result", "rule", "site", "wanted")

    def __init__(self, rule: Rule, wanted: Wanted, operands: Any, result: Any, site: Site) -> None:
        self.rule, self.wanted, self.site = rule, wanted, site
        self.operands, self.result = operands, result

    def back(self, sweep: Sweep) -> None:
        if (g := sweep.shadows.numbers.pop(id(self.result), None)) is not None:
            args = (g, self.wanted, self.result, *self.operands)
            cotangents = _pulled(sweep, self.rule, args, NO_KEYWORDS, self.site)
            sweep.shadows.add_each(self.operands, self.wanted, cotangents)


def _pulled(sweep: Sweep, rule: Rule, args: Any, kwargs: Any, site: Site) -> Any:
    """`args` are the vjp's."""
    vjp: Any = rule.vjp
    try:
        vjp = vjp if sweep.level is PLAIN else sweep.traced(vjp)
        return vjp(*args, **kwargs) if kwargs else vjp(*args)
    except NoRule as error:
        if not error.even_for_zero and is_zero(sweep.level, args[0]):
            return ()
        raise site.error(error.cause, error.cure) from None


def _apart(level: Level, value: Any, others: list[Any]) -> Any:
    is_shared = isinstance(value, ARRAYS) and any(may_share(bare(value), other) for other in others)
    return copied(level, value) if is_shared else value


class Element(Step):
    """A number that was read from an array."""

    __slots__ = ("key", "number", "source")

    def __init__(self, source: Ref, key: Any, number: Any) -> None:
        self.source, self.key, self.number = source, key, number

    def back(self, sweep: Sweep) -> None:
        if (g := sweep.shadows.numbers.pop(id(self.number), None)) is None:
            return
        shadow = sweep.shadows.view(self.source)
        if sweep.level is PLAIN:
            shadow[self.key] += g
        else:
            sweep.level.add_into(target_of(shadow, self.key)[0], g, 1, NOWHERE)


class Outcome(Step):
    """What a step left in an array, where the step cannot be run again."""

    __slots__ = ("kept", "target")

    def __init__(self, target: Ref, kept: Any) -> None:
        self.target, self.kept = target, kept

    def run(self, sweep: Sweep) -> None:
        sweep.level.set_item(sweep.values.to_write(self.target), ..., self.kept, NOWHERE)

    def accesses(self) -> Accesses:
        return Accesses(written=(self.target,))


class Activation(Step):
    """Before this the buffer was passive, so its shadow is of no more use."""

    __slots__ = ("buffer",)

    def __init__(self, buffer: Buffer) -> None:
        self.buffer = buffer

    def back(self, sweep: Sweep) -> None:
        sweep.shadows.drop(self.buffer)


class Join(Step):
    """An argument that was set apart becomes part of its memory's own buffer."""

    __slots__ = ("alias", "main")

    def __init__(self, main: Ref, alias: Ref) -> None:
        self.main, self.alias = main, alias

    def back(self, sweep: Sweep) -> None:
        if (g := sweep.shadows.clear(self.main)) is not None:
            sweep.shadows.add(self.alias, g)


class Taint(Step):
    __slots__ = ("place", "refusal")

    def __init__(self, place: Any, refusal: Refusal) -> None:
        self.place, self.refusal = place, refusal

    def back(self, sweep: Sweep) -> None:
        shadows, place = sweep.shadows, self.place
        g = shadows.read(place) if type(place) is Ref else shadows.numbers.get(id(place))
        if not is_zero(sweep.level, g):
            raise self.refusal.error()
