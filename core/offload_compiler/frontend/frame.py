"""The state of a translation: one Unit for the kernel, and one Frame for each function in it."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

from offload.backend.target import GridKind
from offload.errors import CompileError, located_error
from offload.launch.variant import Extent
from offload_compiler import ir
from offload_compiler.api.callables import raised_as
from offload_compiler.api.captures import Captures, Scope
from offload_compiler.api.extents import LONGEST_NEEDED
from offload_compiler.frontend.blame import Misuse, WrittenCall
from offload_compiler.frontend.list_types import Change, ListType
from offload_compiler.frontend.refusals import Refusal
from offload_compiler.frontend.source import Located, Source
from offload_compiler.frontend.syntax import syntax_of
from offload_compiler.frontend.values import AnyValue, as_tuple, is_none, leaves

MOST_REPORTED_VALUES = 32

Handler = Callable[..., AnyValue]
"""Translates a call of a built-in. It takes the Frame, then the call's own arguments."""


class Unreachable(Exception):
    """Nothing after this point of the statement can run."""


class Unit:
    def __init__(
        self,
        captures: Captures,
        grid: GridKind,
        backend: str,
        library: Callable[[str], Any],
        call: Callable[[Frame, Any, Sequence[AnyValue], Mapping[str, AnyValue]], AnyValue],
    ) -> None:
        self.captures = captures
        self.grid = grid
        self.backend = backend
        self.library = library
        """Finds our own functions, written in the kernel language, by name."""
        self.call = call
        self.checked = True
        self.math = "default"
        self.overflow = "wrap"
        self.derivative_order = 0
        """How many derivatives are being taken of what is translated."""
        self.shared_bytes = 0
        self.launchs_storage: ir.Storage | None = None
        """The shared memory of so many bytes, which the launch asks for."""
        self.aligned = True
        self.has_bare_return = False
        self.wanted_grids: list[GridKind] = []
        """Where the grid is the reason for a refusal: one that would have done."""
        self.interpreted = False
        self.extra_handlers: Mapping[str, Handler] = {}
        self.sites: dict[ir.Site, int] = {}
        self.translations: dict[Hashable, Translation] = {}
        self.stack: list[Any] = []
        """The Activation of each function that is being translated."""
        self.procedures = 0
        """How many recursive functions there have been."""
        self.clauses: dict[tuple[type, ...], ir.Clause] = {}
        self.raised: dict[int, type | None] = {}
        """The class of each site that its kind does not name. None where nothing catches it."""
        self.watched: frozenset[type] = frozenset()
        """Those of Python's errors for floats that a handler is waiting for."""
        self.list_changes: list[Change] = []
        self.origins: dict[ir.Value, tuple[Extent, ...]] = {}
        """For a value that follows from the arguments' extents alone: which those are."""
        self.wanted_extents: dict[Extent, int] = {}
        """Those of the arguments that are worth knowing at compile time, up to some size."""
        self.library_depth = 0
        self.library_calls: dict[ir.Function, tuple[str, Sequence[ir.Value]]] = {}
        """For each translation of a library function: its name, and one call's arguments."""
        self.numba_functions: list[Any] = []
        self.is_region = False
        """Whether it is one of an `ol.jit` function."""
        self.declared: dict[Any, Mapping[str, Any]] = {}
        """For each of Numba's functions, the dtypes of its `locals=`."""
        self.blamed: tuple[Source, Located] | None = None
        """While one of NumPy's functions is translated from our source: the user's call of it."""
        self.written: WrittenCall | None = None
        """The user's call of a built-in, while it is translated."""
        self.numba = ""
        """While one of Numba's functions is translated, its error model: python or numpy."""
        self.keeps_integers = False
        """Whether an integer that meets a float stays one on its own path, as Python will see."""


class Translation(NamedTuple):
    """One function, for one combination of argument types and constants."""

    function: ir.Function
    result: AnyValue | None
    """None if it never returns."""
    python_function: Any
    scope: Scope
    source: Source
    notes: dict[ast.AST, Note]
    local_names: set[str]
    cells: tuple[str, ...] | None
    """For a nested function, the outer variables that it gets."""
    is_numbas: bool
    is_recursive: bool = False
    """Whether it stands for one that was unfinished at the call. Only its notes are that one's."""


