"""Which calls change nothing. Those may be moved or merged, and a device keeps its copies."""

import ast
import functools
import inspect
from collections.abc import Collection
from typing import Any

import numpy as np

from offload_compiler.api.callables import builtin_name
from offload_compiler.jit.surroundings import Surroundings
from offload_compiler.jit.syntax import walk

_CHANGE_NOTHING = ("builtins.len", "builtins.float", "builtins.int", "builtins.abs", "math.")
_READING_METHODS = ("sum", "mean", "min", "max", "std", "reshape", "ravel", "copy", "astype", "dot")
_HAVE_EFFECTS = frozenset(
    getattr(np, name)
    for name in """
    copyto put putmask place fill_diagonal put_along_axis nditer nested_iters
    load loadtxt genfromtxt fromfile fromregex fromiter
    apply_along_axis apply_over_axes fromfunction piecewise
    """.split()  # noqa: SIM905
)
"""They write an argument, consume it, or call it."""
_WITHOUT_SIGNATURE = {np.dot: ("a", "b", "out"), np.concatenate: ("arrays", "axis", "out")}


def is_pure(around: Surroundings, *nodes: ast.AST) -> bool:
    """Whether evaluating them changes no array and no variable."""
    for node in walk(nodes):
        if isinstance(node, ast.NamedExpr | ast.Await | ast.Yield | ast.YieldFrom | ast.Dict):
            return False
        if isinstance(node, ast.List) and not node.elts:  # each one is another
            return False
        if isinstance(node, ast.Call) and not _is_pure_call(around, node):
            return False
    return True


def _is_pure_call(around: Surroundings, call: ast.Call) -> bool:
    callee, name, count = around.callee(call), around.builtin(call), len(call.args)
    keywords, method = [keyword.arg for keyword in call.keywords], getattr(call.func, "attr", "")
    if None in keywords or "out" in keywords:
        return False
    if isinstance(callee, np.ufunc) or name.startswith("numpy."):
        return only_reads(callee, count, keywords)
    if method in _READING_METHODS:
        return only_reads(getattr(np, method), 1 + count, keywords)
    return name.startswith(_CHANGE_NOTHING) or method == "outer"


def only_reads(function: Any, count: int, keywords: Collection[str | None]) -> bool:
    """For one of NumPy's functions, with so many positional arguments."""
    if isinstance(function, np.ufunc):
        return count <= function.nin and "out" not in keywords
    if function in _HAVE_EFFECTS or "random" in (builtin_name(function) or ""):
        return False
    writing = ("out", "overwrite_input", *["copy"] * (function is np.nan_to_num))
    return {*keywords, *_parameters_of(function)[:count]}.isdisjoint(writing)


@functools.cache
def _parameters_of(function: Any) -> tuple[str, ...]:
    """Those that can be given by position."""
    try:
        found = inspect.signature(function).parameters.values()
    except ValueError:
        return _WITHOUT_SIGNATURE.get(function, ())
    return tuple(each.name for each in found if each.kind < each.VAR_POSITIONAL)
