"""Runs a region: in parallel, in order in compiled code, or by leaving it to Python."""

import ast
import functools
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from offload.errors import CompileError, KernelError, LaunchError, RaceError
from offload.races.independence import Dependent
from offload.runtime.array import Array
from offload_compiler.api.bytecode import nested_code
from offload_compiler.api.captures import Captures
from offload_compiler.jit import flow, kernels
from offload_compiler.jit.inputs import UNBOUND, Run, Values, adapted, types_of
from offload_compiler.jit.kernels import Options
from offload_compiler.jit.launches import InOrderLaunch, ParallelLaunch
from offload_compiler.jit.nests import InOrder, nests_of
from offload_compiler.jit.outlines import Outline, makes_container
from offload_compiler.jit.places import Place
from offload_compiler.jit.report import COMPILED, PARALLEL, PYTHON, Report
from offload_compiler.jit.shadows import arrays_in, with_arrays
from offload_compiler.jit.surroundings import UNKNOWN
from offload_compiler.jit.syntax import (
    FACTS_OF_ARRAYS,
    LOOPS,
    find,
    indices_of,
    root_of,
    walk,
)
from offload_compiler.jit.widths import Widths, magnitude, widths_of

_MOST_REMEMBERED = 256
_FEWEST_ROUNDS = 8
"""Fewer do not fill a vector, and share large steps among threads worse than those steps do."""


class Region:
    def __init__(self, outline: Outline, options: Options, report: Report | None) -> None:
        self._outline, self._options, self._report = outline, options, report
        self._forms: dict[tuple[type, ...], Run] = {}

    def run(self, place: Place, values: Values) -> list[Any] | None:
        return (self._forms.get(tuple(map(type, values))) or self._form(values))(place, values)

    def bound(self, variables: Mapping[str, Any]) -> Values:
        """The inputs, where some have no value."""
        around = self._outline.around
        found = (
            variables.get(name, UNKNOWN) if name in around.locals else around.look_up(name)
            for name in self._outline.inputs
        )
        return tuple(UNBOUND if value is UNKNOWN else value for value in found)

    def _form(self, values: Values) -> Run:
        options, report = self._options, self._report
        is_for_arrays = next(arrays_in(values), None) is not None
        run = with_arrays(self.run) if is_for_arrays else None
        run = run or adapted(
            self._outline, values, lambda other: Region(other, options, report).run
        )
        if is_for_arrays and Array not in map(type, values):  # their classes do not tell
            return run  # type: ignore[return-value]
        if len(self._forms) >= _MOST_REMEMBERED:
            self._forms.clear()
        run = self._forms[tuple(map(type, values))] = (
            run or _Form(self._outline, values, options, report).run
        )
        return run


class _Form:
    """A region, for inputs of certain classes."""

    def __init__(
        self, outline: Outline, values: Values, options: Options, report: Report | None
    ) -> None:
        self._outline, self._options, self._report = outline, options, report
        given = dict(zip(outline.inputs, values, strict=True))
        rebound = flow.bindings(*outline.body)
        for node in find(ast.AugAssign, outline.body):
            if isinstance(node.target, ast.Name):
                rebound.remove(node.target.id)
        in_place = {name for name in given.keys() - rebound if is_array(given[name])}
        self._outputs = frozenset(outline.outputs) - in_place
        self._is_prange = outline.around.is_prange(outline.first) and not outline.body[1:]
        self._parallel: list[ParallelLaunch] = []
        self._why_in_order = ""
        try:
            if outline.body[1:] or not isinstance(outline.first, LOOPS):
                raise InOrder("it fills a container, or calls itself")
            if any(map(makes_container, outline.prologue)):
                raise InOrder("it works on a list, a set or a dict")
            if outline.is_in_try and not self._is_prange:
                raise InOrder("a handler may look at what the rounds before an exception did")
            live = self._outputs & outline.needed[0]
            for nest in nests_of(outline.around, outline.first, in_place, live):
                self._parallel.insert(0, ParallelLaunch(outline, nest, given, options))
        except InOrder as reason:
            self._why_in_order = str(reason)
        self._widths: dict[Hashable, Widths] | None = {}
        self._refusals: dict[Hashable, str] = {}
        self._stale = _seen_by_helpers(outline, values)

    @functools.cached_property
    def _in_order(self) -> InOrderLaunch:
        kernel = kernels.in_order(self._outline, self._outputs, self._options)
        return InOrderLaunch(
            self._outline, kernel, kernels.has_results(self._outline, self._outputs)
        )

    def run(self, place: Place, values: Values) -> list[Any] | None:
        if self._stale:
            return self._refused(CompileError(self._stale), values)
        if self._refusals and (problem := self._refusals.get(types_of(values))) is not None:
            return self._note(PYTHON, problem)
        widths = None if self._widths is None or self._is_prange else self._estimate(values)
        is_wide, why = widths is not None and place.is_wide(widths), self._why_in_order
        for launch in self._parallel:
            if launch.failures and (found := launch.failures.get(types_of(values))) is not None:
                why = found
                continue
            try:
                ranges = launch.ranges(*values)
                shape = tuple(map(len, ranges))
            except Exception:  # it is raised again in its turn, if the loop gets there
                continue
            is_few = shape[-1] < _FEWEST_ROUNDS
            if (is_few and shape[1:]) or (is_wide and (is_few or place.is_for_libraries(widths))):  # type: ignore[arg-type]
                continue
            try:
                taken = launch(place, values, ranges, shape)
            except RaceError:
                raise
            except (CompileError, LaunchError, Dependent) as error:
                why = _first_line(error)
                if not (isinstance(error, Dependent) and error.rests_on_overlap):
                    _remember(launch.failures, types_of(values), why)
            except KernelError:
                # Run again in order, it fails in the first round that would, with the rest done.
                if place.keeps_arrays or not launch.is_repeatable(values):
                    raise
                is_wide = False
                break
            else:
                if self._outline.shared:  # a helper's snapshot reads the host's memory
                    place.release()
                if self._report is not None:
                    self._report.note(self._outline, PARALLEL, launch.description, launch.loops)
                return taken
        if is_wide:
            return self._note(PYTHON, f"its steps are large, so each is a launch or a call; {why}")
        return self._run_in_order(place, values, why)

    def _run_in_order(self, place: Place, values: Values, why: str) -> list[Any] | None:
        try:
            taken = self._in_order(place, values)
        except (CompileError, LaunchError) as error:
            return self._refused(error, values)
        except KernelError as error:
            if isinstance(error, OverflowError) and _has_no_effect(self._outline, values):
                return self._note(PYTHON, "an integer passed 64 bits")
            raise
        if self._report is not None:
            self._report.note(self._outline, COMPILED, why)
        return taken

    def _estimate(self, values: Values) -> Widths | None:
        if (known := self._widths) is None:
            return None
        if (widths := known.get(key := tuple(map(magnitude, values)))) is None:
            outline, given = self._outline, dict(zip(self._outline.inputs, values, strict=True))
            body = [*outline.prologue, *outline.body]
            own = [] if outline.body[1:] else [outline.first]
            _remember(known, key, widths := widths_of(outline.around, body, given, own))
            if not widths.has_steps:
                self._widths = None
        return widths

    def _refused(self, error: Exception, values: Values) -> None:
        is_owed = self._is_prange or _works_on_elements(self._outline, values)
        if not (is_owed and self._options.is_strict):
            _remember(self._refusals, types_of(values), problem := _first_line(error))
            return self._note(PYTHON, problem)
        what = "a prange" if self._is_prange else "a loop over single elements"
        filename, line = self._outline.around.filename, self._outline.first.lineno
        refusal = CompileError(
            f"{error}\nthe loop at {filename}:{line} is {what}, so ol.jit must compile it; to run "
            "it in Python, move it to a function that is not given to ol.jit"
        )
        refusal.filename = getattr(error, "filename", None) or filename
        refusal.lineno = getattr(error, "lineno", None) or line
        raise refusal from None

    def _note(self, how: str, why: str) -> None:
        if self._report is not None:
            self._report.note(self._outline, how, why)