class Note(NamedTuple):
    """What the interpreter must know of an expression to give it the compiled meaning."""

    value: AnyValue | None = None
    callee: Any = None
    """What the expression calls, if its value is that call's."""
    receiver: AnyValue | None = None
    """The instance or the class that a method is bound to."""
    is_native: bool = False
    """Whether it is a call that NumPy or Python runs as it stands."""
    conversions: Sequence[Any] = ()
    """The dtype that Numba converts each operand to, or None."""
    returned: Any = None
    """The dtype that a signature of Numba's gives the result."""
    rounds: Sequence[ast.expr] | None = None
    """For a comprehension that is unrolled, a copy of its element for each round."""
    methods: Mapping[str, Translation] = MappingProxyType({})
    """The special methods that it calls, by name."""
    overflow_sites: frozenset[int] = frozenset()
    """Where its arithmetic reports an overflow."""
    raises: frozenset[type] = frozenset()
    """The errors that it raises as Python does, in place of giving inf or nan."""


class Binding(NamedTuple):
    value: AnyValue
    origin: Located


class Exit(Protocol):
    """Where a `return`, a `break` or a `continue` leads."""

    def leave(self, when: ir.Value | None = None, result: AnyValue | None = None) -> None: ...


class LoopExits(NamedTuple):
    after: Exit
    again: Exit


Landing = Callable[[ir.Value | None, AnyValue | None], None]
"""Leaves for a `try`'s handlers under a condition, with a fault."""


def is_ours(function: Any) -> bool:
    return str(function.__globals__.get("__name__")).startswith("offload_compiler.")


