"""Leaves to Numba the regions of its own functions that no kernel can be made of.

for i in range(n):            def region(n, x):
    last = opaque(x[i])           has_last, last = False, None
                                  for i in range(n):
                                      last = opaque(x[i])
                                      has_last = True
                                  return 0, has_last, last
"""

import ast
import functools
import sys
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from offload.backend.quiet import ignoring
from offload.errors import CompileError
from offload.remembering import remember
from offload_compiler.api.callables import is_for_cpu
from offload_compiler.api.captures import Captures
from offload_compiler.api.helpers import Helper
from offload_compiler.jit import flow
from offload_compiler.jit.ambient import needs_of
from offload_compiler.jit.inputs import UNBOUND, Run, Values
from offload_compiler.jit.kernels import Options
from offload_compiler.jit.numba_dialect import as_declared, is_typed_container, types_of
from offload_compiler.jit.outlines import Outline
from offload_compiler.jit.places import Place
from offload_compiler.jit.regions import Region
from offload_compiler.jit.report import BY_NUMBA, Report
from offload_compiler.jit.results import KEPT
from offload_compiler.jit.syntax import (
    LOOPS,
    PREFIX,
    SCOPES,
    clone,
    find,
    literal,
    statements,
    with_children,
)
from offload_compiler.jit.widths import magnitude, widths_of

_MOST_COPIED_ITEMS = 256
"""Of a typed container. A kernel works on a copy, which may cost far more than its loop does."""