def is_array(value: Any) -> bool:
    return hasattr(value, "shape") and not isinstance(value, np.generic)


def _first_line(error: Exception) -> str:
    text, filename = str(error).partition("\n")[0], getattr(error, "filename", None)
    return text.replace(f"{filename}:", "line ", 1)


def _remember(table: dict[Hashable, Any], key: Hashable, value: Any) -> None:
    if len(table) >= _MOST_REMEMBERED:
        table.clear()
    table[key] = value


def _has_no_effect(outline: Outline, values: Values) -> bool:
    """Whether it works on Python's numbers alone, so that Python can start it again."""
    prints = any(outline.around.builtin(n) == "builtins.print" for n in walk(outline.body))
    return not prints and all(type(value) in (bool, int, float, complex) for value in values)


def _seen_by_helpers(outline: Outline, values: Values) -> str:
    """A helper's globals and cells are constants to it, so the region must not change them."""
    if not outline.shared:
        return ""
    captures = Captures()
    for value in (*values, *map(outline.around.callee, walk(outline.body))):
        if callable(value):
            captures.add(value)
    for function in captures.functions:
        names = {name for code in nested_code(function.__code__) for name in code.co_names}
        if seen := outline.shared & {*names, *function.__code__.co_freevars}:
            return (
                f"the loop changes {min(seen)!r}, which {function.__name__}() reads from around "
                "it\npass it as an argument"
            )
    return ""


def _works_on_elements(outline: Outline, values: Values) -> bool:
    """Whether it is an innermost loop that reads elements in turn, and takes no array whole."""
    loop, ranks = (
        outline.first,
        {
            name: value.ndim
            for name, value in zip(outline.inputs, values, strict=True)
            if type(value) is np.ndarray and value.dtype.kind in "biufc"
        },
    )
    if outline.body[1:] or not isinstance(loop, LOOPS) or find(LOOPS, loop.body):
        return False
    varying, reads = flow.assigns(loop), False
    if isinstance(loop, ast.For) and not outline.around.is_counted(loop):
        reads = any(ranks.get(name) == 1 for name in flow.reads(loop.iter))
    for node in walk(loop.body):
        for child in ast.iter_child_nodes(node):
            if not (isinstance(child, ast.Name) and child.id in ranks):
                continue
            if isinstance(node, ast.Subscript) and node.value is child:
                if find(ast.Slice, [node.slice]) or len(indices_of(node)) < ranks[child.id]:
                    return False
                reads |= isinstance(node.ctx, ast.Load) and bool(flow.reads(node.slice) & varying)
            elif not (
                getattr(node, "attr", "") in FACTS_OF_ARRAYS
                or outline.around.builtin(node) == "builtins.len"
            ):
                return False
    stores = any(
        isinstance(node.ctx, ast.Store) and root_of(node) in ranks
        for node in find(ast.Subscript, loop.body)
    )
    return reads and (stores or bool(find(ast.BinOp | ast.AugAssign, loop.body)))
