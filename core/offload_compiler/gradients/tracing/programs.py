"""The traced version of a user's function: its host program, rewritten once more."""

import ast
import functools
import types
from typing import Any

from offload.errors import CompileError
from offload.runtime import session as sessions
from offload_compiler.gradients.tracing.following import Traced
from offload_compiler.gradients.tracing.regions import RecordedRegion
from offload_compiler.gradients.tracing.rewriting import tests_equality
from offload_compiler.gradients.tracing.sites import Site
from offload_compiler.jit.closures import Same, template_of, with_cells_of
from offload_compiler.jit.kernels import Options
from offload_compiler.jit.program import Program, definition_with
from offload_compiler.jit.regions import Region
from offload_compiler.jit.statements import Statements
from offload_compiler.jit.syntax import PREFIX, SCOPES, with_children


class _WithSites(Traced):
    def name_of_site(self, node: Any, added: dict[str, Any]) -> str:
        line, start = node.lineno, node.col_offset
        end = node.end_col_offset if node.end_lineno == line else None
        if (name := f"{PREFIX}site{line}_{start}_{end}") not in added:
            text = self.lines[line - 1] if 0 < line <= len(self.lines) else ""
            added[name] = Site(self.filename, line, text, slice(start, end))
        return name


class _Statements(Statements):
    """Calls, products and some tests are left to the tools."""

    def expression(self, node: ast.expr) -> ast.expr:
        if tests_equality(node) and not self._own:  # a formula would hide its operands
            return node
        return super().expression(node)

    def other(self, node: ast.expr) -> ast.expr:
        return node if isinstance(node, SCOPES) else with_children(node, self.part)


def program_of(function: types.FunctionType, options: Options) -> types.FunctionType | None:
    """None if it has no source. Closures of one code share a program."""
    lasting = []
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            if _lasts(value := cell.cell_contents):
                lasting.append((name, Same(value)))
        except ValueError:  # it is not set yet
            pass
    is_compiled = not sessions.current().settings.interpret
    namespace = Same(function.__globals__)
    key = function.__code__, namespace, (*lasting,), options, is_compiled
    if (found := _program(*key)) and found[0].aliases and found[0].is_outdated():
        _program.cache_clear()
        found = _program(*key)
    return found and with_cells_of(function, found[1])


def _lasts(value: Any) -> bool:
    """Whether it is a module, or a function that is not made anew at each call of another."""
    if isinstance(value, types.MethodType) or not callable(value):
        return isinstance(value, types.ModuleType)
    return "<" not in getattr(value, "__qualname__", getattr(value, "__name__", "<"))


@functools.lru_cache(512)
def _program(
    code: types.CodeType,
    namespace: Same,
    lasting: tuple[tuple[str, Same], ...],
    options: Options,
    is_compiled: bool,
) -> tuple[Traced, types.FunctionType] | None:
    function = template_of(code, namespace, {name: same.item for name, same in lasting})
    named = getattr(found := namespace.item.get(code.co_name), "py_func", found)
    if getattr(named, "__code__", None) is code:  # so that it is seen to call itself
        function = named
    try:
        around = _WithSites(function, options.dialect)
    except CompileError:
        return None
    if not is_compiled:
        return around, around.make(definition_with(around, around.body, None), {})
    program = Program(around, options, None, _Statements)
    for name, value in program.added.items():
        if isinstance(value, Region):
            program.added[name] = RecordedRegion(value.outline, options, None)
    return around, program.make(None, [], {})
