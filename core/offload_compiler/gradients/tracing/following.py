"""Makes rewritten functions, and keeps the tools that they call.

A function of our own is *followed*: it is rewritten with no regions, and takes as its first
argument the user's site that its steps are blamed on.
"""

import ast
import functools
import types
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from offload.errors import CompileError
from offload_compiler.gradients.tracing.rewriting import TOOL, Rewriter
from offload_compiler.jit.closures import Same, template_of, with_cells_of
from offload_compiler.jit.outlines import Outline
from offload_compiler.jit.program import definition_with
from offload_compiler.jit.surroundings import Surroundings
from offload_compiler.jit.syntax import PREFIX

F = TypeVar("F", bound=Callable[..., Any])

TOOLS: dict[str, Any] = {
    TOOL + each.__name__: each for each in (slice, globals, locals, type, np.ndarray)
}
_SITE = f"{PREFIX}site"


def tool(function: F) -> F:
    """It takes the site, and then what `rewriting.py` gives it."""
    TOOLS[TOOL + function.__name__] = function
    return function


class Traced(Surroundings):
    """All that it makes for Python is rewritten."""

    def name_of_site(self, node: Any, added: dict[str, Any]) -> str:
        return _SITE

    def for_python(
        self, definition: ast.FunctionDef, added: Mapping[str, Any]
    ) -> tuple[ast.FunctionDef, Mapping[str, Any]]:
        definition, added = super().for_python(definition, added)
        names = {**added, **TOOLS}
        first = next(iter(self.parameters), None)
        rewriter = Rewriter(lambda node: self.name_of_site(node, names), first)
        return rewriter.rewritten(definition), names


def untraced(outline: Outline) -> Outline:
    """For what only computes its extents."""
    return outline._replace(around=Surroundings(outline.around.function, outline.around.dialect))


def followed(function: types.FunctionType) -> types.FunctionType | None:
    """None if it has no source."""
    shared = _followed(function.__code__, Same(function.__globals__))
    return shared and with_cells_of(function, shared)


@functools.lru_cache(1024)
def _followed(code: types.CodeType, namespace: Same) -> types.FunctionType | None:
    try:
        around = Traced(template_of(code, namespace, {}))
    except CompileError:
        return None
    return around.make(definition_with(around, around.body, _SITE), {})
