"""Runs a region: in parallel, in order in compiled code, or by leaving it to Python."""

import ast
import functools
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np

from offload.errors import CompileError, KernelError, LaunchError, RaceError
from offload.races.independence import Dependent
from offload.remembering import remember
from offload.runtime.array import Array
from offload_compiler.jit import flow, kernels
from offload_compiler.jit.ambient import with_ambient
from offload_compiler.jit.effects import (
    has_no_effect,
    is_repeatable,
    seen_by_helpers,
    works_on_elements,
)
from offload_compiler.jit.flow import Names
from offload_compiler.jit.inputs import UNBOUND, Run, Values, adapted, types_of
from offload_compiler.jit.kernels import Options
from offload_compiler.jit.launches import InOrderLaunch, ParallelLaunch
from offload_compiler.jit.nests import InOrder, Nest, as_counted, nests_of
from offload_compiler.jit.outlines import Outline, makes_container
from offload_compiler.jit.places import Place
from offload_compiler.jit.report import COMPILED, PARALLEL, PYTHON, Report
from offload_compiler.jit.residency import arrays_among
from offload_compiler.jit.shadows import with_arrays
from offload_compiler.jit.shortcuts import Shortcut
from offload_compiler.jit.surroundings import UNKNOWN
from offload_compiler.jit.syntax import (
    LOOPS,
    find,
)
from offload_compiler.jit.widths import Widths, magnitude, spans_among, widths_of
from offload_compiler.stdlib import results
from offload_compiler.stdlib.draws.engines import NOT_DRAWN

_FEWEST_ROUNDS = 8
"""Fewer do not fill a vector, and share large steps among threads worse than those steps do."""


class Region:
    takes_arrays = False
    """Whether its launches take Arrays as they are, and not their shadows."""

    def __init__(self, outline: Outline, options: Options, report: Report | None) -> None:
        self.outline, self.options, self.report = outline, options, report
        self._forms: dict[tuple[type, ...], Run] = {}
        self.run: Run = self.run_any
        """A shortcut, once there is one."""

    def run_any(self, place: Place, values: Values) -> list[Any] | None:
        return (self._forms.get(tuple(map(type, values))) or self._form(values))(place, values)

    def bound(self, variables: Mapping[str, Any]) -> Values:
        """The inputs, where some have no value."""
        around = self.outline.around
        found = (
            variables.get(name, UNKNOWN) if name in around.locals else around.look_up(name)
            for name in self.outline.inputs
        )
        return tuple(UNBOUND if value is UNKNOWN else value for value in found)

    def in_order(self, outputs: Names, options: Options) -> InOrderLaunch:
        kernel = kernels.in_order(self.outline, outputs, options)
        return InOrderLaunch(self.outline, kernel, kernels.has_results(self.outline, outputs))

    def in_parallel(self, nest: Nest, given: Mapping[str, Any], options: Options) -> ParallelLaunch:
        return ParallelLaunch(self.outline, nest, given, options)

    def _form(self, values: Values) -> Run:
        if self.takes_arrays or not arrays_among(values, Array):
            run = (
                adapted(self.outline, values, self.adapted_to)
                or with_ambient(self.outline, values, self.adapted_to, self.report)
                or _Form(self, values).run
            )
        elif Array in map(type, values):
            run = with_arrays(self.run_any)
        else:  # the classes do not tell these from others
            return with_arrays(self.run_any)
        remember(self._forms, tuple(map(type, values)), run)
        return run

    def adapted_to(self, outline: Outline) -> Run:
        region = type(self)(outline, self.options, self.report)
        return lambda place, values: region.run(place, values)