class NumbasRegion(Region):
    """One that has no loop is a whole function, whose steps would cost Python microseconds each."""

    def __init__(self, outline: Outline, options: Options, report: Report | None) -> None:
        super().__init__(outline, options, report)
        self._loops = find(LOOPS, outline.body)
        self._is_prange = outline.around.is_prange(outline.first)
        self._compiled: dict[Hashable, Any] = {}
        """By Numba's types of the inputs. None where Numba cannot serve either."""
        self._wide: dict[Hashable, bool] = {}

    def adapted_to(self, outline: Outline) -> Run:
        region = Region(outline, self.options, self.report)
        return lambda place, values: region.run(place, values)

    def run_any(self, place: Place, values: Values) -> list[Any] | None:
        if not self._loops and self._calls_a_prange:
            return None
        if not self._is_prange and any(map(_is_long, values)):
            why = "a kernel would have to copy a long typed container"
            if (taken := self._by_numba(place, values, why)) is not None:
                return taken
        try:
            taken = super().run_any(place, values)
        except CompileError as error:
            if (taken := self._by_numba(place, values, str(error).partition("\n")[0])) is None:
                raise
        return self._by_numba(place, values, "") if taken is None else taken

    @functools.cached_property
    def _calls_a_prange(self) -> bool:
        return needs_of(self.outline, ()).calls_a_prange

    def _by_numba(self, place: Place, values: Values, why: str) -> list[Any] | None:
        if not self._is_offered or (place.keeps_arrays and self._is_prange):
            return None
        if not why and self._is_better_in_python(place, values):
            return None
        given = [value for value in values if value is not UNBOUND]
        try:
            key = (types := types_of(given)), *(value is UNBOUND for value in values)
        except (ValueError, TypeError):  # Numba has no type for one
            return None
        if key not in self._compiled:
            remember(self._compiled, key, self._compile(values, types))
        if (compiled := self._compiled[key]) is None or not all(map(_can_be_passed, given)):
            return None
        place.release()
        number, *rest = as_declared(compiled.entry_point(*given), compiled.signature.return_type)
        if (report := self.report) is not None:
            report.note(self.outline, BY_NUMBA, why or report.reason_at(self.outline))
        pairs = zip(rest[::2], rest[1::2], strict=True)
        return [number, *(value if is_set else KEPT for is_set, value in pairs)]

    @functools.cached_property
    def _is_offered(self) -> bool:
        """Numba's exceptions leave no variables behind."""
        outline = self.outline
        return not (outline.eager or outline.shared or find(ast.NamedExpr, outline.body))

    def _is_better_in_python(self, place: Place, values: Values) -> bool:
        """Its steps are NumPy's calls, or are large, or may be launches on a device."""
        outline = self.outline
        if not self._loops:
            return any(isinstance(value, np.ndarray) for value in values)
        if (key := (place.keeps_arrays, *map(magnitude, values))) not in self._wide:
            given = dict(zip(outline.inputs, values, strict=True))
            body, own = [*outline.prologue, *outline.body], [outline.first]
            widths = widths_of(outline.around, body, given, [] if outline.body[1:] else own)
            is_wide = place.is_wide(widths) or (place.keeps_arrays and widths.prange > 0)
            return remember(self._wide, key, is_wide)
        return self._wide[key]

    def _compile(self, values: Values, types: Values) -> Any:
        numba, outline, around = sys.modules["numba"], self.outline, self.outline.around
        inputs = [n for n, v in zip(outline.inputs, values, strict=True) if v is not UNBOUND]
        definition = around.define(inputs, self._body(), outline.first)
        if (dialect := around.dialect) is None or needs_of(outline, values).generators:
            return None  # Numba would draw from a generator of its own
        dispatcher = numba.njit(
            around.make(definition, {}, is_for_kernel=True),
            error_model=dialect.error_model,
            parallel=any(map(around.is_prange, self._loops)),
            boundscheck=self.options.checked,
            nogil=True,
            locals={name: numba.from_dtype(np.dtype(kind)) for name, kind in dialect.declared},
        )
        try:
            with ignoring(numba.NumbaWarning, DeprecationWarning, PendingDeprecationWarning):
                dispatcher.compile(types)
        except (numba.NumbaError, numba.core.errors.UnsupportedBytecodeError):
            return None
        return dispatcher.overloads[types]

    def _body(self) -> list[ast.stmt]:
        outline = self.outline

        def noting(node: ast.AST, targets: list[Any]) -> list[ast.stmt]:
            names = sorted(flow.assigns(*targets) & {*outline.outputs} - sure)
            return statements("\n".join(f"{PREFIX}has_{name} = True" for name in names), node)

        def leave(node: ast.AST, number: int) -> list[ast.stmt]:
            pairs = [
                f"{name in sure or f'{PREFIX}has_{name}'}, {name}"
                if name in outline.needed[number]
                else "False, None"
                for name in outline.outputs
            ]
            return statements(f"return {number}, {', '.join(pairs)}", node)

        def change(node: Any) -> Any:
            if isinstance(node, ast.Return):
                return leave(node, literal(node.value))
            if isinstance(node, SCOPES):
                return clone(node)
            if not isinstance(node, ast.For | ast.Assign | ast.AugAssign | ast.AnnAssign):
                return None
            copy = with_children(node, lambda child: clone(child, change))
            noted = noting(node, getattr(node, "targets", None) or [node.target])  # type: ignore[union-attr]
            if isinstance(copy, ast.For):
                copy.body[:0] = noted
                return copy
            return [copy, *noted]

        sure = {*outline.inputs} | flow.assigns(*outline.prologue)
        flags = [f"{PREFIX}has_{n}, {n} = False, None" for n in outline.outputs if n not in sure]
        ahead = [*clone(outline.prologue), *statements("\n".join(flags), outline.first)]
        return [*ahead, *clone(outline.body, change), *leave(outline.first, 0)]


def whole_by_numba(dispatcher: Any) -> Callable[..., Any] | None:
    """Its program, if it holds an `@intrinsic`, whose result may point into the caller's stack."""
    captures, functions = Captures(), [dispatcher.py_func]
    for function in functions:
        for value in captures.scope(function).values.values():
            if type(value).__name__ == "_Intrinsic":
                return functools.partial(_call_whole, dispatcher)
            callee = value.dispatcher if isinstance(value, Helper) else value
            inline = callee.targetoptions.get("inline") if is_for_cpu(callee) else None
            if inline not in (None, "never") and callee.py_func not in functions:
                functions.append(callee.py_func)
    return None


def _call_whole(dispatcher: Any, place: Place, /, *args: Any, **kwargs: Any) -> Any:
    place.release()
    result = dispatcher(*args, **kwargs)
    compiled = dispatcher.overloads.get(types_of(args))
    return result if compiled is None else as_declared(result, compiled.signature.return_type)


def _is_long(value: Any) -> bool:
    return is_typed_container(value) and len(value) > _MOST_COPIED_ITEMS


def _can_be_passed(value: Any) -> bool:
    """Numba takes Python's lists and sets only if they are flat, and of one type."""
    if type(value) not in (list, set):
        return True
    classes = set(map(type, value))
    if len(classes) > 1 or classes & {list, set}:
        return False
    return np.isscalar(next(iter(value))) or len(set(types_of(list(value)))) == 1