class Frame:
    def __init__(self, unit: Unit, source: Source, function: Any) -> None:
        self.unit = unit
        self.source = source
        self.function = function
        """The Python function that it is, or is nested in."""
        self.scope = unit.captures.scope(function)
        self.builder = ir.Builder()
        self.builder.exact = unit.library_depth > 0
        self.checked = unit.checked and not unit.library_depth
        self.raises_on_overflow = unit.overflow == "raise" and not unit.library_depth
        self.numba = "" if is_ours(function) else unit.numba
        """Empty unless Numba's rules hold here."""
        self.declared = unit.declared.get(function, {})
        self.ambient: dict[str, AnyValue] = {}
        """What it has from its region, and hands on to the user's functions that it calls."""
        self.checks_numbers = self.checked and not (self.numba or is_ours(function))
        """Whether this is the user's own Python, where a number that does not fit is an error."""
        self.is_scalar_arithmetic = False
        """Whether the operator in hand is the user's, on numbers and not on arrays' elements."""
        self.is_storing_numbers = False
        """The same, for the value that is being stored."""
        self.wrapping_names: set[str] = set()
        """The variables that were started in an unsigned type."""
        self.may_fuse = False
        self.variables: dict[str, Binding] = {}
        self.syntax = syntax_of(source)
        self.local_names = set(self.syntax.local_names)
        self.hidden: Mapping[str, Binding | None] = {}
        """The variables whose names a comprehension is using for its own."""
        self.kept_as_arrays: set[ast.expr] = set()
        """Where an array with no axes does not stand for its number."""
        self.arguments: Mapping[ir.Value, ir.Value] = {}
        """Its parameter for each of the kernel's own that it gets."""
        self.occurrences: Counter[Hashable] = Counter()
        self.list_types: dict[Hashable, ListType] = {}
        self.translations: dict[Hashable, Translation] = {}
        """Of the functions that give it new lists, for which each call needs its own."""
        self.settled_loops: dict[Any, Mapping[str, Binding]] = {}
        self.samples: dict[Hashable, AnyValue] = {}
        """Both by `Situation`. A sample is an item of a generator, for its types."""
        self.is_merging_items = False
        self.consumed: set[ast.expr] = set()
        """The expressions whose items are taken at once, and so may be generators."""
        self.node: Located = source.definition
        self.loops: list[LoopExits] = []
        self.returns: Exit
        self.landings: list[tuple[ir.Clause, Landing]] = []
        """For each `try` around the statement in hand, from the outside in."""
        self.loop_depth = 0
        self.postponed: list[CompileError] = []
        """Uses of None in a loop. They stand unless a later line gives the next round a value."""
        self.unbound_reads: list[ast.Name] = []
        self.notes: dict[ast.AST, Note] = {}

    @contextmanager
    def at(self, node: Located) -> Iterator[None]:
        outer, self.node = self.node, node
        self._locate()
        try:
            yield
        except Refusal as refusal:
            is_misuse = isinstance(refusal, Misuse)
            error = self.error(node, refusal.problem, refusal.cure, is_misuse=is_misuse)
            if self.loop_depth and is_none(refusal.about):
                self.postponed.append(error)
                self.builder.reachable = False
                raise Unreachable from None
            raise error from None
        finally:
            self.node = outer
            self._locate()

    @contextmanager
    def unchecked(self) -> Iterator[None]:
        """For accesses whose indices the compiler has made itself."""
        checked, self.checked = self.checked, False
        try:
            yield
        finally:
            self.checked = checked

    @contextmanager
    def fusing(self) -> Iterator[None]:
        """A sum that is made meanwhile may take a product unrounded."""
        outer, self.may_fuse = self.may_fuse, True
        try:
            yield
        finally:
            self.may_fuse = outer

    @contextmanager
    def dry_run(self) -> Iterator[None]:
        """What is emitted meanwhile is dropped."""
        checkpoint, was_reachable = self.builder.checkpoint(), self.builder.reachable
        yield
        self.builder.roll_back(checkpoint)
        self.builder.reachable = was_reachable

    @contextmanager
    def unnoted(self) -> Iterator[None]:
        """For a part of an expression that the interpreter leaves to NumPy."""
        notes, self.notes = self.notes, {}
        try:
            yield
        finally:
            self.notes = notes

    def _blame(self, node: Located) -> tuple[str, int, str]:
        source, node = self.unit.blamed or (self.source, node)
        return source.filename, node.lineno, source.excerpt(node)

    def _locate(self) -> None:
        if not self.unit.library_depth:
            source, node = self.unit.blamed or (self.source, self.node)
            self.builder.where = (source.filename, node.lineno)

    @contextmanager
    def speaking_of(
        self, name: str, args: Sequence[AnyValue], kwargs: Mapping[str, AnyValue]
    ) -> Iterator[None]:
        """For the call of a built-in. If the user wrote it, errors meanwhile name it."""
        outer = self.unit.written
        if is_ours(self.function) or (outer is not None and outer.caller is self):
            yield
            return
        self.unit.written = call = WrittenCall(name, args, kwargs, self)
        try:
            yield
        except Refusal as refusal:
            if call.is_numpys:
                refusal.problem = call.named_in(refusal.problem)
            raise
        finally:
            self.unit.written = outer

    @property
    def is_within_numpy(self) -> bool:
        """Whether this is our source, as a step of a function of NumPy's that the user calls."""
        call = self.unit.written
        return call is not None and call.is_numpys and is_ours(self.function)

    def error(
        self, node: Located, problem: str, cure: str = "", *, is_misuse: bool = False
    ) -> CompileError:
        if (call := self.unit.written) is not None and is_ours(self.function):
            is_a_step = call.is_numpys and not is_misuse
            problem, cure = call.unsupported() if is_a_step else (call.named_in(problem), cure)
        return located_error(*self._blame(node), problem, cure)

    def call_for_the_user(self, function: Any, /, *args: AnyValue, **kwargs: AnyValue) -> AnyValue:
        """Calls one of our functions. Its refusals and faults are reported at this call."""
        outer = self.unit.blamed
        self.unit.blamed = outer or (self.source, self.node)
        try:
            return self.call(function, *args, **kwargs)
        finally:
            self.unit.blamed = outer

    def call_unnoted(self, function: Any, /, *args: AnyValue, **kwargs: AnyValue) -> AnyValue:
        """The same, for what the interpreter leaves to Python."""
        with self.unnoted():
            return self.call_for_the_user(function, *args, **kwargs)

    def natively(self, translate: Callable[[], AnyValue]) -> AnyValue:
        """For a call that the interpreter leaves to NumPy or Python."""
        with self.unnoted():
            result = translate()
        self.note(is_native=True)
        return result

    def site(self, kind: str, *parts: Any) -> ir.Site:
        """A part is text, an ir.Value, or a value with its conversion and its format."""
        described = []
        for part in parts:
            if not isinstance(part, str):
                value, conversion, spec = part if isinstance(part, tuple) else (part, "", "")
                part = (value.type.dtype.name, value.type.weak, conversion, spec)
            described.append(part)
        call, first = self.unit.written, described[0] if described else None
        if call and self.is_within_numpy and not self.unit.library_depth and isinstance(first, str):
            described[0] = call.named_in(first)
        return ir.Site(kind, *self._blame(self.node), tuple(described))

    def register(self, kind: str | type, *parts: Any) -> tuple[int, list[ir.Value]]:
        """The number of a new site, and the values that it reports."""
        if isinstance(kind, type):
            number, reported = self.register(raised_as(kind) or "Exception", *parts)
            self.unit.raised[number] = kind
            return number, reported
        values = [p[0] if isinstance(p, tuple) else p for p in parts if not isinstance(p, str)]
        if len(values) > MOST_REPORTED_VALUES:
            raise Refusal(f"a message takes at most {MOST_REPORTED_VALUES} values", "split it")
        sites = self.unit.sites
        return sites.setdefault(self.site(kind, *parts), len(sites)), values

    def register_limit(self, kind: str, *parts: Any) -> tuple[int, list[ir.Value]]:
        """The same, where Python would go on. No handler may make another value of it."""
        number, reported = self.register(kind, *parts)
        self.unit.raised[number] = None
        return number, reported

    def fail_if(self, failed: ir.Value, kind: str | type, *parts: Any) -> None:
        if not isinstance(failed, ir.Const) or failed.value:
            self.builder.check(failed, *self.register(kind, *parts))

    def give_up_if(self, failed: ir.Value, kind: str, *parts: Any) -> None:
        """At a limit of the kernel's own."""
        if not isinstance(failed, ir.Const) or failed.value:
            self.builder.check(failed, *self.register_limit(kind, *parts))

    def prepare_to_catch(self) -> None:
        """From here on, the handlers around get the variables as they are now."""
        for clause, leave in () if self.hidden else self.landings:
            leave(*self.builder.emit("catch", [], [ir.types.WEAK_BOOL, ir.types.I64], clause))

    def call(self, callee: Any, /, *args: AnyValue, **kwargs: AnyValue) -> AnyValue:
        return self.unit.call(self, callee, args, kwargs)

    def call_special(self, name: str, method: Any, *args: AnyValue) -> AnyValue:
        """A call that the source does not spell out."""
        before = self.notes.get(self.node, Note())
        result = self.call(method, *args)
        called = self.notes.get(self.node, before).callee
        is_new = isinstance(called, Translation) and called.python_function is method
        self.notes[self.node] = before._replace(
            methods={**before.methods, name: called} if is_new else before.methods
        )
        return result

    def call_library(self, name: str, *args: AnyValue) -> AnyValue:
        exact, self.builder.exact = self.builder.exact, True
        self.unit.library_depth += 1
        try:
            before = len(self.builder.statements)
            result = self.call(self.unit.library(name), *args)
            for op in ir.operations(self.builder.statements[before:]):
                if op.name == "call":
                    self.unit.library_calls[op.callee] = name, leaves(as_tuple(*args))
            return result
        finally:
            self.unit.library_depth -= 1
            self.builder.exact = exact

    def occurrence(self, *which: Hashable) -> Hashable:
        """New at each call, but the same again when a loop is translated again.

        By position, since a comprehension's nodes are copies.
        """
        node = self.node
        key = node.lineno, node.col_offset, node.end_lineno, node.end_col_offset, *which
        self.occurrences[key] += 1
        return key, self.occurrences[key]

    def want_constants(
        self, *values: ir.Value, up_to: int | None = None, of_scalars: bool = False
    ) -> None:
        """Ask for code that is specialised on the arguments from which these values come.

        With `up_to`, it is only faster so: then only if that small, and only on arrays' extents
        unless `of_scalars`.
        """
        wanted = self.unit.wanted_extents
        for extents in map(self.origins_of, values):
            if up_to is None or of_scalars or all(axis >= 0 for _, axis in extents):
                wanted |= {at: max(wanted.get(at, 0), up_to or LONGEST_NEEDED) for at in extents}

    def origins_of(self, *values: ir.Value) -> tuple[Extent, ...]:
        """Empty if one also depends on anything else."""
        found: list[Extent] = []
        pending, seen = list(values), set(values)
        for value in pending:
            if value in self.unit.origins:
                found += self.unit.origins[value]
            elif value.source is not None and value.source.name in ir.PURE and value.source.args:
                pending += [arg for arg in value.source.args if arg not in seen]
                seen.update(value.source.args)
            elif not isinstance(value, ir.Const):
                return ()
        return tuple(sorted(set(found)))

    def derive(self, value: ir.Value, *sources: ir.Value) -> None:
        """Note that the value is one of these, so that wanting it as a constant asks for them."""
        if not isinstance(value, ir.Const) and (origins := self.origins_of(*sources)):
            self.unit.origins[value] = origins

    def note(self, **facts: Any) -> None:
        self.notes[self.node] = self.notes.get(self.node, Note())._replace(**facts)