class _Form:
    """A region, for inputs of certain classes."""

    def __init__(self, region: Region, values: Values) -> None:
        self._region, self._report, outline = region, region.report, region.outline
        self._outline, self._options = outline, region.options
        given = dict(zip(outline.inputs, values, strict=True))
        rebound = flow.bindings(*outline.body)
        for node in find(ast.AugAssign, outline.body):
            if isinstance(node.target, ast.Name):
                rebound.remove(node.target.id)
        in_place = {name for name in given.keys() - rebound if is_array(given[name])}
        self._outputs = frozenset(outline.outputs) - in_place
        self._is_prange = outline.around.is_prange(outline.first) and not outline.body[1:]
        self._spans = spans_among(outline.around, outline.inputs, values)
        self._widths: dict[Hashable, Widths] | None = {}
        if (widths := self._estimate(values)) is not None:
            self._options = region.options._replace(largest_array=widths.arrays)
        self._parallel: list[ParallelLaunch] = []
        self._why_in_order = ""
        try:
            for nest in self._nests(given, in_place):
                self._parallel.insert(0, region.in_parallel(nest, given, self._options))
        except InOrder as reason:
            self._why_in_order = str(reason)
        self._refusals: dict[Hashable, str] = {}
        self._stale = seen_by_helpers(outline, values)
        self._runs = 0
        if self._is_prange:
            self._widths = None

    def _nests(self, given: dict[str, Any], in_place: set[str]) -> Iterator[Nest]:
        outline = self._outline
        if outline.preamble and outline.preamble.why_in_order:
            raise InOrder(outline.preamble.why_in_order)
        if not find(LOOPS, outline.body):
            raise InOrder("it has no loop, so it is one call")
        if outline.body[1:] or not isinstance(outline.first, LOOPS):
            raise InOrder("it fills a container, or calls itself")
        if any(map(makes_container, outline.prologue)):
            raise InOrder("it works on a list, a set or a dict")
        if seen := flow.reads(*outline.prologue) & flow.assigns(*outline.body) - in_place:
            raise InOrder(f"a nested function reads {min(seen)!r}, which the rounds assign")
        if outline.is_in_try and not self._is_prange:
            raise InOrder("a handler may look at what the rounds before an exception did")
        loop = as_counted(outline.around, outline.first, in_place)
        for nest in nests_of(outline.around, loop, in_place, self._outputs & outline.needed[0]):
            for name, kind in () if nest.may_reorder else nest.reductions.items():
                start = given.get(name, outline.constants.get(name))
                if kind in ("sum", "product") and isinstance(start, float | complex | np.inexact):
                    raise InOrder(f"{name!r} is a {kind} of floats, whose order is kept")
            yield nest

    @functools.cached_property
    def _in_order(self) -> InOrderLaunch:
        return self._region.in_order(self._outputs, self._options)

    def run(self, place: Place, values: Values) -> list[Any] | None:
        if self._stale:
            return self._refused(CompileError(self._stale), values)
        if self._refusals and (problem := self._refusals.get(types_of(values))) is not None:
            return self._leave_to_python(problem)
        widths = self._estimate(values)
        is_wide, why = widths is not None and place.is_wide(widths), self._why_in_order
        is_general = True  # whether the inputs' types and sizes alone decide
        for launch in self._parallel:
            if launch.failures and (found := launch.failures.get(types_of(values))) is not None:
                why = found
                continue
            if (ranges := launch.ranges(*values)) is None:
                is_general = False
                continue
            shape = tuple(map(len, ranges))
            is_few = shape[-1] < _FEWEST_ROUNDS
            is_thin = shape[1:] and (is_few or 0 in shape[1:])  # outer rounds still set variables
            if is_thin or (is_wide and (is_few or place.is_for_libraries(widths))):  # type: ignore[arg-type]
                is_general = False
                continue
            try:
                taken = launch(place, values, ranges, shape)
            except RaceError:
                raise
            except (CompileError, LaunchError, Dependent) as error:
                why, self._region.run = _first_line(error), self._region.run_any
                if isinstance(error, Dependent) and error.rests_on_overlap:
                    is_general = False
                else:
                    remember(launch.failures, types_of(values), why)
            except KernelError as error:
                return self._after_parallel_fault(launch, error, place, values)
            else:
                if self._report is not None:
                    self._report.note(
                        self._outline, PARALLEL, launch.description, launch.nest.loops
                    )
                recover = functools.partial(self._after_parallel_fault, launch)
                self._offer_shortcut(launch, place, values, ranges, recover)
                return taken
        if is_wide:
            return self._leave_to_python(
                f"its steps are large, so each is a launch or a call; {why}"
            )
        return self._run_in_order(place, values, why, is_general=is_general)

    def _run_in_order(
        self, place: Place, values: Values, why: str, *, is_general: bool = False
    ) -> list[Any] | None:
        try:
            taken = self._in_order(place, values)
        except (CompileError, LaunchError) as error:
            return self._refused(error, values)
        except KernelError as error:
            return self._after_fault(error, place, values)
        if self._report is not None:
            self._report.note(self._outline, COMPILED, why)
        if is_general:
            self._offer_shortcut(self._in_order, place, values, taken, self._after_fault)
        return taken

    def _after_parallel_fault(
        self, launch: ParallelLaunch, error: KernelError, place: Place, values: Values
    ) -> list[Any] | None:
        """Run again in order, it fails in the first round that would, with the earlier done."""
        if place.keeps_arrays or not is_repeatable(self._outline, launch.nest, values):
            raise error
        return self._run_in_order(place, values, "a round has failed")

    def _after_fault(self, error: KernelError, _: Place, values: Values) -> list[Any] | None:
        if not (isinstance(error, OverflowError) and has_no_effect(self._outline, values)):
            raise error
        return self._leave_to_python("an integer passed 64 bits")

    def _offer_shortcut(
        self, launch: Any, place: Place, values: Values, detail: Any, recover: Any
    ) -> None:
        """Ever more seldom, since calls that keep changing would pay for each."""
        self._runs += 1
        if self._runs < 2 or self._runs & self._runs - 1 or place.keeps_arrays or self._report:
            return
        if not place.takes_shortcuts:
            return
        has_failed = bool(self._refusals) or any(each.failures for each in self._parallel)
        if has_failed and not all(type(v) is np.ndarray or np.isscalar(v) for v in values):
            return
        shortcut = Shortcut(place, values, by_dtype=has_failed, by_size=self._widths is not None)
        if (lines := launch.written_out(shortcut, place, detail)) is not None:
            self._region.run = shortcut.make(lines[0], lines[1], self._region.run_any, recover)

    def _estimate(self, values: Values) -> Widths | None:
        if (known := self._widths) is None:
            return None
        key = (*map(magnitude, values), *(magnitude(values[b] - values[a]) for a, b in self._spans))
        if (widths := known.get(key)) is None:
            outline, given = self._outline, dict(zip(self._outline.inputs, values, strict=True))
            body = [*outline.prologue, *outline.body]
            own = [] if outline.body[1:] else [outline.first]
            remember(known, key, widths := widths_of(outline.around, body, given, own))
            if not widths.has_steps:
                self._widths = None
        return widths

    def _refused(self, error: Exception, values: Values) -> list[Any] | None:
        self._region.run = self._region.run_any
        is_owed = self._is_prange or (
            works_on_elements(self._outline, values) and NOT_DRAWN not in str(error)
        )
        is_owed &= not (isinstance(error, LaunchError) and "read-only" in str(error))
        if not (is_owed and self._options.is_strict):
            remember(self._refusals, types_of(values), problem := _first_line(error))
            return self._leave_to_python(problem)
        what = "a prange" if self._is_prange else "a loop over single elements"
        filename, line = self._outline.around.filename, self._outline.first.lineno
        if getattr(error, "filename", None) == results.__file__:  # the user has no line there
            error = CompileError(f"{filename}:{line}: {_first_line(error).partition(': ')[2]}")
        refusal = CompileError(
            f"{error}\nthe loop at {filename}:{line} is {what}, so ol.jit must compile it; to run "
            "it in Python, move it to a function that is not given to ol.jit"
        )
        refusal.filename = getattr(error, "filename", None) or filename
        refusal.lineno = getattr(error, "lineno", None) or line
        raise refusal from None

    def _leave_to_python(self, why: str) -> list[Any] | None:
        if self._report is not None:
            self._report.note(self._outline, PYTHON, why)
        return None


def is_array(value: Any) -> bool:
    return hasattr(value, "shape") and not isinstance(value, np.generic)


def _first_line(error: Exception) -> str:
    text, filename = str(error).partition("\n")[0], getattr(error, "filename", None)
    return text.replace(f"{filename}:", "line ", 1)
